//! Why a request failed.

use std::any::Any;
use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Response;

/// Any error that can cross threads.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// Why a request failed.
///
/// Its message holds no header values, URL passwords or query values. If it was
/// [postponed](Self::is_postponed), it quotes the server. `{}` shows the message
/// alone and `{:#}` adds the chain of causes.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use reqflow_core::{ErrorKind, Request};
///
/// // The server reads the request, and hangs up.
/// let mock = Mock::new().on("https://", [Reply::error(ErrorKind::Connection)]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// let error = client.send(Request::post("https://pay.example/charges")).await.unwrap_err();
///
/// assert_eq!(error.kind(), ErrorKind::Connection);
/// // It may have been charged, so it was not sent again.
/// assert!(error.may_have_run());
/// assert_eq!(mock.sent().len(), 1);
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<dyn StdError + Send + Sync>>,
    response: Option<Response>,
    retry_after: Option<Duration>,
    may_have_run: bool,
    is_postponed: bool,
}

/// The kinds of failure. Each displays as its name in `snake_case`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request, or a setting, cannot be used as given.
    InvalidRequest,
    /// The host's name did not resolve.
    Dns,
    /// No connection could be opened.
    Connect,
    /// The TLS handshake failed, or the certificate is not trusted.
    Tls,
    /// The attempt's timeout or the request's deadline passed.
    Timeout,
    /// The connection broke before the reply was whole.
    Connection,
    /// The reply is not valid HTTP.
    Protocol,
    /// A redirect, or the way to a next page, could not be followed.
    Redirect,
    /// The body is larger than the cap.
    BodyTooLarge,
    /// The body could not be decompressed, decoded or parsed.
    Decode,
    /// The server replied, and the reply is not a success.
    Status,
    /// The server kept pushing back for longer than the client's patience.
    Throttled,
    /// The host or the network is down, so the request was given up unsent.
    HostDown,
    /// The server no longer takes the request's credentials, or their quota is spent.
    Denied,
    /// A bulk endpoint failed this item, or left it out of its reply.
    Item,
    /// The batch was stopped or dropped, or the runtime shut down.
    Cancelled,
    /// The body could not be written to the request's sink.
    Sink,
    /// A callback or a transport panicked.
    Panic,
    /// The request's streamed body could not be read.
    Upload,
    /// Too many requests were waiting, or this one waited too long, so it was never sent.
    Overloaded,
}

impl Error {
    /// An error of a request that did not run.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner {
            kind,
            message: message.into(),
            source: None,
            response: None,
            retry_after: None,
            may_have_run: false,
            is_postponed: false,
        }))
    }

    /// Adds the underlying cause.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// False only if no attempt can have made the server act, so sending it again is safe.
    pub fn may_have_run(&self) -> bool {
        self.0.may_have_run
    }

    /// Whether nothing is known to be wrong with the request, and it is safe to send again later.
    /// It was given up because its host, its key or the network stayed in trouble past patience.
    pub fn is_postponed(&self) -> bool {
        self.0.is_postponed
    }

    /// The reply, if the failure came with one.
    pub fn response(&self) -> Option<&Response> {
        self.0.response.as_ref()
    }

    /// The reply's status, if the failure came with a [reply](Self::response).
    pub fn status(&self) -> Option<http::StatusCode> {
        self.response().map(Response::status)
    }

    /// Takes the reply out, if the failure came with one.
    pub fn into_response(self) -> Option<Response> {
        self.0.response
    }

    /// How long the server asked to be left alone, if it did.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    pub(crate) fn response_mut(&mut self) -> Option<&mut Response> {
        self.0.response.as_mut()
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidRequest, message)
    }

    pub(crate) fn unreadable_body(cause: BoxError) -> Self {
        let message = format!("cannot read the request's body: {cause}");
        Self::new(ErrorKind::Upload, message).with_source(cause)
    }

    pub(crate) fn stopped() -> Self {
        Self::new(ErrorKind::Cancelled, "cancelled before it finished")
    }

    pub(crate) fn shut_down() -> Self {
        let message = "the runtime that this client was built on has shut down; build a client \
                       in each runtime, or share a reqflow::blocking::Client, which has a runtime \
                       of its own and dereferences to an async client";
        Self::new(ErrorKind::Cancelled, message)
    }

    pub(crate) fn panicked(what: &str, payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or(payload.downcast_ref::<String>().map(String::as_str));
        Self::new(
            ErrorKind::Panic,
            format!("{what} panicked: {}", text.unwrap_or("no message")),
        )
    }

    pub(crate) fn with_response(mut self, response: Response) -> Self {
        self.0.response = Some(response);
        self
    }

    pub(crate) fn with_retry_after(mut self, wait: Option<Duration>) -> Self {
        self.0.retry_after = wait;
        self
    }

    pub(crate) fn with_message(mut self, message: String) -> Self {
        self.0.message = message;
        self
    }

    pub(crate) fn postponed(mut self) -> Self {
        self.0.is_postponed = true;
        self
    }

    /// Stays postponed only if `is_safe` to send again.
    pub(crate) fn postponed_if(mut self, is_safe: bool) -> Self {
        self.0.is_postponed &= is_safe;
        self
    }

    /// Takes over the reply of the request's `own` latest failure.
    pub(crate) fn with_reply_of(mut self, own: Self) -> Self {
        self.0.response = own.0.response;
        self
    }

    /// Sets `may_have_run` if `ran`. Nothing clears it.
    pub(crate) fn ran_if(mut self, ran: bool) -> Self {
        self.0.may_have_run |= ran;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !f.alternate() {
            return f.write_str(&self.0.message);
        }
        let mut text = self.0.message.clone();
        for cause in std::iter::successors(self.source(), |&cause| cause.source()) {
            // A message often quotes its cause already.
            let cause = cause.to_string();
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        f.write_str(&text)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.kind())
            .field("message", &format!("{self:#}"))
            .field("may_have_run", &self.may_have_run())
            .finish_non_exhaustive()
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl ErrorKind {
    /// The name used in logs and in the command's records.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidRequest => "invalid_request",
            Self::Dns => "dns",
            Self::Connect => "connect",
            Self::Tls => "tls",
            Self::Timeout => "timeout",
            Self::Connection => "connection",
            Self::Protocol => "protocol",
            Self::Redirect => "redirect",
            Self::BodyTooLarge => "body_too_large",
            Self::Decode => "decode",
            Self::Status => "status",
            Self::Throttled => "throttled",
            Self::HostDown => "host_down",
            Self::Denied => "denied",
            Self::Item => "item",
            Self::Cancelled => "cancelled",
            Self::Sink => "sink",
            Self::Panic => "panic",
            Self::Upload => "upload",
            Self::Overloaded => "overloaded",
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
