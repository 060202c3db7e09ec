//! Configuring a client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Client, Layer, Owner};
use crate::engine::{Engine, LookAhead, Settings};
use crate::policy::merge_headers;
use crate::seams::{Observer, Spawner, Transport, TransportConfig};
use crate::values::{Error, Limits, Response, Retry, Scope, Verdict, parse_header};

const DEFAULT_CONCURRENCY: usize = 1000;

type Backend = (Arc<dyn Transport>, Arc<dyn Spawner>);

/// Configures a [`Client`]. A mistake is held until [`build`](Self::build) reports it.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use std::time::Duration;
/// use reqflow_core::{Limits, Rate, Retry};
///
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// # let builder = sim.builder(&mock);
/// # sim.run(async {
/// let client = builder
///     .per_host(Limits::new().concurrency(8).rate(Rate::per_minute(600)))
///     .retry(Retry::times(5))
///     .timeout(Duration::from_secs(10))
///     .header("x-api-key", "s3cret")
///     .build()?;
///
/// client.send("https://api.example/").await?;
/// assert_eq!(mock.sent()[0].headers["x-api-key"], "s3cret");
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[must_use]
pub struct ClientBuilder {
    backend: Result<Backend, Error>,
    settings: Settings,
    headers: HeaderMap,
    limits: Vec<(Scope, Limits)>,
}

impl ClientBuilder {
    pub(super) fn new(backend: Result<Backend, Error>) -> Self {
        let concurrency = DEFAULT_CONCURRENCY.min(TransportConfig::default().max_sockets);
        let limits = vec![(Scope::Client, Limits::new().concurrency(concurrency))];
        Self {
            backend,
            settings: Settings::default(),
            headers: HeaderMap::new(),
            limits,
        }
    }

    /// A builder whose `build` fails with `error`, for when a transport could not be made.
    pub fn failed(error: Error) -> Self {
        Self::new(Err(error))
    }

    /// Limits everything that the client sends. The default concurrency is 1,000, or less if the
    /// process's limit on open files demands it.
    pub fn limits(self, limits: Limits) -> Self {
        self.scope(Scope::Client, limits)
    }

    /// Limits each host on its own. By default a host has no limits.
    pub fn per_host(self, limits: Limits) -> Self {
        self.scope(Scope::EachHost, limits)
    }

    /// Limits each [key](crate::Request::key) on its own. By default a key has no limits.
    pub fn per_key(self, limits: Limits) -> Self {
        self.scope(Scope::EachKey, limits)
    }

    /// Limits any scope, such as one host or one key.
    pub fn scope(mut self, scope: Scope, limits: Limits) -> Self {
        self.limits.push((scope, limits));
        self
    }

    /// The retry policy of requests that have none of their own. The default is three retries.
    pub fn retry(mut self, retry: Retry) -> Self {
        self.settings.retry = retry;
        self
    }

    /// Limits each attempt of requests that have no timeout of their own. The default is 60 s, and
    /// 10 minutes for a request that is not idempotent, since giving up loses its reply.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(timeout);
        self
    }

    /// How long a host may refuse or fail, or the network be down, before requests are
    /// [postponed](Error::is_postponed). The default is 120 s.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }

    /// Whether a host that fails or stops answering is held, probed and in the end given up on. It is on
    /// by default. With it off, every request uses its own retries.
    pub fn breaker(mut self, on: bool) -> Self {
        self.settings.breaker = on;
        self
    }

    /// How many redirects one request follows. The default is 10; with 0 a 3xx is a final reply.
    pub fn max_redirects(mut self, redirects: u32) -> Self {
        self.settings.max_redirects = redirects;
        self
    }

    /// The largest body, after decompression, that is read into memory. The default is 64 MiB.
    pub fn max_body(mut self, bytes: u64) -> Self {
        self.settings.max_body = bytes;
        self
    }

    /// The largest body, after decompression, that is streamed to a sink. The default is 16 GiB.
    pub fn max_sink_body(mut self, bytes: u64) -> Self {
        self.settings.max_sink_body = bytes;
        self
    }

    /// How far a batch reads ahead of its busy hosts to find work for idle slots. The default is
    /// 32,768 requests or 16 MiB, whichever comes first.
    pub fn look_ahead(mut self, requests: usize, bytes: usize) -> Self {
        self.settings.look_ahead = LookAhead { requests, bytes };
        self
    }

    /// How many requests that are [sent on their own](Client::send) may wait, for a limit or a retry.
    /// One more that cannot go at once fails unsent, as [`Overloaded`](crate::ErrorKind::Overloaded).
    ///
    /// By default there is no bound. Batches do not count: they stop reading their sources instead.
    pub fn max_waiting(mut self, requests: usize) -> Self {
        self.settings.wait_bounds.requests = Some(requests);
        self
    }

    /// How long a request that is [sent on its own](Client::send) may wait for its first attempt,
    /// before it fails unsent as [`Overloaded`](crate::ErrorKind::Overloaded). By default, for ever.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.settings.wait_bounds.time = Some(wait);
        self
    }

    /// Sets a header on every request that does not set it, whatever its host. Like a request's
    /// own headers, it does not follow a redirect to another origin.
    pub fn header(
        mut self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        match parse_header(name, value) {
            Ok((name, value)) => drop(self.headers.insert(name, value)),
            Err(reason) => self.backend = self.backend.and(Err(Error::invalid(reason))),
        }
        self
    }

    /// Rules on final replies; `None` leaves a reply to its status. It sees no body that was
    /// discarded or streamed to a sink.
    ///
    /// ```
    /// # use reqflow_core::testing::*;
    /// # let sim = Sim::new();
    /// use reqflow_core::{StatusCode, Verdict};
    ///
    /// # let mock = Mock::new().on("https://", [Reply::status(403).body("quota"), Reply::status(404)]);
    /// # let builder = sim.builder(&mock);
    /// # sim.run(async {
    /// let builder = builder.classify(|reply| match reply.status() {
    ///     StatusCode::NOT_FOUND => Some(Verdict::Accept),
    ///     StatusCode::FORBIDDEN if reply.body().starts_with(b"quota") => Some(Verdict::Pushback),
    ///     _ => None,
    /// });
    ///
    /// // The server says "403 quota", and then 404.
    /// let reply = builder.build()?.send("https://api.example/users/7").await?;
    /// assert_eq!(reply.status(), 404);
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// # }).unwrap();
    /// ```
    pub fn classify(
        mut self,
        classifier: impl Fn(&Response) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.settings.classifier = Some(Arc::new(classifier));
        self
    }

    /// Adds an observer of everything that the client sends.
    pub fn observe(mut self, observer: impl Observer) -> Self {
        self.settings.observers.push(Arc::new(observer));
        self
    }

    /// Wraps the transport in [middleware](Transport#middleware). The last one added runs first.
    pub fn wrap<T: Transport>(mut self, wrapper: impl FnOnce(Arc<dyn Transport>) -> T) -> Self {
        self.backend = self
            .backend
            .map(|(inner, spawner)| (Arc::new(wrapper(inner)) as _, spawner));
        self
    }

    /// Checks the scheduler's invariants after every event, in this crate's own tests.
    #[cfg(feature = "testing")]
    pub(crate) fn audited(mut self) -> Self {
        self.settings.audit = cfg!(all(feature = "audit", debug_assertions));
        self
    }

    /// Makes the client, or reports the first mistake. It starts no task until it has work.
    pub fn build(mut self) -> Result<Client, Error> {
        let (transport, spawner) = self.backend?;
        merge_headers(&mut self.settings.headers, &self.headers);
        let owner = Arc::new(Owner(Engine::new(transport, spawner, self.settings)));
        let client = Client(Arc::new(Layer {
            owner,
            transport: None,
        }));
        for (scope, limits) in self.limits {
            client.set_limits(scope, limits)?;
        }
        Ok(client)
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
