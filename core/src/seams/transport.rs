//! The seam to an HTTP client.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use super::{Body, Exchange, RequestBody};
use crate::values::{BoxError, ErrorKind};

/// Puts one request on the wire and brings back its reply.
///
/// # Contract
///
/// - **Exactly one exchange.** No redirect, retry, decompression or cookie, and no second send,
///   whatever happens to the connection. The client does all that, alike for every transport.
/// - The URI is absolute, and http or https. The transport adds `Host` unless it is set, and
///   frames the body, for which the request has no header. It adds no other header.
/// - A reply's body that ends early is an error, never a short success. If the request's body
///   fails, the exchange is broken off, so that the server cannot take it for whole.
/// - Dropping the future, or the [`Body`], abandons the exchange. This is how timeouts work.
/// - Progress goes to the [`Exchange`]. A transport that reports none is assumed to have sent.
///
/// # Middleware
///
/// A transport that wraps another can sign requests, refresh a token or keep a journal. It sees
/// every hop, so it adds credentials only while [`Exchange::left_origin`] is false. It calls its
/// inner transport and never the client, whose slots it could wait on for ever.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use std::sync::Arc;
/// use reqflow_core::{Body, Exchange, RequestBody, Transport, TransportError, async_trait, http};
///
/// struct Signed(Arc<dyn Transport>);
///
/// #[async_trait]
/// impl Transport for Signed {
///     async fn send(
///         &self,
///         mut request: http::Request<RequestBody>,
///         exchange: &Exchange,
///     ) -> Result<http::Response<Body>, TransportError> {
///         if !exchange.left_origin() {
///             request.headers_mut().insert("x-signature", http::HeaderValue::from_static("4f2a"));
///         }
///         self.0.send(request, exchange).await
///     }
/// }
///
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// client.layer(Signed).send("https://api.example/").await?;
/// assert_eq!(mock.sent()[0].headers["x-signature"], "4f2a");
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Sends `request`, and returns once the head of the reply is in.
    async fn send(
        &self,
        request: http::Request<RequestBody>,
        exchange: &Exchange,
    ) -> Result<http::Response<Body>, TransportError>;
}

impl<T: Transport + ?Sized> Transport for Arc<T> {
    // Not `async`, which would put the inner future's box in a second one.
    fn send<'t: 'f, 'e: 'f, 'f>(
        &'t self,
        request: http::Request<RequestBody>,
        exchange: &'e Exchange,
    ) -> BoxFuture<'f, Result<http::Response<Body>, TransportError>> {
        (**self).send(request, exchange)
    }
}

/// Why an exchange failed, and what that proves.
#[derive(Debug)]
pub struct TransportError {
    kind: ErrorKind,
    source: BoxError,
    transient: bool,
    /// It proves that the server did not act.
    unsent: bool,
    /// It is the connection's fault alone, so another try uses no retry.
    undelivered: bool,
}

impl TransportError {
    /// A failure with the usual meaning of its kind. `source` must show no secrets.
    ///
    /// `Dns`, `Connect`, `Connection` and `Timeout` are transient; the others are not.
    /// `Dns`, `Connect` and `InvalidRequest` prove that nothing was sent; for the others, the
    /// progress reported to the [`Exchange`] decides.
    pub fn new(kind: ErrorKind, source: impl Into<BoxError>) -> Self {
        use ErrorKind::{Connect, Connection, Dns, InvalidRequest, Timeout};
        Self {
            kind,
            source: source.into(),
            transient: matches!(kind, Dns | Connect | Connection | Timeout),
            unsent: matches!(kind, Dns | Connect | InvalidRequest),
            undelivered: false,
        }
    }

    /// A stale connection, a refused stream or a GOAWAY provably kept the request from being
    /// processed. The client sends it again at once, a bounded number of times, using no retry.
    pub fn undelivered(source: impl Into<BoxError>) -> Self {
        Self {
            unsent: true,
            undelivered: true,
            ..Self::new(ErrorKind::Connection, source)
        }
    }

    /// Trying again will not help, as when no such host exists.
    #[must_use]
    pub fn permanent(mut self) -> Self {
        self.transient = false;
        self
    }

    /// Provably, nothing of the request was written.
    #[must_use]
    pub fn unsent(mut self) -> Self {
        self.unsent = true;
        self
    }

    /// Whatever its kind, only the progress reported to the [`Exchange`] can show that nothing was
    /// sent: an HTTP client may have tried another connection before the one that failed. What was
    /// `undelivered` then goes again only if it is idempotent, or that progress allows.
    #[must_use]
    pub fn unproven(mut self) -> Self {
        self.unsent = false;
        self
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether trying again could help.
    pub fn is_transient(&self) -> bool {
        self.transient
    }

    /// Whether this failure, after the progress reported, leaves open that the server acted.
    pub fn may_have_run(&self, exchange: &Exchange) -> bool {
        !self.unsent && exchange.may_have_sent()
    }

    #[cfg(feature = "gzip")]
    pub(crate) fn transient(mut self) -> Self {
        self.transient = true;
        self
    }

    pub(crate) fn is_undelivered(&self) -> bool {
        self.undelivered
    }

    pub(crate) fn into_source(self) -> BoxError {
        self.source
    }
}

impl fmt::Display for TransportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl std::error::Error for TransportError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.source()
    }
}
