//! Whether a request that failed or was refused goes again, and after how long.

use std::time::Duration;

use crate::values::{Error, Retry};

/// How often a request goes back to the scheduler for free, because it was never delivered.
const MAX_RESENDS: u32 = 32;
/// No refusal is shorter, so that patience runs out even if the policy has no backoff.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

/// What one request has used up of its retries and its patience.
///
/// `jitter` is a random number from 0 to 1.
#[derive(Default)]
pub(crate) struct Setbacks {
    /// Failures and refusals alike, whoever was to blame.
    total: u32,
    /// Those that used a retry.
    failures: u32,
    /// The refusals that were of this request alone, and the waits that they cost it.
    refusals: u32,
    refused_for: Duration,
    resends: u32,
    /// How often it was refused just after another had been let in.
    pub(crate) passed_over: u32,
}

impl Setbacks {
    /// Notes a setback of any kind, and gives their number.
    pub(crate) fn count(&mut self) -> u32 {
        self.total = self.total.saturating_add(1);
        self.total
    }

    pub(crate) fn has_used_retry(&self) -> bool {
        self.failures > 0
    }

    /// Uses a retry. Returns the wait before it, or `None` to give up.
    pub(crate) fn fail(&mut self, retry: &Retry, jitter: f64) -> Option<Duration> {
        self.failures = self.failures.saturating_add(1);
        (self.failures <= retry.retries).then(|| retry.wait_before(self.failures, jitter))
    }

    /// The same for an item of a bulk request, whose failures are all its own.
    pub(crate) fn fail_item(
        &mut self,
        retry: &Retry,
        error: &Error,
        jitter: f64,
    ) -> Option<Duration> {
        match &retry.rule {
            Some(rule) => rule(self.count(), error),
            None => self.fail(retry, jitter),
        }
    }

    /// The wait after a setback that was not the request's doing. It lets others probe.
    pub(crate) fn excuse(retry: &Retry, jitter: f64) -> Duration {
        retry.wait_before(1, jitter).max(SHORTEST_WAIT)
    }

    /// Gives the retries back: what they were used on turned out to be an outage.
    pub(crate) fn forgive(&mut self) {
        self.failures = 0;
    }

    /// Uses patience instead of a retry. Returns the wait, or `None` to give up.
    pub(crate) fn refuse(
        &mut self,
        retry: &Retry,
        asked: Duration,
        patience: Duration,
        jitter: f64,
    ) -> Option<Duration> {
        self.refusals = self.refusals.saturating_add(1);
        let left = patience.saturating_sub(self.refused_for);
        if left.is_zero() || asked > left {
            return None;
        }
        let own = retry.wait_before(self.refusals, jitter).max(SHORTEST_WAIT);
        let wait = own.clamp(asked, left);
        self.refused_for += wait;
        Some(wait)
    }

    /// Whether a request that was never delivered may go again for free.
    pub(crate) fn resend(&mut self) -> bool {
        self.resends = self.resends.saturating_add(1);
        self.resends <= MAX_RESENDS
    }
}
