//! An exchange over HTTP/1.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::Stream;
use http::header::TRANSFER_ENCODING;
use http::{HeaderMap, HeaderValue, Request, Response};
use hyper::body::{Body as _, Incoming};
use reqflow_core::{Body, ErrorKind, RequestBody, TransportError};

use super::long::{self, LongBody};
use super::message;
use crate::failure;
use crate::pool::Http1Lease;

/// Queues the request, and returns the future of its reply.
pub(crate) fn send(
    mut lease: Http1Lease,
    mut request: Request<RequestBody>,
) -> impl Future<Output = Result<Response<Body>, TransportError>> {
    if request.body().length().is_none() {
        // Without this, hyper drops such a body from a GET.
        let chunked = HeaderValue::from_static("chunked");
        request.headers_mut().insert(TRANSFER_ENCODING, chunked);
    }
    let is_plain = long::is_plain_request(&request);
    let queued = lease.connection().queue(request);
    async move {
        let connection = lease.connection();
        let reply = connection.reply(queued).await.inspect_err(|error| {
            if error.kind() == ErrorKind::Connection {
                connection.history.broke();
            }
        });
        let (head, incoming) = reply?.into_parts();
        connection.history.answered(&head);
        if incoming.size_hint().exact().is_none() && !is_only_chunked(&head.headers) {
            return Err(failure::transfer_coding());
        }
        let is_long = is_plain && long::is_long_reply(&head, &incoming);
        let lease = Some(lease);
        let chunks = Chunks { incoming, lease };
        Ok(match is_long {
            true => Response::from_parts(head, Body::from_reader(LongBody::new(chunks))),
            false => message::reply(head, chunks),
        })
    }
}

/// Whether hyper leaves no transfer coding on the body. It undoes only a `chunked` that is last.
fn is_only_chunked(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(TRANSFER_ENCODING).iter().rev();
    let codings = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
    let mut last_first = codings.map(<[u8]>::trim_ascii).peekable();
    last_first.next_if(|coding| coding.eq_ignore_ascii_case(b"chunked"));
    last_first.all(|coding| coding.is_empty() || coding.eq_ignore_ascii_case(b"identity"))
}

/// A reply's body. It holds the connection, and returns it to the pool with its last byte.
pub(super) struct Chunks {
    pub(super) incoming: Incoming,
    pub(super) lease: Option<Http1Lease>,
}

impl Chunks {
    pub(super) fn finish(&mut self) {
        if let Some(lease) = self.lease.take() {
            lease.put_back();
        }
    }
}

impl Stream for Chunks {
    type Item = Result<Bytes, TransportError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { incoming, lease } = &mut *self;
        let Some(lease) = lease else {
            return Poll::Ready(None);
        };
        let connection = lease.connection();
        let frame = ready!(connection.poll(cx, |cx| Pin::new(&mut *incoming).poll_frame(cx)));
        let chunk = match frame.transpose() {
            // A frame that is not data is the trailers, which come last.
            Ok(frame) => frame.and_then(|frame| frame.into_data().ok()),
            Err(error) => {
                self.lease = None;
                return Poll::Ready(Some(Err(failure::http1(error))));
            }
        };
        if chunk.is_none() || incoming.is_end_stream() {
            self.finish();
        }
        Poll::Ready(chunk.map(Ok))
    }
}
