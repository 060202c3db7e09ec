//! A concurrency that follows latency, for servers that queue instead of refusing.
//!
//! Past a server's capacity, latency grows in step with the number in flight. So the ratio of the
//! latency that is wanted to the latency that is seen says how many there should be.

use std::time::{Duration, Instant};

/// The latency that is wanted, as a multiple of the server's unloaded one. A short queue keeps
/// every worker of the server busy.
const TOLERANCE: f64 = 1.5;
/// A round is one reply for each slot, and at least this many, to average their spread out.
const SAMPLE: u32 = 16;

pub(super) struct Gradient {
    slots: f64,
    target: Target,
    round: Round,
    /// The slots and mean latency of the round before.
    before: Option<(f64, f64)>,
}

/// In seconds.
enum Target {
    /// [`TOLERANCE`] times the latency without a queue, once that is known.
    Unloaded(Option<f64>),
    /// Well within the timeout.
    Fixed(f64),
}

/// The replies to what was sent since the slots last changed.
struct Round {
    began: Instant,
    replies: u32,
    total: f64,
    /// The most that were in flight.
    peak: usize,
}

impl Gradient {
    /// Starts with one slot, since only that is sure to show the unloaded latency.
    pub(super) fn new(now: Instant) -> Self {
        Self {
            slots: 1.0,
            target: Target::Unloaded(None),
            round: Round::new(now),
            before: None,
        }
    }

    /// For a server whose queue has just outgrown `timeout`, with that many in flight.
    pub(super) fn within(timeout: Duration, in_flight: usize, now: Instant) -> Self {
        Self {
            slots: (in_flight as f64 / 2.0).max(1.0),
            target: Target::Fixed(timeout.as_secs_f64() / 2.0),
            ..Self::new(now)
        }
    }

    #[inline]
    pub(super) fn slots(&self) -> usize {
        self.slots as usize
    }

    /// Whether the caller chose it, as opposed to a timeout having started it.
    pub(super) fn was_asked_for(&self) -> bool {
        matches!(self.target, Target::Unloaded(_))
    }

    /// Notes a timeout of what was `sent` then. Returns whether there are fewer slots now than then.
    pub(super) fn time_out(&mut self, sent: Instant, now: Instant) -> bool {
        if sent < self.round.began {
            return self.before.is_none_or(|(slots, _)| slots > self.slots);
        }
        let was = self.slots;
        self.slots = (was / 2.0).max(1.0);
        (self.round, self.before) = (Round::new(now), None);
        was >= 2.0
    }

    pub(super) fn reply(&mut self, sent: Instant, in_flight: usize, now: Instant) {
        let round = &mut self.round;
        if sent < round.began {
            return;
        }
        round.replies += 1;
        round.total += (now - sent).as_secs_f64();
        round.peak = round.peak.max(in_flight);
        if round.replies < SAMPLE.max(self.slots as u32) {
            return;
        }
        let (mean, peak) = (round.total / f64::from(round.replies), round.peak as f64);
        let wanted = self.wanted(mean);
        let ratio = (wanted / mean.max(1e-9)).clamp(0.5, 2.0);
        self.before = Some((self.slots, mean));
        // Slots that are not used are not tested.
        self.slots = (self.slots * ratio).clamp(1.0, 2.0 * peak.max(1.0));
        self.round = Round::new(now);
    }

    fn wanted(&mut self, mean: f64) -> f64 {
        match &mut self.target {
            Target::Fixed(latency) => *latency,
            Target::Unloaded(unloaded) => {
                // If far fewer in flight are no faster, the server itself has become slower.
                let cut_in_vain = self
                    .before
                    .is_some_and(|(slots, was)| self.slots < 0.8 * slots && mean > 0.95 * was);
                let latency = match *unloaded {
                    Some(least) if mean < least => (least + mean) / 2.0,
                    Some(least) if self.slots >= 2.0 && !cut_in_vain => least,
                    _ => mean,
                };
                TOLERANCE * *unloaded.insert(latency)
            }
        }
    }
}

impl Round {
    fn new(began: Instant) -> Self {
        Self {
            began,
            replies: 0,
            total: 0.0,
            peak: 0,
        }
    }
}
