//! To and from the `http` crate's requests and replies.

use bytes::Bytes;
use http::Extensions;

use super::{Detour, Error, Request, Response, Url};

/// Its URI must be absolute. Its extensions become [data](Request::data) of type [`Extensions`].
impl<B: Into<Bytes>> From<http::Request<B>> for Request {
    fn from(request: http::Request<B>) -> Self {
        let (head, body) = request.into_parts();
        let request = Self::new(head.method, head.uri.to_string())
            .headers(head.headers)
            .body(body);
        match head.extensions.is_empty() {
            true => request,
            false => request.data(head.extensions),
        }
    }
}

/// Keeps the method, URL, headers, body and any data of type [`Extensions`]. It fails for a request
/// that is invalid, or whose body is not in memory.
impl TryFrom<Request> for http::Request<Bytes> {
    type Error = Error;

    fn try_from(request: Request) -> Result<Self, Error> {
        if request.details().upload.is_some() {
            return Err(Error::invalid(
                "the request's body is streamed, so it cannot be given as bytes",
            ));
        }
        let mut plain = Self::new(request.body_bytes().clone());
        *plain.uri_mut() = request.target(&http::HeaderMap::new())?.uri().clone();
        *plain.method_mut() = request.method().clone();
        *plain.headers_mut() = request.header_map().clone();
        *plain.extensions_mut() = request
            .data_ref::<Extensions>()
            .cloned()
            .unwrap_or_default();
        Ok(plain)
    }
}

/// This is how a test builds a reply. Its URL is `https://unknown.invalid/` until
/// [`with_url`](Response::with_url) sets another.
///
/// ```
/// use reqflow_core::{Response, http};
///
/// let reply = Response::from(http::Response::builder().status(201).body("[1, 2]")?);
/// assert_eq!(reply.json::<Vec<u8>>()?, [1, 2]);
/// # Ok::<(), reqflow_core::BoxError>(())
/// ```
impl<B: Into<Bytes>> From<http::Response<B>> for Response {
    fn from(reply: http::Response<B>) -> Self {
        let (head, body) = reply.into_parts();
        let (url, _) = Url::parse("https://unknown.invalid/").expect("a valid URL");
        let mut reply = Self::new(head, url, Detour::default());
        *reply.body_mut() = body.into();
        reply
    }
}

/// Keeps the status, version, headers and body.
impl From<Response> for http::Response<Bytes> {
    fn from(mut reply: Response) -> Self {
        let mut plain = Self::new(std::mem::take(reply.body_mut()));
        *plain.status_mut() = reply.status();
        *plain.version_mut() = reply.version();
        *plain.headers_mut() = std::mem::take(reply.headers_mut());
        plain
    }
}
