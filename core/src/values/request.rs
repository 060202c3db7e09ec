//! One request, and how it wants to be treated.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use serde::Serialize;

use super::{Classifier, Error, Host, Response, Retry, Sink, Url, Verdict, redact};

/// One request, and how it wants to be treated.
///
/// Building one never fails. A bad URL, header or body is remembered, and becomes that request's
/// [`InvalidRequest`](super::ErrorKind::InvalidRequest) outcome while the rest of its batch goes on.
///
/// ```
/// use reqflow_core::{Priority, Request};
///
/// let request = Request::post("https://sms.example/send")
///     .bearer_auth("s3cret")
///     .json(&serde_json::json!({ "to": "+15550100", "text": "Your code is 1234" }))
///     .tag("login")
///     .priority(Priority::High);
/// assert!(!request.is_idempotent());
/// ```
#[derive(Clone)]
#[must_use]
pub struct Request {
    method: Method,
    target: Result<Url, Box<Invalid>>,
    destination: Destination,
    data: Option<Arc<dyn Any + Send + Sync>>,
    /// Boxed and absent by default, so that a plain URL stays small and cheap to move.
    details: Option<Box<Details>>,
}

#[derive(Clone)]
struct Invalid {
    url: String,
    reason: String,
}

#[derive(Clone, Default)]
pub(crate) struct Details {
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) timeout: Option<Duration>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) delay: Option<Duration>,
    pub(crate) tag: Option<Arc<str>>,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) cost: Option<u32>,
    pub(crate) priority: Priority,
    pub(crate) idempotent: Option<bool>,
    pub(crate) retry: Option<Retry>,
    pub(crate) classifier: Option<Classifier>,
    /// Bytes that are held elsewhere for as long as the request is.
    baggage: usize,
}

/// What becomes of a reply's body.
#[derive(Clone)]
pub(crate) enum Destination {
    Memory,
    Nowhere,
    Sink(Arc<dyn Sink>),
}

/// Which of the waiting requests goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// Goes only when nothing else can.
    Low,
    /// The default.
    #[default]
    Normal,
    /// Overtakes the others, and may use [reserved](super::Limits::reserve) slots.
    High,
}

/// Starting a request.
impl Request {
    /// A request to `url`, which is read as a browser reads it. No scheme means https, and
    /// `user:password@` becomes basic authentication.
    pub fn new(method: Method, url: impl AsRef<str>) -> Self {
        let url = url.as_ref();
        let (target, credentials) = match Url::parse(url) {
            Ok((url, credentials)) => (Ok(url), credentials),
            Err(reason) => (
                Err(Box::new(Invalid {
                    url: url.into(),
                    reason,
                })),
                None,
            ),
        };
        let destination = Destination::Memory;
        let request = Self {
            method,
            target,
            destination,
            data: None,
            details: None,
        };
        match credentials {
            Some(pair) => request.basic(&pair),
            None => request,
        }
    }

    /// A GET request.
    pub fn get(url: impl AsRef<str>) -> Self {
        Self::new(Method::GET, url)
    }

    /// A HEAD request.
    pub fn head(url: impl AsRef<str>) -> Self {
        Self::new(Method::HEAD, url)
    }

    /// A POST request.
    pub fn post(url: impl AsRef<str>) -> Self {
        Self::new(Method::POST, url)
    }

    /// A PUT request.
    pub fn put(url: impl AsRef<str>) -> Self {
        Self::new(Method::PUT, url)
    }

    /// A PATCH request.
    pub fn patch(url: impl AsRef<str>) -> Self {
        Self::new(Method::PATCH, url)
    }

    /// A DELETE request.
    pub fn delete(url: impl AsRef<str>) -> Self {
        Self::new(Method::DELETE, url)
    }

    /// Makes this request fail unsent, as `InvalidRequest` with `reason`. A source uses it to give
    /// a bad row an outcome in its place. The first reason given is kept.
    pub fn invalid(mut self, reason: impl fmt::Display) -> Self {
        if let Ok(url) = &self.target {
            let (url, reason) = (url.as_str().into(), reason.to_string());
            self.target = Err(Box::new(Invalid { url, reason }));
        }
        self
    }
}

/// What is sent.
impl Request {
    /// Appends to the query, escaping as needed. `pairs` is a list of pairs, a map or a struct.
    pub fn query(mut self, pairs: &(impl Serialize + ?Sized)) -> Self {
        let Ok(url) = &self.target else { return self };
        let mut url = url.to_parsed();
        let written = pairs
            .serialize(serde_urlencoded::Serializer::new(
                &mut url.query_pairs_mut(),
            ))
            .map(drop)
            .map_err(|error| format!("bad query: {error}"));
        if url.query() == Some("") {
            url.set_query(None);
        }
        match written.and_then(|()| Url::from_parsed(url)) {
            Ok(url) => self.target = Ok(url),
            Err(reason) => return self.invalid(reason),
        }
        self
    }

    /// Sets a header, replacing any value that it had.
    pub fn header(self, name: impl TryInto<HeaderName>, value: impl TryInto<HeaderValue>) -> Self {
        match parse_header(name, value) {
            Ok((name, value)) => self.with(|details| drop(details.headers.insert(name, value))),
            Err(reason) => self.invalid(reason),
        }
    }

    /// Sets several headers, each with any number of values, replacing those of the same name.
    pub fn headers(self, headers: HeaderMap) -> Self {
        self.with(|details| details.headers.extend(headers))
    }

    /// Sets `Authorization` to basic authentication.
    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        self.basic(format!("{user}:{password}").as_bytes())
    }

    /// Sets `Authorization` to a bearer token.
    pub fn bearer_auth(self, token: &str) -> Self {
        self.header(header::AUTHORIZATION, format!("Bearer {token}"))
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        self.with(|details| details.body = body.into())
    }

    /// Sets the body to `value` as JSON, and `Content-Type` unless it is set.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        self.encoded("application/json", serde_json::to_vec(value))
    }

    /// Sets the body to `pairs` as a form, and `Content-Type` unless it is set.
    pub fn form(self, pairs: &(impl Serialize + ?Sized)) -> Self {
        self.encoded(
            "application/x-www-form-urlencoded",
            serde_urlencoded::to_string(pairs),
        )
    }

    fn basic(self, pair: &[u8]) -> Self {
        self.header(
            header::AUTHORIZATION,
            format!("Basic {}", BASE64_STANDARD.encode(pair)),
        )
    }

    fn encoded(
        self,
        kind: &'static str,
        body: Result<impl Into<Bytes>, impl fmt::Display>,
    ) -> Self {
        match body {
            Ok(body) => self.body(body).with(|details| {
                let kind = HeaderValue::from_static(kind);
                details.headers.entry(header::CONTENT_TYPE).or_insert(kind);
            }),
            Err(error) => self.invalid(format!("the body cannot be written as {kind}: {error}")),
        }
    }
}

/// How it is scheduled, retried and read.
impl Request {
    /// Limits each attempt, from admission to the last byte. With a sink, it limits silence.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|details| details.timeout = Some(timeout))
    }

    /// Limits everything, waits and retries included, from when the client takes the request.
    pub fn deadline(self, within: Duration) -> Self {
        self.with(|details| details.deadline = Some(within))
    }

    /// Waits this long, holding no slot, before the first attempt.
    pub fn delay(self, wait: Duration) -> Self {
        self.with(|details| details.delay = Some(wait))
    }

    /// Counts the request against [`Scope::key`](super::Scope::key) too. Pushback and outages
    /// then hold back that key instead of the host.
    pub fn key(self, key: impl Into<Arc<str>>) -> Self {
        self.with(|details| details.key = Some(key.into()))
    }

    /// What each attempt takes from [weighted](super::Rate::weighted) rates. The default is 1.
    pub fn cost(self, cost: u32) -> Self {
        self.with(|details| details.cost = Some(cost))
    }

    /// Sets its place among the waiting requests.
    pub fn priority(self, priority: Priority) -> Self {
        self.with(|details| details.priority = priority)
    }

    /// Says whether running twice is harmless, overruling the method and `Idempotency-Key`.
    pub fn idempotent(self, idempotent: bool) -> Self {
        self.with(|details| details.idempotent = Some(idempotent))
    }

    /// Replaces the client's retry policy.
    pub fn retry(self, retry: Retry) -> Self {
        self.with(|details| details.retry = Some(retry))
    }

    /// Rules on the final reply. `None` leaves it to the client's classifier, then the status.
    pub fn classify(
        self,
        classifier: impl Fn(&Response) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.with(|details| details.classifier = Some(Arc::new(classifier)))
    }

    /// Keeps only the status and headers. A large body is not downloaded.
    pub fn discard_body(mut self) -> Self {
        self.destination = Destination::Nowhere;
        self
    }

    /// Streams the body of a successful reply to `sink` instead of memory.
    pub fn sink(mut self, sink: impl Sink) -> Self {
        self.destination = Destination::Sink(Arc::new(sink));
        self
    }

    /// Labels the request in logs and traces.
    pub fn tag(self, tag: impl Into<Arc<str>>) -> Self {
        self.with(|details| details.tag = Some(tag.into()))
    }

    /// Attaches a value of the caller's own, which comes back with the outcome.
    pub fn data(mut self, data: impl Any + Send + Sync) -> Self {
        self.data = Some(Arc::new(data));
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(self.details.get_or_insert_default());
        self
    }
}

/// Reading it back.
impl Request {
    /// The method.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// The URL as it is sent, or as it was given if it could not be read.
    pub fn url(&self) -> &str {
        self.target
            .as_ref()
            .map_or_else(|invalid| invalid.url.as_str(), Url::as_str)
    }

    /// Where it goes, unless it is invalid.
    pub fn host(&self) -> Option<Host<'_>> {
        self.target.as_ref().ok().map(Url::host)
    }

    /// The headers set on it, without the client's.
    pub fn get_headers(&self) -> &HeaderMap {
        &self.details().headers
    }

    /// The body.
    pub fn get_body(&self) -> &Bytes {
        &self.details().body
    }

    /// The [`tag`](Self::tag).
    pub fn get_tag(&self) -> Option<&str> {
        self.details().tag.as_deref()
    }

    /// The [`key`](Self::key).
    pub fn get_key(&self) -> Option<&str> {
        self.details().key.as_deref()
    }

    /// The [`cost`](Self::cost).
    pub fn get_cost(&self) -> u32 {
        self.details().cost.unwrap_or(1)
    }

    /// Its own [`timeout`](Self::timeout), if it has one.
    pub fn get_timeout(&self) -> Option<Duration> {
        self.details().timeout
    }

    /// The caller's [`data`](Self::data), if it is a `T`.
    pub fn get_data<T: Any>(&self) -> Option<&T> {
        self.data.as_deref()?.downcast_ref()
    }

    /// Whether it may be sent again after an attempt that may have run: its method is idempotent
    /// or it has an `Idempotency-Key`, unless [the caller](Self::idempotent) said otherwise.
    pub fn is_idempotent(&self) -> bool {
        self.details().idempotent.unwrap_or_else(|| {
            self.method.is_idempotent()
                || self
                    .get_headers()
                    .get("idempotency-key")
                    .is_some_and(|key| !key.is_empty())
        })
    }

    /// The error that it would fail with unsent, if anything about it is invalid.
    pub fn check(&self) -> Result<(), Error> {
        self.target().map(drop)
    }

    pub(crate) fn target(&self) -> Result<&Url, Error> {
        self.target
            .as_ref()
            .map_err(|invalid| Error::invalid(&*invalid.reason))
    }

    pub(crate) fn details(&self) -> &Details {
        static PLAIN: LazyLock<Details> = LazyLock::new(Details::default);
        self.details.as_deref().unwrap_or_else(|| &PLAIN)
    }

    /// Roughly the bytes that it holds beyond its fixed size.
    pub(crate) fn weight(&self) -> usize {
        let details = self.details.as_deref().map_or(0, |details| {
            details.baggage
                + details.body.len()
                + details
                    .headers
                    .values()
                    .map(HeaderValue::len)
                    .sum::<usize>()
        });
        self.url().len() + details
    }

    /// Adds to its [`weight`](Self::weight).
    pub(crate) fn with_baggage(self, bytes: usize) -> Self {
        self.with(|details| details.baggage = bytes)
    }

    pub(crate) fn destination(&self) -> &Destination {
        &self.destination
    }

    pub(crate) fn shared_data(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        self.data.clone()
    }
}

/// The messages leave out the text that was given, which may be a secret in the wrong place.
pub(crate) fn parse_header(
    name: impl TryInto<HeaderName>,
    value: impl TryInto<HeaderValue>,
) -> Result<(HeaderName, HeaderValue), String> {
    let name = name
        .try_into()
        .map_err(|_| "a header's name is empty or has a bad character")?;
    match value.try_into() {
        Ok(value) => Ok((name, value)),
        Err(_) => Err(format!(
            "the {name} header has a line break or control character in it"
        )),
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("url", &redact(self.url()))
            .field("headers", &self.get_headers().keys().collect::<Vec<_>>())
            .field("body_len", &self.get_body().len())
            .field("tag", &self.get_tag())
            .finish_non_exhaustive()
    }
}

/// Anything that holds a URL is a GET request.
macro_rules! get_from {
    ($($url:ty),*) => {$(
        impl From<$url> for Request {
            fn from(url: $url) -> Self {
                Self::get(url)
            }
        }
    )*};
}

get_from!(&str, &&str, String, &String, url::Url, &url::Url);

impl From<&Request> for Request {
    fn from(request: &Request) -> Self {
        request.clone()
    }
}
