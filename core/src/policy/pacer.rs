//! One rate: even spacing, and a strict count of every window.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::values::Rate;

/// Sends are spaced this much wider than the rate demands, so that a late one can be made up.
const SPACING: f64 = 1.01;
/// A send counts for this much longer than the period, which leaves room for network jitter.
const WINDOW: f64 = 1.005;
/// Sends this share of a period apart are counted together, which bounds the ledger's size.
const GRAIN: f64 = 0.001;
/// Lateness up to this is a timer's, and is made up. More is an idle spell, which saves nothing.
const CATCH_UP: Duration = Duration::from_millis(10);

/// Spaces sends so that no window of one period holds more than the quota.
///
/// Spacing alone would do for equal, punctual sends. The ledger is what keeps the promise through
/// bursts, uneven costs, late timers and a change of quota.
pub(crate) struct Pacer {
    rate: Rate,
    /// When the next send is due by even spacing.
    due: Instant,
    /// The recent sends, oldest first.
    ledger: VecDeque<Entry>,
    /// The sum of the ledger.
    spent: u64,
}

struct Entry {
    expires: Instant,
    charge: u64,
}

impl Pacer {
    pub(crate) fn new(rate: Rate, now: Instant) -> Self {
        Self {
            rate,
            due: now,
            ledger: VecDeque::new(),
            spent: 0,
        }
    }

    pub(crate) fn rate(&self) -> &Rate {
        &self.rate
    }

    /// The earliest moment at which `cost` may be spent, which must fit in the quota.
    pub(crate) fn ready_at(&self, cost: u32) -> Instant {
        let saved = self.spacing(self.rate.burst.clamp(1, self.rate.quota) - 1);
        let mut ready = self.due.checked_sub(saved).unwrap_or(self.due);
        let mut excess = (self.spent + self.rate.charge(cost)).saturating_sub(self.rate.quota);
        for entry in &self.ledger {
            if excess == 0 {
                break;
            }
            excess = excess.saturating_sub(entry.charge);
            ready = ready.max(entry.expires);
        }
        ready
    }

    pub(crate) fn spend(&mut self, cost: u32, now: Instant) {
        let charge = self.rate.charge(cost);
        let on_schedule = !self.ledger.is_empty() && now <= self.due + CATCH_UP;
        self.due = if on_schedule { self.due } else { now } + self.spacing(charge);

        while let Some(expired) = self.ledger.pop_front_if(|entry| entry.expires <= now) {
            self.spent -= expired.charge;
        }
        self.spent += charge;
        let expires = now + self.rate.period.mul_f64(WINDOW);
        match self.ledger.back_mut() {
            Some(latest) if latest.expires >= expires => latest.charge += charge,
            _ => {
                let expires = expires + self.rate.period.mul_f64(GRAIN);
                self.ledger.push_back(Entry { expires, charge });
            }
        }
    }

    /// Whether this pacer's ledger means the same under `rate`.
    pub(crate) fn counts_like(&self, rate: &Rate) -> bool {
        (self.rate.period, self.rate.weighted) == (rate.period, rate.weighted)
    }

    /// Changes the quota or the burst. What was sent lately counts against the new quota.
    pub(crate) fn change(&mut self, rate: Rate, now: Instant) {
        let owed = self.due.saturating_duration_since(now);
        let owed = owed.as_secs_f64() * self.rate.quota as f64 / rate.quota as f64;
        self.due = now + Duration::from_secs_f64(owed.min(rate.period.as_secs_f64() * SPACING));
        self.rate = rate;
    }

    /// Whether a new pacer would behave the same.
    pub(crate) fn is_rested(&self, now: Instant) -> bool {
        self.due <= now
            && self
                .ledger
                .back()
                .is_none_or(|latest| latest.expires <= now)
    }

    fn spacing(&self, charge: u64) -> Duration {
        self.rate
            .period
            .mul_f64(SPACING * charge as f64 / self.rate.quota as f64)
    }
}
