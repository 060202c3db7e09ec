//! Sockets, in the shapes that the pool, hyper and h2 need.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use futures_util::io::{AsyncRead, AsyncWrite};
use parking_lot::Mutex;
use reqflow_core::Socket;

/// A TCP stream that can still be examined and closed once TLS and HTTP own it.
#[derive(Clone)]
pub(crate) struct Tcp(Arc<Mutex<Shared>>);

struct Shared {
    socket: Option<Box<dyn Socket>>,
    heard: bool,
}

impl Tcp {
    pub(crate) fn new(socket: Box<dyn Socket>) -> Self {
        Self(Arc::new(Mutex::new(Shared {
            socket: Some(socket),
            heard: false,
        })))
    }

    /// Whether the system holds neither bytes nor a close for this stream.
    ///
    /// This takes the place of the reader's waker, so the reader must be polled afterwards.
    pub(crate) fn is_quiet(&self) -> bool {
        let mut cx = Context::from_waker(Waker::noop());
        let mut shared = self.0.lock();
        shared
            .poll(|socket| socket.poll_read(&mut cx, &mut []))
            .is_pending()
    }

    /// Whether anything was read since the last call.
    pub(crate) fn take_heard(&self) -> bool {
        std::mem::take(&mut self.0.lock().heard)
    }

    pub(crate) fn close(&self) {
        self.0.lock().socket = None;
    }
}

impl Shared {
    fn poll<T>(
        &mut self,
        operation: impl FnOnce(Pin<&mut dyn Socket>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let socket = self.socket.as_deref_mut();
        operation(Pin::new(socket.ok_or(io::ErrorKind::NotConnected)?))
    }
}

impl AsyncRead for Tcp {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut shared = self.0.lock();
        let read = shared.poll(|socket| socket.poll_read(cx, buffer));
        shared.heard |= read.is_ready();
        read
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
        self.0.lock().poll(|socket| match slices {
            // A plain write takes a shorter way through the kernel.
            [only] => socket.poll_write(cx, only),
            _ => socket.poll_write_vectored(cx, slices),
        })
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.lock().poll(|socket| socket.poll_flush(cx))
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.lock().poll(|socket| socket.poll_close(cx))
    }
}

/// A stream, plain or encrypted, behind the I/O traits of hyper and h2.
pub(crate) struct Io {
    stream: Box<dyn Socket>,
    /// Both libraries flush at every poll, and most polls write nothing.
    unflushed: bool,
}

const READ_SIZE: usize = 128 * 1024;

thread_local! {
    /// Both libraries offer uninitialised memory, which safe code can only copy into.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_SIZE].into());
}

impl Io {
    pub(crate) fn new(stream: Box<dyn Socket>) -> Self {
        Self {
            stream,
            unflushed: false,
        }
    }

    pub(crate) fn into_inner(self) -> Box<dyn Socket> {
        self.stream
    }

    fn read(
        &mut self,
        cx: &mut Context<'_>,
        room: usize,
        put: impl FnOnce(&[u8]),
    ) -> Poll<io::Result<()>> {
        SCRATCH.with_borrow_mut(|scratch| {
            let scratch = &mut scratch[..room.min(READ_SIZE)];
            match ready!(Pin::new(&mut self.stream).poll_read(cx, scratch)) {
                Ok(count) => put(&scratch[..count]),
                // Many servers close TLS without notice. HTTP's own framing tells a cut body.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
            Poll::Ready(Ok(()))
        })
    }

    fn write(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        self.unflushed = true;
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.unflushed {
            ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }
}

impl hyper::rt::Read for Io {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buffer: hyper::rt::ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        self.read(cx, buffer.remaining(), |bytes| buffer.put_slice(bytes))
    }
}

impl tokio::io::AsyncRead for Io {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut tokio::io::ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.read(cx, buffer.remaining(), |bytes| buffer.put_slice(bytes))
    }
}

/// hyper's trait for writing is a copy of tokio's.
macro_rules! impl_write {
    ($write:path) => {
        impl $write for Io {
            fn poll_write(
                mut self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bytes: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.write(cx, &[IoSlice::new(bytes)])
            }

            fn poll_write_vectored(
                mut self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                slices: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                self.write(cx, slices)
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.flush(cx)
            }

            /// The socket is about to be dropped, so a farewell is not worth waiting for.
            fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                Poll::Ready(Ok(()))
            }
        }
    };
}

impl_write!(hyper::rt::Write);
impl_write!(tokio::io::AsyncWrite);
