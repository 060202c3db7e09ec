//! A reply, read to its end.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::response::Parts;
use http::{HeaderMap, HeaderValue, StatusCode, Version};
use serde::de::DeserializeOwned;

use super::{Error, ErrorKind, Url, redact};

/// A reply, with its whole body already decompressed.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// let mock = Mock::new()
///     .on("https://example.com/old", [Reply::redirect(301, "/new")])
///     .on("https://example.com/new", [Reply::json(&[1, 2])]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// let reply = client.send("https://example.com/old").await?;
///
/// assert_eq!(reply.status(), 200);
/// assert_eq!(reply.url(), "https://example.com/new");
/// assert_eq!(reply.headers()["content-type"], "application/json");
/// assert_eq!(reply.json::<Vec<u8>>()?, [1, 2]);
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct Response(Box<Inner>);

/// Boxed, since a reply is moved many times on its way to the caller.
#[derive(Clone)]
struct Inner {
    status: StatusCode,
    version: Version,
    headers: HeaderMap,
    body: Bytes,
    url: Url,
    detour: Detour,
}

/// What the way to a reply's URL did to its request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Detour {
    pub(crate) redirects: u32,
    /// A redirect turned the request into a GET without a body.
    pub(crate) turned_to_get: bool,
    /// Stays set even if a later hop leads back, since the other origin chose that URL.
    pub(crate) left_origin: bool,
}

impl Response {
    /// A reply from `url` whose body is yet to be read.
    pub(crate) fn new(head: Parts, url: Url, detour: Detour) -> Self {
        Self(Box::new(Inner {
            status: head.status,
            version: head.version,
            headers: head.headers,
            body: Bytes::new(),
            url,
            detour,
        }))
    }

    pub(crate) fn final_url(&self) -> &Url {
        &self.0.url
    }

    pub(crate) fn detour(&self) -> Detour {
        self.0.detour
    }

    pub(crate) fn status_mut(&mut self) -> &mut StatusCode {
        &mut self.0.status
    }

    pub(crate) fn body_mut(&mut self) -> &mut Bytes {
        &mut self.0.body
    }

    pub(crate) fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.0.headers
    }

    /// Roughly the bytes that it holds beyond its fixed size.
    pub(crate) fn weight(&self) -> usize {
        /// What a map spends on each header, beside its text.
        const ENTRY: usize = 128;
        let headers = self.0.headers.iter();
        let head = headers.map(|(name, value)| ENTRY + name.as_str().len() + value.len());
        head.sum::<usize>() + self.0.body.len()
    }

    /// Moves all header values to one allocation of their own. A transport's are often slices of
    /// its read buffer, all of which they keep alive.
    pub(crate) fn detach_headers(&mut self) {
        let headers = &mut self.0.headers;
        let mut copy = Vec::with_capacity(headers.values().map(HeaderValue::len).sum());
        for value in headers.values() {
            copy.extend_from_slice(value.as_bytes());
        }
        let mut copy = Bytes::from(copy);
        for value in headers.values_mut() {
            if let Ok(mut copied) = HeaderValue::from_maybe_shared(copy.split_to(value.len())) {
                copied.set_sensitive(value.is_sensitive());
                *value = copied;
            }
        }
    }

    pub(crate) fn drop_headers(&mut self) {
        self.0.headers = HeaderMap::new();
    }

    /// The status code. A download that was put together from ranges has a 200.
    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    /// The HTTP version that the server spoke.
    pub fn version(&self) -> Version {
        self.0.version
    }

    /// The headers as the server sent them, except that a body that was decompressed has lost its
    /// `Content-Encoding` and `Content-Length`.
    ///
    /// There are none for a request that is [`status_only`](crate::Request::status_only).
    pub fn headers(&self) -> &HeaderMap {
        &self.0.headers
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &str {
        self.0.url.as_str()
    }

    /// Sets the URL of a reply that was built by hand. It fails unless that is an http or https one.
    pub fn with_url(mut self, url: &str) -> Result<Self, Error> {
        (self.0.url, _) = Url::parse(url).map_err(Error::invalid)?;
        Ok(self)
    }

    /// Whether a redirect led here.
    pub fn redirected(&self) -> bool {
        self.0.detour.redirects > 0
    }

    /// The body. It is empty if it was discarded or went to a sink.
    pub fn body(&self) -> &Bytes {
        &self.0.body
    }

    /// Takes the body out.
    pub fn into_body(self) -> Bytes {
        self.0.body
    }

    /// The body as text, by its byte-order mark, else its `charset`, else the `<meta>` of an HTML
    /// page, else as UTF-8. Without the `charset` feature, it is always read as UTF-8.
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

    /// What the body of an error says: the message in its JSON, where APIs usually put it, or else
    /// its text. Markup and bodies over 16 KiB have none. It may echo the request's secrets.
    pub fn message(&self) -> Option<String> {
        let places = [
            "/error/message",
            "/message",
            "/detail",
            "/error_description",
            "/error",
        ];
        let body = (self.body().len() <= 16 << 10).then(|| self.decode().ok())??;
        let json = serde_json::from_str::<serde_json::Value>(&body).unwrap_or_default();
        let message = places.iter().find_map(|at| json.pointer(at)?.as_str());
        let text = message.unwrap_or(&body).trim();
        (!text.is_empty() && !text.starts_with('<')).then(|| text.into())
    }

    #[cfg(feature = "charset")]
    fn decode(&self) -> Result<Cow<'_, str>, Error> {
        super::charset::decode(self.headers(), self.body())
            .map_err(|encoding| self.undecodable(format!("the body is not {encoding}")))
    }

    #[cfg(not(feature = "charset"))]
    fn decode(&self) -> Result<Cow<'_, str>, Error> {
        let why = "the body is not UTF-8; other encodings need reqflow-core's charset feature";
        let text = str::from_utf8(self.body()).map_err(|_| self.undecodable(why.into()))?;
        Ok(text.strip_prefix('\u{feff}').unwrap_or(text).into())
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
            .field("status", &self.0.status)
            .field("url", &redact(self.url()))
            .field("headers", &self.0.headers.keys().collect::<Vec<_>>())
            .field("body_len", &self.0.body.len())
            .finish()
    }
}

pub(crate) type CostReader = Arc<dyn Fn(&Response) -> Option<u32> + Send + Sync>;
