//! Reading a reply's body: into memory, or only far enough to keep the connection.

use bytes::Bytes;
use futures_util::StreamExt;
use http::{Method, header};

use super::{Failure, Remedy, Runner};
use crate::engine::call::Call;
use crate::seams::Body;
use crate::values::{Error, ErrorKind, Response};

/// Reading this much of an unwanted body costs less than a new connection.
const DRAIN_LIMIT: u64 = 64 << 10;
/// A whole body up to this size is copied, since it may be a slice that keeps a much larger read
/// buffer alive.
const COPY_LIMIT: usize = 16 << 10;
/// What a timeout says while a body is being read.
pub(super) const NO_END: &str = "no end to the reply";

impl Runner {
    /// Reads an unwanted body, if it is short, so that its connection can be used again.
    pub(super) async fn drain(
        &mut self,
        call: &Call,
        head: &Response,
        mut body: Body,
    ) -> Result<(), Failure> {
        if let Some(whole) = body.take_whole() {
            return self.count(&whole, u64::MAX);
        }
        if stated_length(call, head).is_none_or(|length| length <= DRAIN_LIMIT) {
            while self.seen.bytes_received <= DRAIN_LIMIT
                && self.next_chunk(call, &mut body, u64::MAX).await?.is_some()
            {}
        }
        Ok(())
    }

    /// Reads a whole body into memory, decompressed.
    pub(super) async fn collect(
        &mut self,
        call: &Call,
        head: &mut Response,
        mut body: Body,
    ) -> Result<Bytes, Failure> {
        let cap = self.engine.settings.max_body;
        let decodes = self.decodes(call, head);
        if !decodes && let Some(whole) = body.take_whole() {
            self.count(&whole, cap)?;
            return Ok(match whole.len() {
                ..=COPY_LIMIT => Bytes::copy_from_slice(&whole),
                _ => whole,
            });
        }
        let (body, stated) = open(call, head, body, cap, decodes)?;
        // Boxed, so that the common case above does not carry this one's state around.
        Box::pin(self.gather(call, head, body, stated)).await
    }

    /// Whether the body is compressed, and the caller has not asked for it as it is.
    pub(super) fn decodes(&self, call: &Call, head: &Response) -> bool {
        let wants_identity = || {
            let mut headers =
                [call.request.header_map(), &self.engine.settings.headers].into_iter();
            let accepted = headers.find_map(|headers| headers.get(header::ACCEPT_ENCODING));
            accepted.is_some_and(|accepted| accepted.as_bytes().eq_ignore_ascii_case(b"identity"))
        };
        cfg!(feature = "gzip")
            && head.headers().contains_key(header::CONTENT_ENCODING)
            && !has_no_body(call, head)
            && !call.request.details().stays_encoded
            && !wants_identity()
    }

    /// Fails if the attempt has to end, or the body so far is larger than `cap`.
    pub(super) async fn next_chunk(
        &mut self,
        call: &Call,
        body: &mut Body,
        cap: u64,
    ) -> Result<Option<Bytes>, Failure> {
        let next = self.watch.guard(call, body.next()).await;
        let chunk = next
            .map_err(|interrupt| interrupt.failure(NO_END))?
            .transpose()?;
        chunk.iter().try_for_each(|chunk| self.count(chunk, cap))?;
        Ok(chunk)
    }

    fn count(&mut self, chunk: &Bytes, cap: u64) -> Result<(), Failure> {
        self.seen.bytes_received += chunk.len() as u64;
        within(self.seen.bytes_received, cap)
    }
}

/// The body, decompressed if `decodes`, and its length if that is known or else 0.
pub(super) fn open(
    call: &Call,
    head: &mut Response,
    body: Body,
    cap: u64,
    decodes: bool,
) -> Result<(Body, u64), Failure> {
    if decodes {
        #[cfg(feature = "gzip")]
        return Ok((super::decode::decode(head.headers_mut(), body)?, 0));
    }
    let length = stated_length(call, head).unwrap_or(0);
    within(length, cap).map(|()| (body, length))
}

pub(super) fn within(length: u64, cap: u64) -> Result<(), Failure> {
    if length <= cap {
        return Ok(());
    }
    let error = Error::new(
        ErrorKind::BodyTooLarge,
        format!("the body is larger than {cap} bytes"),
    );
    Err(Failure::new(error, Remedy::None))
}

fn has_no_body(call: &Call, head: &Response) -> bool {
    call.hop.method(&call.request) == Method::HEAD || matches!(head.status().as_u16(), 204 | 304)
}

/// The length of the body that follows `head`, if that is stated.
pub(super) fn stated_length(call: &Call, head: &Response) -> Option<u64> {
    match has_no_body(call, head) {
        true => Some(0),
        false => content_length(head),
    }
}

pub(super) fn content_length(head: &Response) -> Option<u64> {
    let length = head.headers().get(header::CONTENT_LENGTH)?;
    length.to_str().ok()?.parse().ok()
}
