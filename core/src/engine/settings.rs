//! What is fixed when a client is built, or a batch is started.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use http::header::{self, HeaderMap, HeaderValue};

use crate::policy::Patience;
use crate::seams::Observer;
use crate::values::{Classifier, Error, Limits, Request, Retry};

/// The codings that are compiled in. With no such header, a server could choose any.
const ACCEPT_ENCODING: &str = match (cfg!(feature = "brotli"), cfg!(feature = "zstd")) {
    (true, true) => "gzip, deflate, br, zstd",
    (true, false) => "gzip, deflate, br",
    (false, true) => "gzip, deflate, zstd",
    (false, false) if cfg!(feature = "gzip") => "gzip, deflate",
    (false, false) => "identity",
};

pub(crate) struct Settings {
    pub(crate) headers: HeaderMap,
    pub(crate) retry: Retry,
    pub(crate) timeout: Option<Duration>,
    pub(crate) patience: Duration,
    pub(crate) breaker: bool,
    pub(crate) max_redirects: u32,
    pub(crate) max_body: u64,
    pub(crate) max_sink_body: u64,
    pub(crate) look_ahead: LookAhead,
    pub(crate) wait_bounds: WaitBounds,
    pub(crate) classifier: Option<Classifier>,
    pub(crate) observers: Vec<Arc<dyn Observer>>,
    /// Whether the scheduler checks its invariants after every event.
    pub(crate) audit: bool,
}

/// The most that one batch may have taken from its source and not be sending.
#[derive(Clone, Copy)]
pub(crate) struct LookAhead {
    pub(crate) requests: usize,
    pub(crate) bytes: usize,
}

/// How many of the requests that are sent on their own may wait, and how long for a first attempt.
#[derive(Clone, Copy, Default)]
pub(crate) struct WaitBounds {
    pub(crate) requests: Option<usize>,
    pub(crate) time: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        let defaults = [
            (
                header::USER_AGENT,
                concat!("reqflow/", env!("CARGO_PKG_VERSION")),
            ),
            (header::ACCEPT, "*/*"),
            (header::ACCEPT_ENCODING, ACCEPT_ENCODING),
        ];
        // Every request gets a copy, which then has room for `Host` and for a body's headers.
        let mut headers = HeaderMap::with_capacity(defaults.len() + 3);
        headers.extend(defaults.map(|(name, value)| (name, HeaderValue::from_static(value))));
        Self {
            headers,
            retry: Retry::default(),
            timeout: None,
            patience: Duration::from_secs(120),
            breaker: true,
            max_redirects: 10,
            max_body: 64 << 20,
            max_sink_body: 16 << 30,
            look_ahead: LookAhead {
                requests: 32_768,
                bytes: 16 << 20,
            },
            wait_bounds: WaitBounds::default(),
            classifier: None,
            observers: Vec::new(),
            audit: false,
        }
    }
}

impl Settings {
    /// Giving up on a request that cannot be repeated loses its reply, so it gets longer.
    pub(super) fn timeout(&self, idempotent: bool) -> Duration {
        self.timeout
            .unwrap_or(Duration::from_secs(if idempotent { 60 } else { 600 }))
    }

    pub(super) fn max_redirects(&self, request: &Request) -> u32 {
        request
            .details()
            .max_redirects
            .unwrap_or(self.max_redirects)
    }

    pub(super) fn patience(&self) -> Patience {
        Patience {
            limit: self.patience,
            breaker: self.breaker,
        }
    }
}

/// What an attempt must wait for before it is sent, if anything.
pub(crate) type BeforeSend =
    Box<dyn Fn(&Request) -> Option<BoxFuture<'static, Result<(), Error>>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct BatchOptions {
    pub(crate) limits: Limits,
    pub(crate) observers: Vec<Arc<dyn Observer>>,
    pub(crate) before_send: Option<BeforeSend>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) fail_fast: bool,
    /// Outcomes are read in input order, so later ones pile up behind a slow one.
    pub(crate) ordered: bool,
}
