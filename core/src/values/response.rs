//! A reply, read to its end, and what a caller can make of it.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::Encoding;
use http::{HeaderMap, StatusCode, Version, header};
use serde::de::DeserializeOwned;

use super::{Error, ErrorKind, Url, redact};

/// A reply, with its whole body already decompressed.
#[derive(Clone)]
pub struct Response {
    pub(crate) status: StatusCode,
    pub(crate) version: Version,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) url: Url,
    pub(crate) redirected: bool,
}

impl Response {
    /// The status code.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The HTTP version that the server spoke.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The headers as the server sent them, `Content-Encoding` and `Content-Length` included.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Whether a redirect led here.
    pub fn redirected(&self) -> bool {
        self.redirected
    }

    /// The body. It is empty if it was discarded or went to a sink.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// Takes the body out.
    pub fn into_body(self) -> Bytes {
        self.body
    }

    /// The body as text, by its byte-order mark, else its `charset`, else as UTF-8.
    ///
    /// Bytes that are not valid in that encoding are a [`Decode`](ErrorKind::Decode) error.
    pub fn text(&self) -> Result<String, Error> {
        self.decode().map(Cow::into_owned)
    }

    /// The body, read as [`text`](Self::text) and parsed as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_str(&self.decode()?).map_err(|error| {
            self.undecodable("the body is not the JSON expected".into())
                .with_source(error)
        })
    }

    fn decode(&self) -> Result<Cow<'_, str>, Error> {
        match self
            .charset()
            .unwrap_or(encoding_rs::UTF_8)
            .decode(&self.body)
        {
            (text, _, false) => Ok(text),
            (_, used, true) => Err(self.undecodable(format!("the body is not {}", used.name()))),
        }
    }

    fn charset(&self) -> Option<&'static Encoding> {
        let content_type = self.headers.get(header::CONTENT_TYPE)?.to_str().ok()?;
        let media_type: mime::Mime = content_type.parse().ok()?;
        Encoding::for_label(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
    }

    fn undecodable(&self, message: String) -> Error {
        Error::new(ErrorKind::Decode, message)
            .with_response(self.clone())
            .ran_if(true)
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("status", &self.status)
            .field("url", &redact(self.url()))
            .field("headers", &self.headers.keys().collect::<Vec<_>>())
            .field("body_len", &self.body.len())
            .finish()
    }
}

/// A classifier's ruling on a final reply, which overrules what its status would mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A success.
    Accept,
    /// A failure, and not worth a retry.
    Fail,
    /// Worth a retry, and safe to repeat even if the request is not idempotent.
    Retry,
    /// The server refused without acting, as with 429: slow down and send it again.
    Pushback,
}

pub(crate) type Classifier = Arc<dyn Fn(&Response) -> Option<Verdict> + Send + Sync>;
