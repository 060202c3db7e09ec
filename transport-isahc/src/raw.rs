//! The two things asked of libcurl for which its binding has no safe call.
#![expect(
    unsafe_code,
    reason = "the binding cannot reach a transfer that is under way"
)]

use std::io::ErrorKind::WouldBlock;
use std::mem::MaybeUninit;
use std::os::raw::c_long;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use curl::easy::{Easy2, Handler};
use curl_sys::{CURL, CURL_SOCKET_BAD, CURLINFO, CURLOPT_FORBID_REUSE, curl_socket_t};
use socket2::SockRef;

const CURLINFO_ACTIVESOCKET: CURLINFO = 0x50_0000 + 44;

/// The easy handle that owns the handler of which this is a field.
///
/// It is null, which libcurl answers with an error, until [`adopt`](Self::adopt) sets it. A handle
/// never gives its handler up, so from then on the pointer is valid wherever this can be reached,
/// and no other thread can reach it. libcurl allows both calls from inside a callback.
#[derive(Default)]
pub(crate) struct Owner(AtomicPtr<CURL>);

impl Owner {
    /// Gives `handler` to a new easy handle. `field` must return a field of it, which never moves out.
    pub(crate) fn adopt<H: Handler>(handler: H, field: fn(&H) -> &Self) -> Easy2<H> {
        let easy = Easy2::new(handler);
        field(easy.get_ref()).0.store(easy.raw(), Relaxed);
        easy
    }

    /// Whether bytes, the end of the stream or an error are waiting on the transfer's connection.
    pub(crate) fn has_input(&self) -> bool {
        let mut socket: curl_socket_t = CURL_SOCKET_BAD;
        // SAFETY: the handle is valid, and this query writes one `curl_socket_t`.
        unsafe {
            curl_sys::curl_easy_getinfo(
                self.0.load(Relaxed),
                CURLINFO_ACTIVESOCKET,
                &raw mut socket,
            )
        };
        if socket == CURL_SOCKET_BAD {
            return false;
        }
        // SAFETY: the socket is in libcurl's pool, and only a call to libcurl on this thread can
        // close it. None is made before the borrow ends.
        let socket = unsafe {
            cfg_select! {
                windows => std::os::windows::io::BorrowedSocket::borrow_raw(socket as _),
                _ => std::os::fd::BorrowedFd::borrow_raw(socket),
            }
        };
        let peeked = SockRef::from(&socket).peek(&mut [MaybeUninit::uninit()]);
        !peeked.is_err_and(|error| error.kind() == WouldBlock)
    }

    /// Whether libcurl is to close the connection, if this transfer is the last to leave it.
    pub(crate) fn close_when_done(&self, close: bool) {
        let close = c_long::from(close);
        // SAFETY: the handle is valid, and this option takes one `long`.
        unsafe { curl_sys::curl_easy_setopt(self.0.load(Relaxed), CURLOPT_FORBID_REUSE, close) };
    }
}
