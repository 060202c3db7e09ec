//! A reply's body, as it comes off the wire.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::stream::{BoxStream, Stream, StreamExt};
use http_body::Frame;

use super::TransportError;

/// A reply's body as it comes off the wire, still compressed: a [`Stream`] of chunks, and an
/// [`http_body::Body`].
///
/// A body that has already arrived converts from its bytes, which costs no allocation.
#[derive(Default)]
pub struct Body {
    /// A body that had arrived when this was made. Otherwise it is empty, and `rest` has it all.
    whole: Bytes,
    rest: Option<Rest>,
    /// Chunks since the last yield.
    streak: u32,
}

enum Rest {
    Stream(BoxStream<'static, Result<Bytes, TransportError>>),
    Reader(Box<dyn BodyReader>),
}

/// A source of a body that can read into the memory where the client keeps it, which saves a copy.
pub trait BodyReader: Send + 'static {
    /// The next chunk, or `None` at the end.
    ///
    /// It may append the bytes to `buffer` instead, within the capacity that this has, and then
    /// gives an empty chunk.
    fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
    ) -> Poll<Option<Result<Bytes, TransportError>>>;
}

/// A server that never lets its socket run dry must not keep timeouts and other tasks from running.
const CHUNKS_PER_TURN: u32 = 32;

impl Body {
    /// A body that is still arriving.
    pub fn streaming(
        chunks: impl Stream<Item = Result<Bytes, TransportError>> + Send + 'static,
    ) -> Self {
        Self {
            rest: Some(Rest::Stream(chunks.boxed())),
            ..Self::default()
        }
    }

    /// A body that is still arriving, from a source that can read it in place.
    pub fn from_reader(reader: impl BodyReader) -> Self {
        Self {
            rest: Some(Rest::Reader(Box::new(reader))),
            ..Self::default()
        }
    }

    /// The whole body, if nothing more is to come.
    pub(crate) fn take_whole(&mut self) -> Option<Bytes> {
        self.rest.is_none().then(|| std::mem::take(&mut self.whole))
    }
}

impl From<Bytes> for Body {
    fn from(whole: Bytes) -> Self {
        Self {
            whole,
            ..Self::default()
        }
    }
}

impl BodyReader for Body {
    fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
    ) -> Poll<Option<Result<Bytes, TransportError>>> {
        if !self.whole.is_empty() {
            return Poll::Ready(Some(Ok(std::mem::take(&mut self.whole))));
        }
        let streak = std::mem::take(&mut self.streak);
        let Some(rest) = &mut self.rest else {
            return Poll::Ready(None);
        };
        if streak == CHUNKS_PER_TURN {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let next = std::task::ready!(match rest {
            Rest::Stream(chunks) => chunks.poll_next_unpin(cx),
            Rest::Reader(reader) => reader.poll_chunk(cx, buffer),
        });
        match next {
            Some(_) => self.streak = streak + 1,
            None => self.rest = None,
        }
        Poll::Ready(next)
    }
}

impl Stream for Body {
    type Item = Result<Bytes, TransportError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_chunk(cx, &mut Vec::new())
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = TransportError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, TransportError>>> {
        self.poll_next(cx).map_ok(Frame::data)
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
