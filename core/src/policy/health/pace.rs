//! Finding the rate that a server accepts, when it does not say.
//!
//! At each refusal the server's allowance is used up, so what it accepted between two refusals is
//! what it allows in that time. The pace drops to that, then rises in rounds by ever larger steps:
//! it lingers near a limit that holds, and soon finds one that has moved.

use std::time::{Duration, Instant};

/// Requests a second. Patience, not a slower pace, deals with a host that refuses even this.
const SLOWEST: f64 = 0.1;
/// A pace that is first guessed from no accepted request at all starts here.
const BLIND_GUESS: f64 = 10.0;
const SMALLEST_STEP: f64 = 0.005;
const LARGEST_STEP: f64 = 0.6;
const STEP_GROWTH: f64 = 1.5;
const SHORTEST_ROUND: Duration = Duration::from_millis(50);
/// A timer this late is made up for. More would be a burst, which is what drew the refusals.
const CATCH_UP: Duration = Duration::from_millis(3);

/// The sends since some moment, and how many of them were refused.
///
/// What is not refused counts as accepted at once, since refusals are quick and replies may not be.
pub(super) struct Tally {
    pub(super) since: Instant,
    pub(super) sent: u64,
    pub(super) refused: u64,
}

impl Tally {
    pub(super) fn new(since: Instant) -> Self {
        Self {
            since,
            sent: 0,
            refused: 0,
        }
    }

    fn accepted(&self) -> u64 {
        self.sent.saturating_sub(self.refused)
    }

    fn accepted_rate(&self, now: Instant) -> f64 {
        self.accepted() as f64 / (now - self.since).as_secs_f64().max(1e-6)
    }
}

pub(super) struct Pace {
    /// Requests a second.
    rate: f64,
    due: Instant,
    round: Tally,
    /// The least that a round lasts: the dearer a refusal, the rarer the probes.
    round_length: Duration,
    /// The share by which the next round without a refusal raises the rate.
    step: f64,
    /// The step that this climb started with, and the rate at which the last one was refused.
    first_step: f64,
    refused_at: f64,
}

impl Pace {
    /// The first tally is only a hint, so the pace rises from it as fast as it can.
    pub(super) fn first(tally: &Tally, now: Instant) -> Self {
        let rate = if tally.accepted() == 0 {
            BLIND_GUESS
        } else {
            tally.accepted_rate(now)
        };
        Self {
            rate: rate.max(SLOWEST),
            due: now,
            round: Tally::new(now),
            round_length: SHORTEST_ROUND,
            step: LARGEST_STEP,
            first_step: SMALLEST_STEP,
            refused_at: 0.0,
        }
    }

    /// The pace after this one was refused, at a cost of `penalty`.
    pub(super) fn cut(&self, tally: &Tally, penalty: Duration, now: Instant) -> Self {
        // The tally reads low if it spans a slow climb or a long pause, so it is trusted only so far.
        let mostly_accepted = tally.accepted() > tally.refused;
        let floor = if mostly_accepted { 0.75 } else { 0.5 };
        let rate = tally
            .accepted_rate(now)
            .clamp(self.rate * floor, self.rate * 0.97);
        // Refusals that follow the pace down are not caused by it. Climbing faster stops a
        // server that refuses a fixed share of everything from bringing the work to a halt.
        let chased = mostly_accepted && self.rate < self.refused_at * 0.95;
        let first_step = self.first_step * if chased { 3.0 } else { 0.4 };
        let first_step = first_step.clamp(SMALLEST_STEP, LARGEST_STEP);
        Self {
            rate: rate.max(SLOWEST),
            due: now,
            round: Tally::new(now),
            round_length: penalty.max(SHORTEST_ROUND),
            step: first_step,
            first_step,
            refused_at: self.rate,
        }
    }

    pub(super) fn due(&self) -> Instant {
        self.due
    }

    pub(super) fn interval(&self) -> Duration {
        Duration::from_secs_f64(1.0 / self.rate)
    }

    /// Long enough for the climb to have met any limit that is still there.
    pub(super) fn time_to_probe(&self) -> Duration {
        self.round_time().saturating_mul(20)
    }

    pub(super) fn send(&mut self, now: Instant) {
        self.due = if now <= self.due + CATCH_UP {
            self.due
        } else {
            now
        } + self.interval();
        self.round.sent += 1;
    }

    pub(super) fn accept(&mut self, sent: Instant, now: Instant) {
        if sent < self.round.since || now - self.round.since < self.round_time() {
            return;
        }
        // A pace far above what is being sent would be untested, and no guide at the next cut.
        let tested = self.rate.max(2.0 * self.round.accepted_rate(now));
        self.rate = tested.min(self.rate * (1.0 + self.step));
        self.step = LARGEST_STEP.min(self.step * STEP_GROWTH);
        self.round = Tally::new(now);
    }

    fn round_time(&self) -> Duration {
        self.round_length.max(2 * self.interval())
    }
}
