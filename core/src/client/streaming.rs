//! A reply whose body the caller reads as it arrives.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_channel::mpsc;
use futures_util::stream::{Stream, StreamExt};
use http::{HeaderMap, StatusCode, Version};
use http_body::Frame;

use super::Client;
use super::single::Single;
use crate::engine::{Mailbox, Piece};
use crate::values::{Error, Request, Response};

impl Client {
    /// Sends one request, and returns as soon as the head of a successful reply is in.
    ///
    /// Until then it is like [`send`](Self::send), but classifiers see a 2xx without its body.
    /// From then on nothing is retried, and the timeout is the longest wait for a chunk.
    ///
    /// ```
    /// # use reqflow_core::testing::*;
    /// # let sim = Sim::new();
    /// # use std::time::Duration;
    /// use reqflow_core::StreamExt;
    ///
    /// let script = Reply::ok("one").chunk(Duration::from_secs(1), "two");
    /// # let client = sim.client(&Mock::new().on("https://", [script]));
    /// # sim.run(async {
    /// let mut reply = client.send_streaming("https://example.com/feed").await?;
    /// assert_eq!(reply.next().await.unwrap()?, "one");
    /// assert_eq!(reply.next().await.unwrap()?, "two");
    /// assert!(reply.next().await.is_none());
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// # }).unwrap();
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping the future or the reply cancels the request and frees its slots.
    pub async fn send_streaming(
        &self,
        request: impl Into<Request>,
    ) -> Result<StreamingResponse, Error> {
        let (sender, pieces) = mpsc::channel(0);
        let request = Single::submit(self, Mailbox::streaming(sender), request.into());
        let mut rest = Rest { request, pieces };
        match poll_fn(|cx| rest.poll(cx)).await {
            Event::Piece(Piece::Head(head)) => Ok(StreamingResponse {
                head,
                rest: Some(rest),
            }),
            Event::Piece(Piece::Chunk(_)) => unreachable!("the head comes first"),
            Event::End(result) => result.map(StreamingResponse::from),
        }
    }
}

/// The head of a reply, and a [`Stream`] of its body's chunks, already decompressed. It is an
/// [`http_body::Body`] too.
///
/// It holds its request's slots until it has been read to its end or is dropped. A body that is
/// cut short ends with an error.
#[must_use = "dropping it cancels the request"]
pub struct StreamingResponse {
    /// Its body is whatever was read before the reply was accepted, and is yet to be yielded.
    head: Response,
    rest: Option<Rest>,
}

/// What is still to come of a streamed request.
struct Rest {
    request: Single,
    pieces: mpsc::Receiver<Piece>,
}

enum Event {
    Piece(Piece),
    End(Result<Response, Error>),
}

impl Rest {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        match self.pieces.poll_next_unpin(cx) {
            Poll::Ready(Some(piece)) => Poll::Ready(Event::Piece(piece)),
            _ => self.request.poll_result(cx).map(Event::End),
        }
    }
}

impl StreamingResponse {
    /// The status code.
    pub fn status(&self) -> StatusCode {
        self.head.status()
    }

    /// The HTTP version that the server spoke.
    pub fn version(&self) -> Version {
        self.head.version()
    }

    /// The headers, as [`Response::headers`] gives them.
    pub fn headers(&self) -> &HeaderMap {
        self.head.headers()
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &str {
        self.head.url()
    }
}

/// A reply that is whole already has its body as one chunk.
impl From<Response> for StreamingResponse {
    fn from(head: Response) -> Self {
        Self { head, rest: None }
    }
}

impl Stream for StreamingResponse {
    type Item = Result<Bytes, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(rest) = &mut self.rest else {
            let whole = std::mem::take(self.head.body_mut());
            return Poll::Ready((!whole.is_empty()).then_some(Ok(whole)));
        };
        Poll::Ready(match ready!(rest.poll(cx)) {
            Event::Piece(Piece::Chunk(chunk)) => Some(Ok(chunk)),
            Event::Piece(Piece::Head(_)) => unreachable!("no attempt follows a head"),
            Event::End(result) => {
                self.rest = None;
                result.err().map(Err)
            }
        })
    }
}

impl http_body::Body for StreamingResponse {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        self.poll_next(cx).map_ok(Frame::data)
    }
}

impl fmt::Debug for StreamingResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_tuple("StreamingResponse");
        tuple.field(&self.head).finish_non_exhaustive()
    }
}
