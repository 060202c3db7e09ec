//! A stream in the shapes that hyper and h2 need.

use std::cell::RefCell;
use std::io::{self, BufRead, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BufMut;
use futures_rustls::client::TlsStream;
use futures_util::io::{AsyncRead, AsyncWrite};
use tokio::io::ReadBuf;

/// A stream of bytes, plain or encrypted.
pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin + 'static {
    /// Reads into `buffer`, which may be uninitialised.
    fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut dyn BufMut,
    ) -> Poll<io::Result<usize>> {
        fill_by_copying(self, cx, buffer)
    }
}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Duplex for TlsStream<T> {
    /// Only a read makes rustls decrypt. The rest of what that yields is taken from where it lies.
    fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut dyn BufMut,
    ) -> Poll<io::Result<usize>> {
        let mut count = ready!(fill_by_copying(self, cx, &mut buffer.limit(1)))?;
        let mut reader = self.get_mut().1.reader();
        // An error shows again at the next read.
        while buffer.has_remaining_mut()
            && let Ok(plain @ [_, ..]) = reader.fill_buf()
        {
            let taken = plain.len().min(buffer.remaining_mut());
            buffer.put_slice(&plain[..taken]);
            reader.consume(taken);
            count += taken;
        }
        Poll::Ready(Ok(count))
    }
}

/// Reads from a `stream` that takes only initialised memory.
pub(crate) fn fill_by_copying(
    stream: &mut (impl AsyncRead + Unpin + ?Sized),
    cx: &mut Context<'_>,
    buffer: &mut dyn BufMut,
) -> Poll<io::Result<usize>> {
    thread_local! {
        static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_SIZE].into());
    }
    SCRATCH.with_borrow_mut(|scratch| {
        let scratch = &mut scratch[..buffer.remaining_mut().min(READ_SIZE)];
        let count = ready!(Pin::new(stream).poll_read(cx, scratch))?;
        buffer.put_slice(&scratch[..count]);
        Poll::Ready(Ok(count))
    })
}

/// A [`Duplex`] behind the I/O traits of hyper and h2.
pub(crate) struct Io {
    stream: Box<dyn Duplex>,
    /// Both libraries flush at every poll, and most polls write nothing.
    unflushed: bool,
    /// Reads since the last one that had to wait.
    streak: u32,
    /// It came after bytes that had to be passed on first.
    error: Option<io::Error>,
}

/// Both libraries read for as long as they get something, which must not starve a timeout.
const READS_PER_TURN: u32 = 64;

/// TLS gives one record at a time. One of this size is seldom the last that has arrived.
const LARGE_RECORD: usize = 4096;

const READ_SIZE: usize = 128 * 1024;

impl Io {
    pub(crate) fn new(stream: Box<dyn Duplex>) -> Self {
        Self {
            stream,
            unflushed: false,
            streak: 0,
            error: None,
        }
    }

    pub(crate) fn into_inner(self) -> Box<dyn Duplex> {
        self.stream
    }

    /// Reads into `buffer`, which must have room, and gives the count.
    pub(crate) fn read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut dyn BufMut,
    ) -> Poll<io::Result<usize>> {
        if let Some(error) = self.error.take() {
            return Poll::Ready(Err(error));
        }
        let streak = std::mem::take(&mut self.streak);
        if streak == READS_PER_TURN {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let mut count = ready!(self.fill(cx, buffer))?;
        self.streak = streak + 1;
        let mut last = count;
        while last >= LARGE_RECORD && buffer.has_remaining_mut() {
            match self.fill(cx, buffer) {
                Poll::Ready(Ok(more)) => (count, last) = (count + more, more),
                Poll::Ready(Err(error)) => (self.error, last) = (Some(error), 0),
                Poll::Pending => break,
            }
        }
        Poll::Ready(Ok(count))
    }

    fn fill(&mut self, cx: &mut Context<'_>, buffer: &mut dyn BufMut) -> Poll<io::Result<usize>> {
        Poll::Ready(match ready!(self.stream.poll_fill(cx, buffer)) {
            // Many servers close TLS without notice. HTTP's own framing tells a cut body.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
            result => result,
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
    #[expect(unsafe_code, reason = "the safe way copies every byte once more")]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut cursor: hyper::rt::ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        // SAFETY: `read` passes the buffer on only as a `BufMut`, through which safe code cannot
        // make a byte uninitialised.
        let mut buffer = ReadBuf::uninit(unsafe { cursor.as_mut() });
        ready!(self.read(cx, &mut buffer))?;
        let count = buffer.filled().len();
        // SAFETY: a `ReadBuf`'s filled bytes are initialised, and a `dyn BufMut` cannot be swapped
        // for another, so they are the cursor's first.
        unsafe { cursor.advance(count) };
        Poll::Ready(Ok(()))
    }
}

impl tokio::io::AsyncRead for Io {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.read(cx, buffer).map_ok(drop)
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
