//! Reading a long HTTP/1 body straight into the memory where it is kept.
//!
//! hyper reads only into a buffer of its own. But a body of a stated length needs no parser, so the
//! stream is taken from hyper for the rest of it, and the next request starts hyper anew.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::{BufMut, Bytes};
use futures_util::StreamExt;
use http::header::CONNECTION;
use http::response::Parts;
use http::{HeaderMap, Request, Version};
use hyper::body::{Body as _, Incoming};
use reqflow_core::{BodyReader, RequestBody, TransportError};

use super::http1::Chunks;
use crate::failure;

/// Copying less than this is cheaper than starting hyper anew.
const LONG: u64 = 64 << 10;

/// Whether hyper is done with `request` once it has written what it has.
pub(super) fn is_plain_request(request: &Request<RequestBody>) -> bool {
    request.body().as_bytes().is_some() && keeps_alive(request.headers())
}

/// Whether a reply is worth taking over, and leaves its connection fit for another request.
pub(super) fn is_long_reply(head: &Parts, body: &Incoming) -> bool {
    body.size_hint().exact() >= Some(LONG)
        && head.version == Version::HTTP_11
        && keeps_alive(&head.headers)
}

fn keeps_alive(headers: &HeaderMap) -> bool {
    let mut options = headers.get_all(CONNECTION).iter();
    options.all(|option| option.as_bytes().eq_ignore_ascii_case(b"keep-alive"))
}

/// A body that comes from hyper until its reader offers room.
pub(super) struct LongBody {
    chunks: Chunks,
    /// How much is yet to come, once the stream has been taken over.
    left: Option<u64>,
}

impl LongBody {
    pub(super) fn new(chunks: Chunks) -> Self {
        Self { chunks, left: None }
    }

    /// Gives what hyper still holds, and takes the stream over with the last of that.
    fn drain(&mut self) -> Option<Result<Bytes, TransportError>> {
        let Chunks { incoming, lease } = &mut self.chunks;
        let mut cx = Context::from_waker(Waker::noop());
        if let Poll::Ready(Some(frame)) = Pin::new(&mut *incoming).poll_frame(&mut cx) {
            let chunk = frame.map(|frame| frame.into_data().unwrap_or_default());
            if incoming.is_end_stream() {
                self.chunks.finish();
            }
            return Some(chunk.map_err(failure::http1));
        }
        let left = incoming.size_hint().exact().filter(|&left| left >= LONG)?;
        let mut unparsed = lease.as_mut()?.connection().take_over()?;
        unparsed.truncate(self.count(unparsed.len(), left));
        Some(Ok(unparsed))
    }

    /// Notes that so many bytes `arrived` when the body had `left` to come, and says how many of
    /// them are its own.
    fn count(&mut self, arrived: usize, left: u64) -> usize {
        let own = usize::try_from(left).map_or(arrived, |left| left.min(arrived));
        self.left = Some(left - own as u64);
        if own < arrived {
            // What follows the body answers no request, so the connection is of no more use.
            self.chunks.lease = None;
        } else if self.left == Some(0) {
            self.chunks.finish();
        }
        own
    }

    /// Reads into the room that `buffer` has.
    fn read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        left: u64,
    ) -> Poll<Result<(), TransportError>> {
        let Some(lease) = &mut self.chunks.lease else {
            return Poll::Ready(Err(failure::closed()));
        };
        let (before, room) = (buffer.len(), buffer.capacity() - buffer.len());
        let error = match ready!(lease.connection().read(cx, &mut buffer.limit(room))) {
            Ok(0) => failure::closed(),
            Ok(arrived) => {
                buffer.truncate(before + self.count(arrived, left));
                return Poll::Ready(Ok(()));
            }
            Err(error) => failure::broken(&error),
        };
        self.chunks.lease = None;
        Poll::Ready(Err(error))
    }
}

impl BodyReader for LongBody {
    fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
    ) -> Poll<Option<Result<Bytes, TransportError>>> {
        let has_room = buffer.len() < buffer.capacity();
        let chunk = match (self.left, has_room) {
            (None, true) if let Some(chunk) = self.drain() => chunk,
            (None, _) => return self.chunks.poll_next_unpin(cx),
            (Some(0), _) => return Poll::Ready(None),
            (Some(left), true) => ready!(self.read(cx, buffer, left)).map(|()| Bytes::new()),
            (Some(left), false) => {
                let mut chunk = Vec::with_capacity(LONG as usize);
                ready!(self.read(cx, &mut chunk, left)).map(|()| chunk.into())
            }
        };
        Poll::Ready(Some(chunk))
    }
}
