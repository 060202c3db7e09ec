//! What a mock does with one request.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, HeaderName, StatusCode};
use serde::Serialize;

use crate::seams::{Body, Spawner, TransportError};
use crate::values::{ErrorKind, later};

/// What a [`Mock`](super::Mock) does with one request: a reply or a fault, perhaps after a delay.
///
/// Its methods panic on a status or header that HTTP does not allow.
///
/// ```
/// use reqflow_core::testing::{Mock, Reply, Sim};
/// use reqflow_core::ErrorKind;
///
/// let script = [
///     Reply::error(ErrorKind::Connect),
///     Reply::ok("half a bo").cut(),
///     Reply::json(&[1, 2]).header("etag", "\"v1\""),
/// ];
/// let sim = Sim::new();
/// let client = sim.client(&Mock::new().on("https://api.test/", script));
///
/// assert_eq!(sim.run(client.send("https://api.test/"))?.body(), "[1,2]");
/// # Ok::<(), reqflow_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    /// What follows `body`, each after its pause.
    chunks: Vec<(Duration, Bytes)>,
    pub(super) delay: Duration,
    fault: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Error(ErrorKind),
    NoSuchHost,
    Undelivered,
    CutBody,
}

impl Reply {
    /// A 200 with this body.
    pub fn ok(body: impl Into<Bytes>) -> Self {
        Self::default().body(body)
    }

    /// A 200 with `value` as JSON.
    pub fn json(value: &impl Serialize) -> Self {
        let body = serde_json::to_vec(value).expect("a value that JSON can hold");
        Self::ok(body).header("content-type", "application/json")
    }

    /// This status, with an empty body.
    pub fn status(status: u16) -> Self {
        Self {
            status: status.try_into().expect("a valid status"),
            ..Self::default()
        }
    }

    /// A redirect to `location`.
    pub fn redirect(status: u16, location: &str) -> Self {
        Self::status(status).header("location", location)
    }

    /// The server takes the request, and never answers.
    pub fn hang() -> Self {
        Self::default().delay(Duration::MAX)
    }

    /// A [`TransportError`] of this kind. `Connect` is a refused connection, which sent nothing;
    /// `Connection` is a server that read the request and hung up.
    pub fn error(kind: ErrorKind) -> Self {
        Self::default().with(Fault::Error(kind))
    }

    /// The name does not exist.
    pub fn no_such_host() -> Self {
        Self::default().with(Fault::NoSuchHost)
    }

    /// A stale connection or a refused stream: see [`TransportError::undelivered`].
    pub fn undelivered() -> Self {
        Self::default().with(Fault::Undelivered)
    }

    /// The connection breaks after this reply's body, before its end.
    pub fn cut(self) -> Self {
        self.with(Fault::CutBody)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name: HeaderName = name.parse().expect("a valid header name");
        self.headers.append(
            name,
            value.as_bytes().try_into().expect("a valid header value"),
        );
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    /// Adds a chunk to the body, which comes `pause` after the one before it was read.
    pub fn chunk(mut self, pause: Duration, chunk: impl Into<Bytes>) -> Self {
        self.chunks.push((pause, chunk.into()));
        self
    }

    /// Takes this long to its head, on the client's clock.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    fn with(mut self, fault: Fault) -> Self {
        self.fault = Some(fault);
        self
    }

    /// Whether the request gets as far as the server.
    pub(super) fn arrives(&self) -> bool {
        use ErrorKind::{Connect, Dns, Tls};
        !matches!(
            self.fault,
            Some(Fault::Error(Connect | Dns | Tls) | Fault::NoSuchHost | Fault::Undelivered)
        )
    }

    /// `guard` is dropped once the body has ended, or is given up.
    pub(super) fn play(
        self,
        clock: &Arc<dyn Spawner>,
        guard: impl Send + 'static,
    ) -> Result<http::Response<Body>, TransportError> {
        let fault = |kind| TransportError::new(kind, format!("scripted {kind} error"));
        let body = match self.fault {
            None if self.chunks.is_empty() => self.body.into(),
            None | Some(Fault::CutBody) => {
                let clock = clock.clone();
                let first = (!self.body.is_empty()).then_some(Ok(self.body));
                let timed = stream::iter(self.chunks).then(move |(pause, chunk)| {
                    let _guard = &guard;
                    let due = later(clock.now(), pause);
                    clock.sleep_until(due).map(|()| Ok(chunk))
                });
                let cut = self.fault.map(|_| Err(fault(ErrorKind::Connection)));
                Body::streaming(stream::iter(first).chain(timed).chain(stream::iter(cut)))
            }
            Some(Fault::Error(kind)) => return Err(fault(kind)),
            Some(Fault::NoSuchHost) => return Err(fault(ErrorKind::Dns).permanent()),
            Some(Fault::Undelivered) => {
                return Err(TransportError::undelivered("scripted stale connection"));
            }
        };
        let mut response = http::Response::new(body);
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        Ok(response)
    }
}
