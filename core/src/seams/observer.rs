//! The seam to whatever watches the work: counters, traces, logs.

use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};

use crate::values::{Error, Host, Outcome, Request};

/// Hears of every attempt and every outcome, including those that were cut off.
///
/// It is called on the runtime's threads, before the outcome reaches the caller, so it must be
/// quick and must not block. If it panics, the request goes on.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use std::sync::{Arc, Mutex};
/// use reqflow_core::{Attempt, Observer};
///
/// #[derive(Default)]
/// struct Statuses(Mutex<Vec<u16>>);
///
/// impl Observer for Statuses {
///     fn attempt(&self, attempt: &Attempt<'_>) {
///         self.0.lock().unwrap().extend(attempt.status.map(u16::from));
///     }
/// }
///
/// # let mock = Mock::new().on("https://", [Reply::status(500), Reply::ok("")]);
/// # let builder = sim.builder(&mock);
/// # sim.run(async {
/// let statuses = Arc::new(Statuses::default());
/// let client = builder.observe(statuses.clone()).build()?;
///
/// client.send("https://flaky.example/").await?;
/// assert_eq!(*statuses.0.lock().unwrap(), [500, 200]);
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
pub trait Observer: Send + Sync + 'static {
    /// An attempt, or one hop of a redirect, has ended.
    fn attempt(&self, _attempt: &Attempt<'_>) {}

    /// A request has its outcome, which no parser has seen yet.
    fn outcome(&self, _outcome: &Outcome) {}

    /// The client or batch that it watches was dropped, and the process may be about to exit.
    ///
    /// Only this method may block, to save what was heard. Attempts that the drop cut off are
    /// heard of afterwards.
    fn close(&self) {}
}

impl<T: Observer + ?Sized> Observer for Arc<T> {
    fn attempt(&self, attempt: &Attempt<'_>) {
        (**self).attempt(attempt);
    }

    fn outcome(&self, outcome: &Outcome) {
        (**self).outcome(outcome);
    }

    fn close(&self) {
        (**self).close();
    }
}

/// One exchange with a server, seen once it has ended.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Attempt<'a> {
    /// The request as the caller gave it.
    pub request: &'a Request,
    /// The method of this hop.
    pub method: &'a Method,
    /// The URL of this hop. Pass it through [`redact`](crate::redact) before showing it.
    pub url: &'a str,
    /// The host of this hop.
    pub host: Host<'a>,
    /// Which try this is, from 1. A redirect's next hop keeps the number.
    pub number: u32,
    /// The reply's status, if its head arrived.
    pub status: Option<StatusCode>,
    /// What went wrong, unless the reply was accepted or is a redirect to follow.
    pub error: Option<&'a Error>,
    /// Whether the server may have acted on this attempt.
    pub may_have_run: bool,
    /// Whether a classifier or the server said that it is safe to repeat, even if it ran.
    pub is_vouched_for: bool,
    /// The time from admission to the end.
    pub duration: Duration,
    /// The part of `duration` spent opening a connection, if it opened one.
    pub connect: Option<Duration>,
    /// The size of the request's body, or as much of an upload as was read.
    pub bytes_sent: u64,
    /// How much of the reply's body was read, after decompression.
    pub bytes_received: u64,
}

impl std::fmt::Debug for Attempt<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Attempt")
            .field("request", self.request)
            .field("number", &self.number)
            .field("status", &self.status)
            .field("error", &self.error)
            .field("duration", &self.duration)
            .finish_non_exhaustive()
    }
}
