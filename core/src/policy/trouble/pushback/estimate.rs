//! What a server has accepted lately, which is the best guess at its limit.

use super::shut::Cycle;

/// It looks back over this many horizons, and at least over this many requests or seconds.
const HORIZONS: f64 = 2.0;
const SAMPLE: f64 = 32.0;
/// No time counts for fewer seconds than this, so that each gives a rate.
const INSTANT: f64 = 1e-4;

/// Times are in seconds.
pub(super) struct Estimate {
    accepted: f64,
    time: f64,
    /// The longest that the limit has kept the server shut, so how far back it seems to count.
    horizon: f64,
}

impl Estimate {
    pub(super) fn new(first: &Cycle) -> Self {
        Self {
            accepted: first.accepted as f64,
            time: first
                .length
                .max(first.round_trip)
                .as_secs_f64()
                .max(INSTANT),
            horizon: first.shut_for.as_secs_f64(),
        }
    }

    /// Requests a second.
    pub(super) fn rate(&self) -> f64 {
        self.accepted / self.time
    }

    pub(super) fn horizon(&self) -> f64 {
        self.horizon
    }

    /// Adds a cycle, and lets go of as much of the past as the span has no room for.
    pub(super) fn add(&mut self, cycle: &Cycle) {
        self.horizon = self.horizon.max(cycle.kept_out.as_secs_f64());
        let length = cycle.length.as_secs_f64().max(INSTANT);
        let kept = ((self.span() - length) / self.time).clamp(0.0, 1.0);
        self.accepted = kept * self.accepted + cycle.accepted as f64;
        self.time = kept * self.time + length;
    }

    /// Starts again from a rate that has held.
    pub(super) fn set(&mut self, rate: f64) {
        self.time = self.span_at(rate);
        self.accepted = rate * self.time;
    }

    /// Gives what it has seen so far no more weight than this many seconds.
    pub(super) fn shorten(&mut self, seconds: f64) {
        let kept = (seconds.max(INSTANT) / self.time).min(1.0);
        self.accepted *= kept;
        self.time *= kept;
    }

    /// How far back it looks.
    pub(super) fn span(&self) -> f64 {
        self.span_at(self.rate())
    }

    fn span_at(&self, rate: f64) -> f64 {
        (HORIZONS * self.horizon).max(SAMPLE / rate.max(1.0))
    }
}
