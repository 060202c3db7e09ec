//! What has become of the bytes that were written to a stream.

use std::io;
use std::task::{Poll, ready};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outflow {
    Taken,
    Blocked,
    /// A server may answer and close while the request is still leaving. So a write that fails
    /// passes for done, as do all after it, and the reader finds the reply or else the failure.
    Failed(io::ErrorKind),
    /// None of the request has left, and none may until the stream is found quiet.
    Unchecked,
    /// None of the request has left, and none ever will. Writes pass for done, and reads fail.
    Withdrawn,
}

impl Outflow {
    /// Withdraws a request that is unchecked.
    pub(super) fn withdraw(&mut self) {
        if *self == Self::Unchecked {
            *self = Self::Withdrawn;
        }
    }

    /// Runs a `write` of `length` bytes, and says how many of them are done with.
    pub(super) fn poll_write(
        &mut self,
        length: usize,
        write: impl FnOnce() -> Poll<io::Result<usize>>,
    ) -> Poll<usize> {
        if !matches!(self, Self::Failed(_) | Self::Withdrawn) {
            *self = Self::Blocked;
            match ready!(write()) {
                Ok(0) => *self = Self::Failed(io::ErrorKind::WriteZero),
                Ok(count) => {
                    *self = Self::Taken;
                    return Poll::Ready(count);
                }
                Err(error) => *self = Self::Failed(error.kind()),
            }
        }
        Poll::Ready(length)
    }
}
