//! A TCP stream that can still be examined, corked and closed once TLS and HTTP own it.

mod burst;
mod outflow;
// The architectures are those that Cargo.toml takes io-uring for.
#[cfg(all(
    feature = "io-uring",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod ring;
#[cfg(not(all(
    feature = "io-uring",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
mod ring {
    /// Leaves everything to ordinary writes.
    #[derive(Default)]
    pub(super) struct Ring;

    impl Ring {
        pub(super) fn send(&self, _: &[super::Cork]) {}
    }
}

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};

use bytes::BufMut;
use futures_util::io::{AsyncRead, AsyncWrite};
use parking_lot::Mutex;
use reqflow_core::Socket;

pub(crate) use burst::Burst;

use crate::io::{Duplex, fill_by_copying};
use outflow::Outflow;

/// The most that is held back.
pub(crate) const MAX_HELD: usize = 4096;

#[derive(Clone)]
pub(crate) struct Tcp(Arc<Mutex<Shared>>);

/// Holds back small writes to a stream until it is dropped. It does not keep the stream open.
pub(crate) struct Cork {
    stream: Weak<Mutex<Shared>>,
    reader: Waker,
}

struct Shared {
    socket: Option<Box<dyn Socket>>,
    bytes_read: u64,
    corked: bool,
    /// Written as far as the writer knows. Any later write, flush or read sends these first.
    held: Vec<u8>,
    outflow: Outflow,
}

impl Tcp {
    pub(crate) fn new(socket: Box<dyn Socket>) -> Self {
        Self(Arc::new(Mutex::new(Shared {
            socket: Some(socket),
            bytes_read: 0,
            corked: false,
            held: Vec::new(),
            outflow: Outflow::Taken,
        })))
    }

    /// Whether the system holds neither bytes nor a close for this stream.
    ///
    /// This takes the place of the reader's waker, so the reader must be polled afterwards.
    pub(crate) fn is_quiet(&self) -> bool {
        let mut cx = Context::from_waker(Waker::noop());
        self.0.lock().is_quiet(&mut cx)
    }

    /// Lets the next request leave only if the stream [is quiet](Self::is_quiet) at that moment.
    pub(crate) fn check_before_sending(&self) {
        let mut shared = self.0.lock();
        debug_assert!(shared.outflow == Outflow::Taken);
        shared.outflow = Outflow::Unchecked;
    }

    /// Returns true if the request has not passed its [check](Self::check_before_sending). Then none
    /// of it has left, and none ever will.
    pub(crate) fn try_withdraw(&self) -> bool {
        let outflow = &mut self.0.lock().outflow;
        outflow.withdraw();
        *outflow == Outflow::Withdrawn
    }

    /// Whether some of what was written has not left, as when a reply comes early.
    pub(crate) fn is_behind(&self) -> bool {
        let shared = self.0.lock();
        shared.outflow != Outflow::Taken || !shared.held.is_empty()
    }

    pub(crate) fn bytes_read(&self) -> u64 {
        self.0.lock().bytes_read
    }

    /// `reader` is woken to finish the job if the held bytes cannot all be sent at once.
    pub(crate) fn cork(&self, reader: Waker) -> Cork {
        self.0.lock().corked = true;
        let stream = Arc::downgrade(&self.0);
        Cork { stream, reader }
    }

    pub(crate) fn close(&self) {
        self.0.lock().socket = None;
    }
}

impl Drop for Cork {
    fn drop(&mut self) {
        if let Some(stream) = self.stream.upgrade() {
            let mut shared = stream.lock();
            shared.corked = false;
            let sent = shared.poll_send_held(&mut Context::from_waker(&self.reader));
            let is_done = sent.is_ready() && shared.outflow == Outflow::Taken;
            drop(shared);
            if !is_done {
                self.reader.wake_by_ref();
            }
        }
    }
}

impl Shared {
    fn is_quiet(&mut self, cx: &mut Context<'_>) -> bool {
        open(&mut self.socket).is_ok_and(|socket| socket.poll_read(cx, &mut []).is_pending())
    }

    /// To be called just before the socket is written to.
    fn check(&mut self, cx: &mut Context<'_>) {
        if self.outflow == Outflow::Unchecked && !self.is_quiet(cx) {
            self.outflow.withdraw();
        }
    }

    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        read: impl FnOnce(&mut dyn Socket, &mut Context<'_>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        // A reply may come before the whole request has gone, so a full socket is no obstacle.
        let _ = self.poll_send_held(cx);
        if self.outflow == Outflow::Withdrawn {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        let count = ready!(read(open(&mut self.socket)?.get_mut(), cx));
        // What is read would no longer show in the check.
        self.outflow.withdraw();
        let count = count?;
        // The write took the news of a reset, after which the stream seems to end in good order.
        // A broken pipe is a reset that came after such an end.
        if let (0, Outflow::Failed(kind)) = (count, self.outflow)
            && kind != io::ErrorKind::BrokenPipe
        {
            return Poll::Ready(Err(kind.into()));
        }
        self.bytes_read += count as u64;
        Poll::Ready(Ok(count))
    }

    /// Sends what is held, unless the stream is corked.
    fn poll_send_held(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while !self.corked && !self.held.is_empty() {
            self.check(cx);
            let write = || open(&mut self.socket)?.poll_write(cx, &self.held);
            let count = ready!(self.outflow.poll_write(self.held.len(), write));
            self.held.drain(..count);
        }
        Poll::Ready(())
    }
}

fn open(socket: &mut Option<Box<dyn Socket>>) -> io::Result<Pin<&mut dyn Socket>> {
    let socket = socket.as_deref_mut().ok_or(io::ErrorKind::NotConnected)?;
    Ok(Pin::new(socket))
}

impl Duplex for Tcp {
    fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut dyn BufMut,
    ) -> Poll<io::Result<usize>> {
        self.0.lock().poll_read(cx, |socket, cx| {
            let direct = socket.poll_read_buf(cx, buffer);
            direct.unwrap_or_else(|| fill_by_copying(socket, cx, buffer))
        })
    }
}

impl AsyncRead for Tcp {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut shared = self.0.lock();
        shared.poll_read(cx, |socket, cx| Pin::new(socket).poll_read(cx, buffer))
    }
}

impl AsyncWrite for Tcp {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut shared = self.0.lock();
        let length: usize = slices.iter().map(|slice| slice.len()).sum();
        if shared.held.len() + length > MAX_HELD {
            shared.corked = false;
            ready!(shared.poll_send_held(cx));
            shared.check(cx);
            let Shared {
                socket, outflow, ..
            } = &mut *shared;
            let write = || open(socket)?.poll_write_vectored(cx, slices);
            return outflow.poll_write(length, write).map(Ok);
        }
        // Also without a cork, since a plain write takes a shorter way through the kernel.
        let count = io::Write::write_vectored(&mut shared.held, slices)?;
        let _ = shared.poll_send_held(cx);
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut shared = self.0.lock();
        ready!(shared.poll_send_held(cx));
        open(&mut shared.socket)?.poll_flush(cx)
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        open(&mut self.0.lock().socket)?.poll_close(cx)
    }
}
