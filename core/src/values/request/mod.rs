//! One request, and how it wants to be treated.

mod content;
mod getters;
mod handling;
mod onward;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method};

pub(crate) use content::parse_header;

use super::{Classifier, CostReader, Data, Retry, Sink, Upload, Url, redact};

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
pub struct Request(Box<Inner>);

/// Boxed, since a request is moved many times on its way to being an outcome.
#[derive(Clone)]
struct Inner {
    method: Method,
    target: Result<Url, Box<Invalid>>,
    /// Its URL has no scheme and starts with a bare word, which may be a path and not a host.
    is_host_doubtful: bool,
    destination: Destination,
    data: Data,
    /// Boxed and absent by default, so that a plain URL stays small.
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
    /// The pieces of a streamed body, which takes the place of `body`.
    pub(crate) upload: Option<Arc<[Upload]>>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) delay: Option<Duration>,
    pub(crate) tag: Option<Arc<str>>,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) cost: Option<u32>,
    pub(crate) true_cost: Option<CostReader>,
    pub(crate) priority: Priority,
    pub(crate) idempotent: Option<bool>,
    pub(crate) max_redirects: Option<u32>,
    pub(crate) stays_encoded: bool,
    left_origin: bool,
    pub(crate) retry: Option<Retry>,
    pub(crate) classifier: Option<Classifier>,
    /// Bytes that are held elsewhere for as long as the request is.
    extra_weight: usize,
}

/// What becomes of a reply's body.
#[derive(Clone)]
pub(crate) enum Destination {
    Memory,
    Nowhere,
    /// Nowhere, and the headers go with it.
    StatusOnly,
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
    ///
    /// Without a scheme, a bare word such as the `repos` of `repos/o/r` may be a path that lacks
    /// its base. A request with credentials is not sent to such a host: it is invalid.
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
        let request = Self(Box::new(Inner {
            method,
            is_host_doubtful: target
                .as_ref()
                .is_ok_and(|target| target.has_doubtful_host(url)),
            target,
            destination: Destination::Memory,
            data: Data::default(),
            details: None,
        }));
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
        if let Ok(url) = &self.0.target {
            let (url, reason) = (url.as_str().into(), reason.to_string());
            self.0.target = Err(Box::new(Invalid { url, reason }));
        }
        self
    }

    /// An urgent request for `url`, with only what this one needs in order to be answered and judged.
    pub(crate) fn as_witness(&self, url: Url, keeps_body: bool) -> Self {
        let details = Details {
            headers: self.details().headers.clone(),
            key: self.details().key.clone(),
            timeout: self.details().timeout,
            classifier: self.details().classifier.clone(),
            priority: Priority::High,
            ..Details::default()
        };
        Self(Box::new(Inner {
            method: self.0.method.clone(),
            target: Ok(url),
            is_host_doubtful: false,
            destination: if keeps_body {
                Destination::Memory
            } else {
                Destination::Nowhere
            },
            data: Data::default(),
            details: Some(Box::new(details)),
        }))
    }

    fn with(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(self.0.details.get_or_insert_default());
        self
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.0.method)
            .field("url", &redact(self.url()))
            .field("headers", &self.header_map().keys().collect::<Vec<_>>())
            .field("body_len", &self.body_bytes().len())
            .field("tag", &self.tag_str())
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
