//! isahc's reply, as a stream of chunks that cannot end short.

use async_lock::SemaphoreGuardArc;
use futures_util::{AsyncReadExt, StreamExt, stream};
use isahc::AsyncBody;
use reqflow_core::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use reqflow_core::http::response::Parts;
use reqflow_core::http::{Extensions, Response, StatusCode, Version};
use reqflow_core::{Body, Bytes, ErrorKind, TransportError};

use crate::failure;

/// The most that libcurl hands over at once.
const CHUNK: u64 = 16 << 10;

/// Reads the start of the body, without which isahc gives no head. `socket` is held to its end.
pub(crate) async fn open(
    reply: Response<AsyncBody>,
    is_head: bool,
    socket: SemaphoreGuardArc,
) -> Result<Response<Body>, TransportError> {
    let (mut head, body) = reply.into_parts();
    head.extensions = Extensions::new();
    let stated = body.len();
    let mut chunks = Chunks {
        buffer: vec![0; stated.unwrap_or(CHUNK).clamp(1, CHUNK) as usize],
        body,
        _socket: socket,
    };
    let Some(first) = chunks.next().await? else {
        if !is_head && may_be_cut(&head) {
            let message =
                "the reply has no body and states no length, so isahc cannot tell that it is whole";
            // It is most often whole, and would be the same the next time.
            return Err(TransportError::new(ErrorKind::Connection, message).permanent());
        }
        return Ok(Response::from_parts(head, Body::default()));
    };
    if stated == Some(first.len() as u64) && ends_at_its_length(&head) {
        return Ok(Response::from_parts(head, first.into()));
    }
    let rest = stream::try_unfold(chunks, async |mut chunks| {
        Ok(chunks.next().await?.map(|chunk| (chunk, chunks)))
    });
    let body = Body::streaming(stream::iter([Ok(first)]).chain(rest));
    Ok(Response::from_parts(head, body))
}

/// Whether nothing can follow the stated length, so that libcurl's word on it need not be awaited.
fn ends_at_its_length(head: &Parts) -> bool {
    head.version < Version::HTTP_2 && !head.headers.contains_key(TRANSFER_ENCODING)
}

/// libcurl takes a close in the middle of a head for the end of a reply that has no body, and isahc
/// does not tell whether a head had its last line.
fn may_be_cut(head: &Parts) -> bool {
    let is_unframed = head.version < Version::HTTP_2
        && head.status != StatusCode::NO_CONTENT
        && head
            .headers
            .get(CONTENT_LENGTH)
            .is_none_or(|length| length != "0");
    head.status.is_success() && is_unframed
}

struct Chunks {
    body: AsyncBody,
    buffer: Vec<u8>,
    _socket: SemaphoreGuardArc,
}

impl Chunks {
    async fn next(&mut self) -> Result<Option<Bytes>, TransportError> {
        let read = self.body.read(&mut self.buffer).await;
        let length = read.map_err(|error| failure::broken(&error.into()))?;
        Ok((length > 0).then(|| Bytes::copy_from_slice(&self.buffer[..length])))
    }
}
