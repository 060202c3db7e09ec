//! One stated quota: what is left of it, and when a request may go.

use std::time::{Duration, Instant};

use super::{Amount, JITTER, SECOND, Spending, Spent};
use crate::policy::reading::{Quota, Reset};
use crate::policy::trouble::courtesy::Courtesy;
use crate::policy::{Report, Sign};
use crate::values::later;

/// This share of a bucket is left in it, for requests that overtake each other on the way.
const RESERVE: f64 = 0.03;
/// This share of a window that others draw on is left unused, or they would never find room in it.
const SPARED: f64 = 0.08;

/// What is known of one quota.
pub(super) struct Meter {
    pub(super) id: usize,
    pub(super) counts_cost: bool,
    refills: bool,
    limit: Option<f64>,
    /// How long the whole limit takes to come back, and how much use that was inferred from.
    period: Duration,
    evidence: f64,
    /// The statement that holds: what was left, until when, and when its request left.
    pub(super) remaining: f64,
    pub(super) reset: Instant,
    pub(super) sent: Instant,
    /// The number of the send that it answered.
    pub(super) number: i64,
    /// What comes back at the quota's own rate: what there is to spend, as of that moment.
    pub(super) balance: (f64, Instant),
    window: Window,
    courtesy: Courtesy,
}

/// What a window has turned out to be, which decides how its remainder is spent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Window {
    /// Nothing speaks against a burst.
    Fixed,
    /// Its reset does not bring the whole limit back, so a burst would be followed by stalls, or
    /// would shut out those who took the rest.
    Sliding,
    /// Others draw on it too, so a burst would take their share, or be too late for its own.
    Shared,
}

impl Meter {
    pub(super) fn new(quota: &Quota, now: Instant) -> Self {
        Self {
            id: quota.id,
            counts_cost: quota.counts_cost,
            refills: quota.refills,
            limit: None,
            period: Duration::ZERO,
            evidence: 0.0,
            remaining: 0.0,
            reset: now,
            sent: now,
            number: 0,
            balance: (0.0, now),
            window: Window::Fixed,
            courtesy: Courtesy::new(),
        }
    }

    pub(super) fn of(&self, amount: Amount) -> f64 {
        let Amount { requests, cost } = amount;
        (if self.counts_cost { cost } else { requests }) as f64
    }

    /// No more than the limit, since only the server can say that a request is too dear.
    pub(super) fn charge(&self, cost: u32) -> f64 {
        let charge = if self.counts_cost { cost } else { 1 };
        f64::from(charge).min(self.limit.unwrap_or(f64::MAX))
    }

    /// What comes back each second.
    fn rate(&self) -> Option<f64> {
        let limit = self.limit.filter(|_| !self.period.is_zero())?;
        let reserved = SPARED * f64::from(self.window == Window::Shared && !self.refills);
        Some((1.0 - reserved) * limit / self.period.saturating_add(JITTER).as_secs_f64())
    }

    pub(super) fn is_bucket(&self) -> bool {
        self.refills && self.rate().is_some()
    }

    /// A window's remainder may go at once. Past its reset, and until the next statement, sends are
    /// spaced at the quota's rate, which every kind of window takes.
    pub(super) fn ready_at(&self, charge: f64, in_flight: f64, now: Instant) -> Instant {
        let pause = self
            .courtesy
            .pause(self.limit.unwrap_or_default(), self.period);
        let resumes = later(self.reset, pause);
        let needed = match self.limit {
            Some(limit) if self.is_bucket() => limit.min(charge + RESERVE * limit),
            _ if now >= resumes => 0.0,
            _ if in_flight + charge > self.remaining => return resumes,
            _ if self.window == Window::Sliding => 0.0,
            _ if self.window == Window::Shared => {
                let (_, last_sent) = self.balance;
                let left = self.reset.saturating_duration_since(last_sent);
                return last_sent + left.mul_f64(charge / (self.remaining + 1.0));
            }
            _ => return now,
        };
        let (balance, as_of) = self.balance;
        let wait = self.rate().map_or(0.0, |rate| (needed - balance) / rate);
        match Duration::try_from_secs_f64(wait.max(0.0)) {
            Ok(Duration::ZERO) => now,
            wait => later(as_of, wait.unwrap_or(Duration::MAX)),
        }
    }

    pub(super) fn spend(&mut self, charge: f64, in_flight: f64, now: Instant) {
        self.courtesy.fade();
        let (balance, as_of) = self.balance;
        let rate = self.rate().unwrap_or_default();
        let balance = balance + rate * (now - as_of).as_secs_f64();
        self.balance = match self.limit {
            Some(limit) if self.is_bucket() => (balance.min(limit) - charge, now),
            _ if now < self.reset && self.window != Window::Sliding => (0.0, now),
            // Room is left for what is in flight, since a remainder of none stops all until the reset.
            Some(limit) if now < self.reset => {
                let room = (in_flight + charge).min(limit / 2.0);
                (
                    balance.min(rate * JITTER.as_secs_f64()) - charge * limit / (limit - room),
                    now,
                )
            }
            // Enough is saved to make up for a late timer.
            _ => (balance.min(rate * JITTER.as_secs_f64()) - charge, now),
        };
    }

    /// `until_reset` is counted from the send.
    pub(super) fn learn_period(&mut self, quota: &Quota, until_reset: Duration) {
        let limit = quota.limit.filter(|&limit| limit > 0.0);
        if std::mem::replace(&mut self.limit, limit) != limit && self.refills {
            self.evidence = 0.0;
        }
        let Some(limit) = limit.filter(|_| self.refills) else {
            self.period = quota.window.unwrap_or(self.period.max(until_reset));
            return;
        };
        // The more of a bucket is used, the less the rounding of its figures matters.
        let used = limit - quota.remaining;
        let rounding = match quota.reset {
            Reset::After(_) => Duration::ZERO,
            Reset::At(_) => SECOND,
        };
        let period = until_reset.saturating_sub(rounding).as_secs_f64() * limit / used;
        let Ok(period) = Duration::try_from_secs_f64(period) else {
            return;
        };
        if used > 1.5 * self.evidence {
            (self.period, self.evidence) = (period, used);
        } else if used >= self.evidence {
            self.period = self.period.max(period);
        }
    }

    /// Looks for signs that others share the window, or that it slides.
    pub(super) fn learn_window(
        &mut self,
        quota: &Quota,
        report: &Report,
        spent: Spent,
        own: Spending,
        now: Instant,
    ) {
        let has_reset = self.sent < self.reset && self.reset <= report.sent;
        let is_refused = report.sign == Sign::Refusing;
        let is_surprise = is_refused && !spent.was_blind;
        if is_surprise {
            self.courtesy.raise(now - report.sent);
        }
        let is_spent_by_others = quota.remaining < 1.0 && Some(self.of(own.total)) < self.limit;
        // The first statement after a reset should lack only this request and those in flight.
        let since_reset = self.charge(spent.cost) + self.of(own.in_flight);
        let is_short = has_reset && Some(quota.remaining + since_reset) < self.limit;
        let is_low = has_reset && self.limit > Some(2.0 * (quota.remaining + 1.0));
        // A request that is refused just after a reset may only have come a moment too soon.
        if is_spent_by_others || (is_surprise && !has_reset) {
            self.window = Window::Shared;
        } else if self.window == Window::Fixed && (is_short || is_low) && !is_refused {
            self.window = Window::Sliding;
        }
    }

    /// Takes in a statement. `since` has been spent after the send of that `number`.
    pub(super) fn believe(
        &mut self,
        quota: &Quota,
        reset: Instant,
        sent: Instant,
        number: i64,
        since: f64,
        now: Instant,
    ) {
        if let Some(rate) = self.rate().filter(|_| self.refills) {
            if number > self.number {
                let balance = quota.remaining + rate * (now - sent).as_secs_f64() - since;
                (self.balance, self.number) = ((balance, now), number);
                (self.remaining, self.reset) = (quota.remaining, reset);
            }
            return;
        }
        // Requests overtake each other, so of two that left together the lower is the later.
        let margin = JITTER + ((now - sent) / 4).min(10 * JITTER);
        let is_lower = quota.remaining < self.remaining;
        if sent + margin < self.sent || (sent < self.sent + margin && !is_lower && self.reset > now)
        {
            return;
        }
        // Resets are rounded up, so of those of one window the earliest is the truest.
        let is_same_window = is_lower && self.reset > now;
        self.reset = if is_same_window {
            self.reset.min(reset)
        } else {
            reset
        };
        (self.remaining, self.sent) = (quota.remaining, sent);
    }
}
