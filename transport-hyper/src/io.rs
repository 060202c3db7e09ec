//! A stream in the shapes that hyper and h2 need.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::io::{AsyncRead, AsyncWrite};

/// A stream of bytes, plain or encrypted.
pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Duplex for T {}

/// A [`Duplex`] behind the I/O traits of hyper and h2.
pub(crate) struct Io {
    stream: Box<dyn Duplex>,
    /// Both libraries flush at every poll, and most polls write nothing.
    unflushed: bool,
    /// Reads since the last one that had to wait.
    streak: u32,
}

/// Both libraries read for as long as they get something, which must not starve a timeout.
const READS_PER_TURN: u32 = 64;

const READ_SIZE: usize = 128 * 1024;

thread_local! {
    /// Both libraries offer uninitialised memory, which safe code can only copy into.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_SIZE].into());
}

impl Io {
    pub(crate) fn new(stream: Box<dyn Duplex>) -> Self {
        Self {
            stream,
            unflushed: false,
            streak: 0,
        }
    }

    pub(crate) fn into_inner(self) -> Box<dyn Duplex> {
        self.stream
    }

    fn read(
        &mut self,
        cx: &mut Context<'_>,
        room: usize,
        put: impl FnOnce(&[u8]),
    ) -> Poll<io::Result<()>> {
        let streak = std::mem::take(&mut self.streak);
        if streak == READS_PER_TURN {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        SCRATCH.with_borrow_mut(|scratch| {
            let scratch = &mut scratch[..room.min(READ_SIZE)];
            match ready!(Pin::new(&mut self.stream).poll_read(cx, scratch)) {
                Ok(count) => put(&scratch[..count]),
                // Many servers close TLS without notice. HTTP's own framing tells a cut body.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
            self.streak = streak + 1;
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
