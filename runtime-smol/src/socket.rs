//! A smol stream as a [`Socket`].

use std::io::{self, IoSlice, Read};
use std::net::TcpStream;
#[cfg(unix)]
use std::os::fd::{AsFd, BorrowedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use reqflow_core::Socket;
use smol::Async;
use smol::io::{AsyncRead, AsyncWrite};

/// A stream that remembers having nothing to read, where smol would ask the system at every poll.
pub(crate) struct SmolSocket {
    stream: Async<TcpStream>,
    drained: bool,
}

impl SmolSocket {
    pub(crate) fn new(stream: Async<TcpStream>) -> Self {
        Self {
            stream,
            drained: true,
        }
    }
}

impl Socket for SmolSocket {
    #[cfg(unix)]
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.stream.as_fd())
    }
}

impl AsyncRead for SmolSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        // An empty read asks the system, since smol knows only what its reactor last saw.
        self.drained &= !buffer.is_empty();
        loop {
            if self.drained {
                ready!(self.stream.poll_readable(cx))?;
            }
            let mut stream = self.stream.get_ref();
            let read = match buffer {
                [] => stream.peek(&mut [0]).map(|_| 0),
                _ => stream.read(buffer),
            };
            match read {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.drained = true,
                read => {
                    self.drained = matches!(read, Ok(count @ 1..) if count < buffer.len());
                    return Poll::Ready(read);
                }
            }
        }
    }
}

impl AsyncWrite for SmolSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(cx)
    }
}
