//! Reading a request back, for its caller and for the engine.

use std::any::Any;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::{Destination, Details, Request};
use crate::values::{Data, Error, Host, Upload, Url};

/// Reading it back.
impl Request {
    /// The method.
    pub fn method(&self) -> &Method {
        &self.0.method
    }

    /// The URL as it is sent, or as it was given if it could not be read.
    pub fn url(&self) -> &str {
        self.0
            .target
            .as_ref()
            .map_or_else(|invalid| invalid.url.as_str(), Url::as_str)
    }

    /// Where it goes, unless it is invalid.
    pub fn host(&self) -> Option<Host<'_>> {
        self.0.target.as_ref().ok().map(Url::host)
    }

    /// The headers set on it, without the client's.
    pub fn header_map(&self) -> &HeaderMap {
        &self.details().headers
    }

    /// The body. It is empty if it is an [`upload`](Self::upload).
    pub fn body_bytes(&self) -> &Bytes {
        &self.details().body
    }

    /// The [`tag`](Self::tag).
    pub fn tag_str(&self) -> Option<&str> {
        self.details().tag.as_deref()
    }

    /// The [`key`](Self::key).
    pub fn key_str(&self) -> Option<&str> {
        self.details().key.as_deref()
    }

    /// The [`cost`](Self::cost).
    pub fn estimated_cost(&self) -> u32 {
        self.details().cost.unwrap_or(1)
    }

    /// Its own [`timeout`](Self::timeout), if it has one.
    pub fn own_timeout(&self) -> Option<Duration> {
        self.details().timeout
    }

    /// The caller's [`data`](Self::data) of type `T`.
    pub fn data_ref<T: Any>(&self) -> Option<&T> {
        self.0.data.get()
    }

    /// Whether it may be sent again after an attempt that may have run: its method is idempotent
    /// or it has an `Idempotency-Key`, unless [the caller](Self::idempotent) said otherwise.
    pub fn is_idempotent(&self) -> bool {
        self.details().idempotent.unwrap_or_else(|| {
            self.0.method.is_idempotent()
                || self
                    .header_map()
                    .get("idempotency-key")
                    .is_some_and(|key| !key.is_empty())
        })
    }

    /// Whether it has a [`sink`](Self::sink), and a reply with this status carries a body for it:
    /// the whole resource, or the range that was asked for.
    pub fn sinks(&self, status: StatusCode) -> bool {
        let carries_resource = || match status {
            StatusCode::NO_CONTENT | StatusCode::RESET_CONTENT => false,
            StatusCode::PARTIAL_CONTENT => self.header_map().contains_key(http::header::RANGE),
            _ => status.is_success() && self.0.method != Method::HEAD,
        };
        matches!(self.0.destination, Destination::Sink(_)) && carries_resource()
    }

    /// The error that it would fail with unsent, if anything about it is invalid.
    pub fn check(&self) -> Result<(), Error> {
        self.target(&HeaderMap::new()).map(drop)
    }

    /// Where it may be sent, by a client that adds the headers `defaults`.
    pub(crate) fn target(&self, defaults: &HeaderMap) -> Result<&Url, Error> {
        let url = self.0.target.as_ref();
        let url = url.map_err(|invalid| Error::invalid(&*invalid.reason))?;
        let has_credentials = || {
            let mut values = self.header_map().values().chain(defaults.values());
            values.any(HeaderValue::is_sensitive)
        };
        if self.0.is_host_doubtful && has_credentials() {
            return Err(Error::invalid(format!(
                "bad URL: \"{}\" may be a path and not a host, and the request has credentials; \
                 give the whole URL, from https:// on",
                url.host().name
            )));
        }
        Ok(url)
    }

    pub(crate) fn details(&self) -> &Details {
        static PLAIN: LazyLock<Details> = LazyLock::new(Details::default);
        self.0.details.as_deref().unwrap_or_else(|| &PLAIN)
    }

    /// Roughly the bytes that it holds beyond its fixed size.
    pub(crate) fn weight(&self) -> usize {
        let details = self.0.details.as_deref().map_or(0, |details| {
            let pieces = details.upload.as_deref().unwrap_or_default();
            details.extra_weight
                + pieces.iter().map(Upload::weight).sum::<usize>()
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
    pub(crate) fn with_extra_weight(self, bytes: usize) -> Self {
        self.with(|details| details.extra_weight = bytes)
    }

    pub(crate) fn destination(&self) -> &Destination {
        &self.0.destination
    }

    pub(crate) fn is_status_only(&self) -> bool {
        matches!(self.0.destination, Destination::StatusOnly)
    }

    pub(crate) fn shared_data(&self) -> Data {
        self.0.data.clone()
    }
}
