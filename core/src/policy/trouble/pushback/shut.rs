//! One stretch of refusals, and what it shows once it is over.

use std::f64::consts::GOLDEN_RATIO;
use std::time::{Duration, Instant};

use super::Send;
use crate::policy::trouble::probing::{Probe, Probing};

/// It takes this many sends let in among the refusals to measure a rate by.
const SAMPLE: u64 = 4;
/// How many refused probes it takes to be [lasting](Shut::is_lasting).
const LASTING: u64 = 4;
/// Refusals may count against the limit, so probes are this much further apart than sends were, up
/// to a point: a client that others crowd out has to keep trying.
const PROBE_SPACING: f64 = 1.7;
const WIDEST_SPACING: Duration = Duration::from_secs(3);
/// Once it is lasting, each wait for a probe is cut by up to this share, so that probes do not keep
/// step with a period.
const SCATTER: f64 = 0.4;

pub(super) struct Shut {
    pub(super) probing: Probing,
    /// Sends up to this one left before anything was known. Later ones are probes.
    unaware: u64,
    /// The first and the last of those that were refused, and how many were.
    burst: (Send, Send),
    burst_refusals: u64,
    /// The latest send that was refused, how many probes were, and how many were sent.
    last: Send,
    refused_probes: u64,
    probes: u64,
    /// How many were in flight, and let in, at the last refusal of the burst and of all.
    company: (u32, u32),
    /// The company of the latest probe.
    probe_company: u32,
    least_gap: Duration,
    has_lulled: bool,
}

/// One send that was refused.
#[derive(Clone, Copy)]
pub(super) struct Refusal {
    pub(super) send: Send,
    /// How many others are still in flight.
    pub(super) in_flight: u32,
    /// When a later send left, which is as good as a probe.
    pub(super) next: Option<Instant>,
}

/// What happened from one opening to the next.
pub(super) struct Cycle {
    pub(super) length: Duration,
    pub(super) accepted: u64,
    pub(super) refused: u64,
    /// Until the first send that was refused.
    pub(super) open_for: Duration,
    /// From the first send that was refused until work goes on.
    pub(super) shut_for: Duration,
    /// The part of that which was not spent on the pace's own waits.
    pub(super) kept_out: Duration,
    pub(super) round_trip: Duration,
    /// If sends were let in among the refusals, how many a second.
    pub(super) trickle: Option<f64>,
    /// How many were in flight at the first refusals, at the last, and when one was let in again.
    pub(super) company: [u32; 3],
}

/// A send can overtake one that left this much earlier, so its fate says nothing of a later time.
pub(super) fn overtaking(round_trip: Duration) -> Duration {
    round_trip / 4
}

impl Shut {
    /// `sent` have been sent so far, `spacing` apart if there is a pace.
    pub(super) fn new(
        first: Refusal,
        sent: u64,
        spacing: Duration,
        head_start: Duration,
        now: Instant,
    ) -> Self {
        let send = first.send;
        let mut probing = Probing::start(now - send.at, now);
        probing.head_start = head_start;
        let mut shut = Self {
            probing,
            unaware: sent,
            burst: (send, send),
            burst_refusals: 0,
            last: send,
            refused_probes: 0,
            probes: 0,
            has_lulled: false,
            company: (0, 0),
            probe_company: first.in_flight,
            least_gap: WIDEST_SPACING.min(spacing.mul_f64(PROBE_SPACING)),
        };
        shut.refuse(first, now);
        shut
    }

    pub(super) fn refuse(&mut self, refusal: Refusal, now: Instant) {
        let Refusal {
            send,
            in_flight,
            next,
        } = refusal;
        if send.number > self.unaware {
            self.refused_probes += 1;
            self.company.1 = send.company;
        } else {
            self.burst_refusals += 1;
            let let_in = in_flight.saturating_sub((self.probes - self.refused_probes) as u32);
            self.company = (let_in, let_in);
            if send.number > self.burst.1.number {
                self.burst.1 = send;
            }
        }
        if send.number < self.last.number {
            // Refusals are still coming in, so it is too soon to take anything for let in.
            self.probing.round_trip = self.probing.round_trip.max(now - send.at);
            return;
        }
        self.last = send;
        self.probing.fail(send.at, now);
        self.probing.probe = match (self.probing.probe, next) {
            (_, Some(next)) => Probe::Out(next),
            (Probe::Due(due), None) => {
                let wait = due.max(send.at + self.least_gap) - now;
                // Multiples of the golden ratio spread more evenly than random numbers do.
                let share = (self.refused_probes as f64 * GOLDEN_RATIO).fract();
                let cut = SCATTER * share * f64::from(self.is_lasting());
                Probe::Due(now + wait.mul_f64(1.0 - cut))
            }
            (probe, None) => probe,
        };
    }

    /// When the next send may go, as a probe or because the server has opened.
    pub(super) fn ready_at(&self) -> Instant {
        match self.probing.probe {
            Probe::Due(due) => due,
            Probe::Out(sent) => sent + self.probing.grace(),
        }
    }

    pub(super) fn has_opened(&self, now: Instant) -> bool {
        matches!(self.probing.probe, Probe::Out(_)) && self.ready_at() <= now
    }

    /// Whether it has stayed shut for longer than a limit usually does at about the right pace.
    pub(super) fn is_lasting(&self) -> bool {
        self.refused_probes >= LASTING
    }

    /// After a lull it is a new stretch, unless lulls are all that there is.
    pub(super) fn probe(&mut self, send: Send, after_lull: bool) {
        if after_lull && !std::mem::replace(&mut self.has_lulled, true) {
            self.probing.since = send.at;
        }
        self.probing.probe = Probe::Out(send.at);
        self.probe_company = send.company;
        self.probes += 1;
    }

    /// Whether it shows that the server has opened, if `send` is accepted.
    pub(super) fn is_ended_by(&self, send: Send) -> bool {
        send.number > self.last.number
            && (send.at > self.last.at + overtaking(self.probing.round_trip)
                || send.number > self.unaware)
    }

    /// A request has finished. If the server counts requests at once, there is room for one.
    pub(super) fn make_room(&mut self, in_flight: u32, now: Instant) {
        let may_be_cap = 2 * self.company.1 >= self.company.0 && self.refused_probes < 64;
        if may_be_cap && in_flight < self.company.1 && matches!(self.probing.probe, Probe::Due(_)) {
            self.probing.probe = Probe::Due(now);
        }
    }

    pub(super) fn withdraw(&mut self, send: Send, now: Instant) {
        if send.number > self.last.number && matches!(self.probing.probe, Probe::Out(_)) {
            self.probing.probe = Probe::Due(now.max(send.at + self.probing.gap(now)));
        }
    }

    pub(super) fn last_number(&self) -> u64 {
        self.last.number
    }

    /// The last send that left at the pace that was refused.
    pub(super) fn last_unpaced(&self) -> u64 {
        self.unaware.max(self.last.number)
    }

    /// The cycle that `began` then, had that many `accepted`, and is over at `resumed`.
    pub(super) fn cycle(&self, began: Instant, accepted: u64, resumed: Instant) -> Cycle {
        let opened = match self.probing.probe {
            Probe::Out(sent) => sent,
            Probe::Due(_) => self.last.at,
        };
        let (first, last) = self.burst;
        let let_in = (last.number - first.number + 1).saturating_sub(self.burst_refusals);
        let span = last.at.saturating_duration_since(first.at);
        let is_trickle = let_in >= SAMPLE && span > self.probing.round_trip / 2;
        Cycle {
            length: opened.saturating_duration_since(began),
            accepted,
            refused: self.burst_refusals + self.refused_probes,
            open_for: first.at.saturating_duration_since(began),
            shut_for: resumed - first.at,
            kept_out: (resumed - first.at)
                .saturating_sub(self.least_gap.mul_f64(1.0 + self.refused_probes as f64)),
            round_trip: self.probing.round_trip,
            trickle: (is_trickle && self.refused_probes < 2)
                .then(|| let_in as f64 / span.as_secs_f64()),
            company: [self.company.0, self.company.1, self.probe_company],
        }
    }
}
