//! What HTTP/1 and HTTP/2 do alike to a request and its reply.

use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::stream::{self, Stream, StreamExt};
use http::header::CONTENT_LENGTH;
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use reqflow_core::{Body, TransportError};
use smallvec::SmallVec;

/// The most of a body that is copied to free the read buffer that it lies in.
const SMALL: usize = 16 * 1024;

/// States the body's length, which a method that usually has a body needs even if it is 0.
pub(crate) fn frame(request: &mut Request<Bytes>) {
    let length = request.body().len();
    let expected = matches!(
        *request.method(),
        Method::POST | Method::PUT | Method::PATCH
    );
    if length > 0 || expected {
        request.headers_mut().insert(CONTENT_LENGTH, length.into());
    }
}

/// Builds a reply. One that `is_kept` holds no slice of a connection's read buffer.
///
/// A slice keeps the whole buffer alive, so a kept reply of 100 bytes would cost 8 KiB or more.
pub(super) fn reply(
    mut head: Parts,
    mut chunks: impl Stream<Item = Result<Bytes, TransportError>> + Send + Unpin + 'static,
    is_kept: bool,
) -> Response<Body> {
    if is_kept {
        copy_values(&mut head.headers);
    }
    let mut cx = Context::from_waker(Waker::noop());
    let (mut start, mut size) = (SmallVec::<[Bytes; 1]>::new(), 0);
    let next = loop {
        match chunks.poll_next_unpin(&mut cx) {
            Poll::Ready(None) => {
                let whole = match &mut start[..] {
                    [only] if !is_kept => std::mem::take(only),
                    pieces => pieces.concat().into(),
                };
                return Response::from_parts(head, whole.into());
            }
            Poll::Ready(Some(Ok(chunk))) if size + chunk.len() <= SMALL => {
                size += chunk.len();
                start.push(chunk);
            }
            Poll::Ready(next) => break next,
            Poll::Pending => break None,
        }
    };
    // A body that comes late and in one piece would be kept as it is.
    let mut untouched = size == 0 && next.is_none();
    let rest = chunks.map(move |chunk| match chunk {
        Ok(first) if std::mem::take(&mut untouched) && first.len() <= SMALL => {
            Ok(Bytes::copy_from_slice(&first))
        }
        other => other,
    });
    let start = (size > 0).then(|| Ok(start.concat().into()));
    let body = stream::iter(start.into_iter().chain(next)).chain(rest);
    Response::from_parts(head, Body::streaming(body))
}

/// Moves all values to one allocation of their own.
fn copy_values(headers: &mut HeaderMap) {
    let mut copy = Vec::with_capacity(headers.values().map(HeaderValue::len).sum());
    for value in headers.values() {
        copy.extend_from_slice(value.as_bytes());
    }
    let mut copy = Bytes::from(copy);
    for value in headers.values_mut() {
        if let Ok(copied) = HeaderValue::from_maybe_shared(copy.split_to(value.len())) {
            *value = copied;
        }
    }
}
