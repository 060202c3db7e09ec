//! A tokio stream as a [`Socket`].
//!
//! A small reply is read as soon as the reactor reports it, before the task that wants it runs.
//! The reads of one turn then follow each other, instead of alternating with all the code that
//! handles a reply, and neither pushes the other out of the processor's caches.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
#[cfg(unix)]
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker, ready};

use futures_util::io::{AsyncRead, AsyncWrite};
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use reqflow_core::Socket;
use socket2::SockRef;
use tokio::io::{AsyncRead as _, AsyncWrite as _, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

/// The most that is read ahead.
const SMALL: usize = 4096;

pub(crate) struct TokioSocket {
    shared: Arc<Shared>,
    /// What tokio is given to wake. It is `shared` again.
    waker: Waker,
    /// `None` only while the socket is being dropped.
    writer: Option<OwnedWriteHalf>,
}

struct Shared {
    /// `None` once the socket is dropped, which the waker may outlive.
    stream: Mutex<Option<Stream>>,
    reader: AtomicWaker,
    /// tokio holds the waker, so there is nothing to read until it calls that.
    is_waiting: AtomicBool,
}

struct Stream {
    tcp: OwnedReadHalf,
    /// The result of a read that nobody has had yet. No bytes mean the end of the stream.
    ahead: Option<io::Result<Vec<u8>>>,
    /// Whether the last read was large. The next is then better left to the reader's own buffer.
    is_bulky: bool,
}

impl TokioSocket {
    pub(crate) fn new(tcp: TcpStream) -> Self {
        let (tcp, writer) = tcp.into_split();
        let shared = Arc::new(Shared {
            stream: Mutex::new(Some(Stream {
                tcp,
                ahead: None,
                is_bulky: false,
            })),
            reader: AtomicWaker::new(),
            is_waiting: AtomicBool::new(false),
        });
        let waker = shared.clone().into();
        Self {
            shared,
            waker,
            writer: Some(writer),
        }
    }

    fn writer(&mut self) -> Pin<&mut OwnedWriteHalf> {
        Pin::new(self.writer.as_mut().expect("the socket is alive"))
    }
}

impl Socket for TokioSocket {
    #[cfg(unix)]
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.writer.as_ref().map(|half| half.as_ref().as_fd())
    }
}

impl Drop for TokioSocket {
    fn drop(&mut self) {
        // Dropping this half would spend a system call on a shutdown, just before the close.
        if let Some(writer) = self.writer.take() {
            writer.forget();
        }
        *self.shared.stream.lock() = None;
    }
}

impl Wake for Shared {
    fn wake(self: Arc<Self>) {
        // This must not wait: it may be called from inside a read, which holds the lock.
        if let Some(Some(stream)) = self.stream.try_lock().as_deref_mut() {
            stream.read_ahead();
        }
        self.is_waiting.store(false, Ordering::Release);
        self.reader.wake();
    }
}

impl Stream {
    fn read_ahead(&mut self) {
        if self.ahead.is_some() || self.is_bulky {
            return;
        }
        let mut space = [MaybeUninit::uninit(); SMALL];
        let mut buffer = ReadBuf::uninit(&mut space);
        let mut cx = Context::from_waker(Waker::noop());
        if let Poll::Ready(read) = Pin::new(&mut self.tcp).poll_read(&mut cx, &mut buffer) {
            self.ahead = Some(read.map(|()| buffer.filled().to_vec()));
        }
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let mut buffer = ReadBuf::new(buffer);
        if let Some(ahead) = self.ahead.take().transpose()? {
            let (taken, rest) = ahead.split_at(ahead.len().min(buffer.remaining()));
            buffer.put_slice(taken);
            self.ahead = (!rest.is_empty()).then(|| Ok(rest.to_vec()));
        } else if buffer.remaining() == 0 {
            ready!(self.poll_readable(cx))?;
        } else {
            ready!(Pin::new(&mut self.tcp).poll_read(cx, &mut buffer))?;
        }
        self.is_bulky = buffer.filled().len() >= SMALL;
        Poll::Ready(Ok(buffer.filled().len()))
    }

    /// Asks the system, since tokio knows only what its reactor saw when it last ran.
    fn poll_readable(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        match SockRef::from(self.tcp.as_ref()).peek(&mut [MaybeUninit::uninit()]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.tcp.poll_peek(cx, &mut ReadBuf::new(&mut [0]))
            }
            news => Poll::Ready(news),
        }
    }
}

impl AsyncRead for TokioSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let Shared {
            stream,
            reader,
            is_waiting,
        } = &*self.shared;
        reader.register(cx.waker());
        if is_waiting.load(Ordering::Acquire) && !buffer.is_empty() {
            return Poll::Pending;
        }
        // Set first, so that a wake during the read is not lost.
        is_waiting.store(true, Ordering::Release);
        let mut stream = stream.lock();
        let stream = stream.as_mut().expect("the socket is alive");
        let read = stream.poll_read(&mut Context::from_waker(&self.waker), buffer);
        if read.is_ready() {
            is_waiting.store(false, Ordering::Release);
        }
        read
    }
}

impl AsyncWrite for TokioSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().writer().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().writer().poll_write_vectored(cx, slices)
    }

    /// A TCP stream holds nothing back.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().writer().poll_shutdown(cx)
    }
}
