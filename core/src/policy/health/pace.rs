//! Finding the rate that a server accepts, when it does not say.
//!
//! At each refusal the server's allowance is used up, so what it accepted between two refusals is
//! what it allows in that time. The pace drops just below that, then rises in rounds by ever larger
//! steps: it lingers near a limit that holds, and soon finds one that has moved.

use std::time::{Duration, Instant};

/// Requests a second. Patience, not a slower pace, deals with a host that refuses even this.
const SLOWEST: f64 = 0.1;
/// The first guess, in requests a second, if nothing was accepted to guess from.
const BLIND_GUESS: f64 = 10.0;
/// How far below the accepted rate a climb starts.
const MARGIN: f64 = 0.96;
const FIRST_STEP: f64 = 0.004;
const STEP_GROWTH: f64 = 1.4;
const LARGEST_STEP: f64 = 0.5;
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
    /// When a send last had to wait for its turn.
    last_needed: Instant,
    round: Tally,
    /// The least that a round lasts: the dearer a refusal, the rarer the probes.
    round_length: Duration,
    /// The share by which the next round without a refusal raises the rate.
    step: f64,
    noise: Noise,
}

/// Refusals that no slower pace would avoid, from a server that sheds a share of everything.
/// Cutting for each of them would bring the work to a halt.
#[derive(Default)]
struct Noise {
    /// The rate that the server was last seen to accept.
    proven: f64,
    /// How many of the latest cuts came at a pace that the server had just accepted.
    evidence: u32,
    /// Refusals that can still be overlooked. Each send adds to it.
    credit: f64,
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
            last_needed: now,
            round: Tally::new(now),
            round_length: SHORTEST_ROUND,
            step: LARGEST_STEP,
            noise: Noise::default(),
        }
    }

    /// Slows down after a refusal that cost `penalty`.
    pub(super) fn cut(&mut self, tally: &Tally, penalty: Duration, now: Instant) {
        let accepted = tally.accepted_rate(now).min(self.rate);
        self.noise.weigh(tally, self.rate, accepted);
        // The tally reads low if it spans a climb or a pause, so it is trusted only so far.
        let (floor, step) = match self.step {
            // Far too fast. Halving may overshoot, so the way back is quicker.
            _ if tally.accepted() <= tally.refused => (0.5, 8.0 * FIRST_STEP),
            // A careful climb found the limit, so it is near.
            step if step > 2.0 * FIRST_STEP && step < LARGEST_STEP / 4.0 => (0.9, FIRST_STEP),
            _ => (0.75, FIRST_STEP),
        };
        self.rate = (accepted * MARGIN).max(self.rate * floor).max(SLOWEST);
        self.round = Tally::new(now);
        self.round_length = penalty.max(SHORTEST_ROUND);
        self.step = step;
        self.last_needed = now;
    }

    /// Whether a refusal is within the noise, and so no reason to slow down.
    pub(super) fn overlooks_refusal(&mut self) -> bool {
        let overlooks = self.noise.credit >= 1.0;
        self.noise.credit -= f64::from(overlooks);
        overlooks
    }

    pub(super) fn due(&self) -> Instant {
        self.due
    }

    pub(super) fn interval(&self) -> Duration {
        Duration::from_secs_f64(1.0 / self.rate)
    }

    pub(super) fn last_needed(&self) -> Instant {
        self.last_needed
    }

    pub(super) fn send(&mut self, now: Instant) {
        if now <= self.due + CATCH_UP {
            self.last_needed = now;
        } else {
            self.due = now;
        }
        self.due += self.interval();
        self.round.sent += 1;
        self.noise.credit = (self.noise.credit + self.noise.share()).min(10.0);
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
        self.round_length.max(3 * self.interval())
    }
}

impl Noise {
    fn weigh(&mut self, tally: &Tally, pace: f64, accepted_rate: f64) {
        let telling = tally.sent >= 10;
        if pace < self.proven && tally.accepted() > 0 {
            self.evidence = (self.evidence + 1).min(8);
        } else if telling {
            self.evidence = self.evidence.saturating_sub(1);
        }
        if telling || (self.proven == 0.0 && tally.accepted() > 0) {
            self.proven = accepted_rate;
        }
    }

    /// The share of sends whose refusal is overlooked.
    fn share(&self) -> f64 {
        f64::from(self.evidence.saturating_sub(3)) * 0.1
    }
}
