//! Finding how many requests a server takes at once, when that is what it counts.
//!
//! Such a server refuses exactly while that many are in flight. The guess is dropped for a
//! [`Pace`](super::pace::Pace) as soon as the refusals say otherwise.

use std::time::{Duration, Instant};

use super::Send;
use super::shut::Cycle;
use crate::policy::trouble::courtesy::Courtesy;

/// One more is tried so rarely that its refusal costs about this share of the requests and of the time.
const PRICE: f64 = 0.015;
/// A guess that has been borne out survives this many surprises in a row.
const MAX_TRUST: u32 = 2;
/// The last slot stays free for at least this share of a reply's time, or no other client would
/// ever find one. A pause that is too short for a timer is left out.
const LEFT_FREE: f64 = 0.04;
const TOO_SHORT: Duration = Duration::from_millis(3);

#[derive(Clone, Copy)]
pub(super) struct Cap {
    /// What the server was last seen to take, and what is being tried.
    known: u32,
    slots: u32,
    until_next_try: u32,
    /// How many surprises the guess can survive.
    trust: u32,
    courtesy: Courtesy,
    left_free_until: Option<Instant>,
}

impl Cap {
    /// The cap that follows `before`, if the cycle looks like that of a cap.
    pub(super) fn after(before: Option<Self>, cycle: &Cycle) -> Option<Self> {
        let [first, seen, opening] = cycle.company;
        let (slots, trust) = match before {
            // It stayed shut until a request had finished.
            None if opening < seen && seen == first && cycle.shut_for > 3 * cycle.round_trip => {
                (seen, 0)
            }
            None => return None,
            Some(cap) if cap.is_belied_by(seen) => return None,
            Some(cap) if seen + cap.known / 10 >= cap.known => (seen, MAX_TRUST.min(cap.trust + 1)),
            // With nothing in flight, or all at once with few, it refused for some other reason.
            Some(cap) if seen == 0 || (cap.trust == MAX_TRUST && 3 * seen < cap.known) => {
                (cap.known, cap.trust.checked_sub(1)?)
            }
            Some(cap) => (seen, cap.trust.checked_sub(1)?),
        };
        // A pause that outlasts all that was in flight is a loss. The first guess is tried at once.
        let missed = match before {
            Some(cap) if opening == 0 && 2 * slots >= cap.known => {
                let open_for = cycle.open_for.max(cycle.shut_for / 10);
                cycle.accepted as f64 * cycle.shut_for.div_duration_f64(open_for)
            }
            _ => 0.0,
        };
        let mut courtesy = before.map_or(Courtesy::new(), |cap| cap.courtesy);
        if before.is_some_and(|cap| seen < cap.known) {
            courtesy.raise(cycle.round_trip);
        }
        Some(Self::of(slots, trust, courtesy, missed))
    }

    /// The refusals cost it the time for `missed` requests.
    fn of(slots: u32, trust: u32, courtesy: Courtesy, missed: f64) -> Self {
        Self {
            known: slots,
            slots,
            until_next_try: ((1.0 + missed) / PRICE) as u32,
            trust,
            courtesy,
            left_free_until: None,
        }
    }

    /// Takes a try back if that is what was refused, with this many left `in_flight`. A refusal that
    /// was expected needs no probes.
    pub(super) fn take_back(&mut self, in_flight: u32, missed: f64) -> bool {
        let was_try = self.slots > self.known
            && in_flight + self.known / 10 >= self.known
            && !self.is_belied_by(in_flight);
        if was_try {
            let slots = in_flight.clamp(self.known, self.slots - self.step());
            *self = Self::of(slots, MAX_TRUST.min(self.trust + 1), self.courtesy, missed);
        }
        was_try
    }

    /// Whether far more have been let in than the first guess allows.
    fn is_belied_by(&self, in_flight: u32) -> bool {
        self.trust == 0 && in_flight > self.known + self.known / 2
    }

    /// What the latest try added.
    fn step(&self) -> u32 {
        (self.slots - self.known).div_ceil(2)
    }

    /// Whether one more than `in_flight` would be more than it is known to take.
    pub(super) fn is_try(&self, in_flight: u32) -> bool {
        in_flight >= self.known
    }

    pub(super) fn slots(&self) -> u32 {
        self.slots
    }

    /// When the next may go, if it would take the last slot.
    pub(super) fn left_free_until(&self, in_flight: u32) -> Option<Instant> {
        let is_last = in_flight + 1 == self.slots && self.slots == self.known;
        self.left_free_until.filter(|_| is_last)
    }

    pub(super) fn accept(&mut self, send: Send, now: Instant) {
        let took = now - send.at;
        let pause = self.courtesy.pause(self.known.into(), took);
        let pause = pause.max(took.mul_f64(LEFT_FREE));
        self.courtesy.fade();
        self.left_free_until = (pause > TOO_SHORT).then(|| now + pause);
        // Slots that are not used are not tested.
        if 2 * (send.company + 1) <= self.slots {
            return;
        }
        self.until_next_try -= 1;
        if self.until_next_try == 0 {
            self.slots += (self.slots - self.known).max(1);
            self.until_next_try = (self.slots / 4).max(4);
        }
    }
}
