//! How often, and how soon, a failed request is tried again.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Error;

type Rule = dyn Fn(u32, &Error) -> Option<Duration> + Send + Sync;

/// How often, and how soon, a failed request is tried again.
///
/// Whatever the policy says, a request that is not idempotent and may have run is not repeated,
/// unless a classifier answered [`Verdict::Retry`](super::Verdict::Retry).
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use std::time::Duration;
/// use reqflow_core::{ErrorKind, Request, Retry};
///
/// let patient = Retry::times(8).backoff(Duration::from_secs(1), Duration::from_secs(120));
/// let timeouts_only = Retry::custom(|failures, error| {
///     (failures < 3 && error.kind() == ErrorKind::Timeout).then_some(Duration::from_secs(5))
/// });
///
/// let mock = Mock::new().on("https://", [Reply::status(500), Reply::status(500), Reply::ok("")]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// let request = Request::get("https://example.com/");
/// assert!(client.send(request.clone().retry(timeouts_only)).await.is_err());
/// assert!(client.send(request.retry(patient)).await.is_ok());
/// assert_eq!(mock.sent().len(), 3);
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone)]
#[must_use]
pub struct Retry {
    pub(crate) retries: u32,
    pub(crate) first_wait: Duration,
    pub(crate) longest_wait: Duration,
    pub(crate) rule: Option<Arc<Rule>>,
}

impl Retry {
    /// Retries a transient failure this many times. With 0, pushback is final too.
    pub fn times(retries: u32) -> Self {
        Self {
            retries,
            first_wait: Duration::from_millis(250),
            longest_wait: Duration::from_secs(30),
            rule: None,
        }
    }

    /// Waits `first`, then twice as long each time, up to `longest`; jitter takes up to half
    /// off each wait. The defaults are 250 ms and 30 s.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.first_wait = first;
        self.longest_wait = longest;
        self
    }

    /// The [backoff](Self::backoff) before retry number `retry`, from 1, for a caller that sends a
    /// request again itself. `jitter` is a random number from 0 to 1.
    ///
    /// # Panics
    ///
    /// If `jitter` is NaN.
    ///
    /// # Examples
    ///
    /// ```
    /// # use std::time::Duration;
    /// let retry = reqflow_core::Retry::default();
    /// assert_eq!(retry.wait_before(3, 0.0), Duration::from_secs(1));
    /// assert_eq!(retry.wait_before(99, 1.0), Duration::from_secs(15));
    /// ```
    pub fn wait_before(&self, retry: u32, jitter: f64) -> Duration {
        let factor = 2_u32.saturating_pow(retry.saturating_sub(1));
        let full = self.first_wait.saturating_mul(factor);
        let full = full.min(self.longest_wait);
        full - full.mul_f64(jitter.clamp(0.0, 1.0) / 2.0)
    }

    /// Replaces the policy. `rule` gets the number of failures so far, from 1, and the latest
    /// one: transient or not, refusals and outages included. It returns how long to wait, or `None`
    /// to give up. A wait that the server states is never cut short.
    pub fn custom(rule: impl Fn(u32, &Error) -> Option<Duration> + Send + Sync + 'static) -> Self {
        Self {
            rule: Some(Arc::new(rule)),
            ..Self::default()
        }
    }
}

/// Three retries, so four attempts.
impl Default for Retry {
    fn default() -> Self {
        Self::times(3)
    }
}

impl fmt::Debug for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rule {
            Some(_) => f.write_str("Retry::custom(..)"),
            None => write!(
                f,
                "Retry::times({}).backoff({:?}, {:?})",
                self.retries, self.first_wait, self.longest_wait
            ),
        }
    }
}
