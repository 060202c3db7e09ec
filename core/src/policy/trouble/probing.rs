//! When the next probe of a shut server goes: one at a time, and less often as time passes.

use std::time::{Duration, Instant};

const SHORTEST_GAP: Duration = Duration::from_millis(10);
/// Gaps double up to this. From there on they are a [`SHARE`] of the time that it has been shut.
const STEADY_GAP: Duration = Duration::from_millis(750);
const SHARE: u32 = 8;
const LONGEST_GAP: Duration = Duration::from_secs(7);
/// Added to two round trips, for the jitter of a short path or a busy machine.
const JITTER: Duration = Duration::from_millis(10);

pub(super) struct Probing {
    pub(super) since: Instant,
    /// How long the latest bad news took to come.
    pub(super) round_trip: Duration,
    pub(super) probe: Probe,
    /// The gaps are as long as if it had been shut for this long before `since`.
    pub(super) head_start: Duration,
}

#[derive(Clone, Copy)]
pub(super) enum Probe {
    Due(Instant),
    /// It was sent then, and nothing has come of it.
    Out(Instant),
}

impl Probing {
    pub(super) fn start(round_trip: Duration, now: Instant) -> Self {
        Self {
            since: now,
            round_trip,
            probe: Probe::Due(now + SHORTEST_GAP),
            head_start: Duration::ZERO,
        }
    }

    /// Notes that what was `sent` then has been turned away, and schedules the next probe.
    pub(super) fn fail(&mut self, sent: Instant, now: Instant) {
        self.round_trip = now - sent;
        self.probe = Probe::Due(now.max(sent + self.gap(now)));
    }

    /// How long a request must go without bad news to count as let in.
    pub(super) fn grace(&self) -> Duration {
        2 * self.round_trip + JITTER
    }

    /// The time that the gaps grow with, up to that at which they stop growing.
    pub(super) fn backoff(&self, now: Instant) -> Duration {
        (now - self.since + self.head_start).min(SHARE * LONGEST_GAP)
    }

    pub(super) fn gap(&self, now: Instant) -> Duration {
        let shut_for = self.backoff(now);
        let doubling = shut_for.clamp(SHORTEST_GAP, STEADY_GAP);
        doubling.max(shut_for / SHARE)
    }
}
