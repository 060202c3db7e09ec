//! A transport that plays a script, and records what it was sent.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Method};
use parking_lot::Mutex;

use super::{Reply, Route};
use crate::engine::FailedTest;
use crate::seams::{Body, Exchange, RequestBody, Spawner, Transport, TransportError};
use crate::values::{ErrorKind, later, redact};

type Handler = Box<dyn FnMut(&Sent) -> Reply + Send>;

/// A [`Transport`] that plays scripted replies, delays and faults, on any runtime.
///
/// A request goes to the route with the longest prefix of its URL, and fails if there is none.
/// A prefix matches whole segments: `https://a.test/users/1` answers `/users/1/posts` and
/// `/users/1?page=2`, but not `/users/10`.
/// A [`Route`] can ask for a method or a body too. Clones share the script and the record.
///
/// ```
/// use reqflow_core::Request;
/// use reqflow_core::testing::{Mock, Reply, Sim};
///
/// let mock = Mock::new()
///     .on("https://api.test/flaky", [Reply::status(500), Reply::ok("at last")])
///     .handle("https://api.test/echo", |sent| Reply::ok(sent.body.clone()));
/// let sim = Sim::new();
/// let client = sim.client(&mock);
///
/// assert_eq!(sim.run(client.send("https://api.test/flaky"))?.body(), "at last");
/// assert_eq!(sim.run(client.send(Request::post("https://api.test/echo").body("hi")))?.body(), "hi");
/// assert_eq!(mock.sent().len(), 3);
/// # Ok::<(), reqflow_core::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Mock {
    routes: Arc<Mutex<Vec<(Route, Handler)>>>,
    sent: Arc<Mutex<Vec<Sent>>>,
}

/// One request that a [`Mock`] was given.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sent {
    /// Its method.
    pub method: Method,
    /// Its whole URL.
    pub url: String,
    /// Its headers, the client's included.
    pub headers: HeaderMap,
    /// Its body. An upload is read whole before the request is recorded.
    pub body: Bytes,
    /// When it was sent, by the client's clock.
    pub at: Instant,
    /// When its reply ended or was abandoned; `None` while it is in flight.
    pub ended: Option<Instant>,
}

impl Mock {
    /// A mock with no routes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers `route`, which may be just a prefix, with `replies` in turn, and then with the last
    /// of them for ever.
    ///
    /// # Panics
    ///
    /// If there are no replies.
    #[must_use]
    pub fn on(self, route: impl Into<Route>, replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies: Vec<_> = replies.into_iter().collect();
        let last = replies.pop().expect("a route needs at least one reply");
        let mut replies = replies.into_iter();
        self.handle(route, move |_| {
            replies.next().unwrap_or_else(|| last.clone())
        })
    }

    /// Answers `route`, which may be just a prefix, with whatever `handler` makes of each request.
    ///
    /// If `handler` panics, as a failed `assert!` does, so does whoever awaits the request.
    #[must_use]
    pub fn handle(
        self,
        route: impl Into<Route>,
        handler: impl FnMut(&Sent) -> Reply + Send + 'static,
    ) -> Self {
        self.routes.lock().push((route.into(), Box::new(handler)));
        self
    }

    /// Every request so far, in the order sent, whatever became of it.
    pub fn sent(&self) -> Vec<Sent> {
        self.sent.lock().clone()
    }

    fn reply_to(&self, sent: &Sent) -> Option<Reply> {
        let mut routes = self.routes.lock();
        let matching = routes.iter_mut().filter(|(route, _)| route.matches(sent));
        matching
            .max_by_key(|(route, _)| route.precedence())
            .map(|(_, handler)| {
                catch_unwind(AssertUnwindSafe(|| handler(sent)))
                    .unwrap_or_else(|panic| resume_unwind(Box::new(FailedTest(panic))))
            })
    }
}

#[async_trait]
impl Transport for Mock {
    async fn send(
        &self,
        request: http::Request<RequestBody>,
        exchange: &Exchange,
    ) -> Result<http::Response<Body>, TransportError> {
        let clock = exchange.spawner();
        let (head, body) = request.into_parts();
        let body = body.into_bytes().await?;
        let (url, at) = (head.uri.to_string(), clock.now());
        let sent = Sent {
            method: head.method,
            url,
            headers: head.headers,
            body,
            at,
            ended: None,
        };
        let reply = self.reply_to(&sent).ok_or_else(|| {
            let why = format!("the mock has no route for {}", redact(&sent.url));
            TransportError::new(ErrorKind::InvalidRequest, why)
        });
        let in_flight = InFlight::record(self, sent, clock);
        let reply = reply?;
        exchange.connecting();
        if reply.arrives() {
            exchange.writing();
        }
        if !reply.delay.is_zero() {
            clock.sleep_until(later(at, reply.delay)).await;
        }
        reply.play(clock, in_flight)
    }
}

/// Records the end of an exchange, however it comes.
struct InFlight {
    mock: Mock,
    index: usize,
    clock: Arc<dyn Spawner>,
}

impl InFlight {
    fn record(mock: &Mock, sent: Sent, clock: &Arc<dyn Spawner>) -> Self {
        let mut record = mock.sent.lock();
        record.push(sent);
        Self {
            mock: mock.clone(),
            index: record.len() - 1,
            clock: clock.clone(),
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.mock.sent.lock()[self.index].ended = Some(self.clock.now());
    }
}

impl fmt::Debug for Mock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mock")
            .field("sent", &self.sent.lock().len())
            .finish_non_exhaustive()
    }
}
