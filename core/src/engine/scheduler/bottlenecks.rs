//! Which limit the work has been waiting on, and for how long.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::values::Bottleneck;

/// The time before each admission counts against what that request last had to wait for.
pub(super) struct Bottlenecks {
    /// What a queue was last held by.
    pub(super) latest: Option<Bottleneck>,
    /// The admissions in a row that waited for the same thing. It is added up when it ends.
    streak: Option<Bottleneck>,
    streak_began: Instant,
    last_admission: Instant,
    totals: BTreeMap<Bottleneck, Duration>,
}

impl Bottlenecks {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            latest: None,
            streak: None,
            streak_began: now,
            last_admission: now,
            totals: BTreeMap::new(),
        }
    }

    /// Notes the admission of a request that was `taken` then, and last waited for `held_by`.
    #[inline]
    pub(super) fn admit(&mut self, held_by: Option<Bottleneck>, taken: Instant, now: Instant) {
        let held_by = held_by.or(self.latest).filter(|_| taken < now);
        if held_by != self.streak || (held_by.is_some() && taken > self.last_admission) {
            let mut totals = std::mem::take(&mut self.totals);
            self.add_streak(&mut totals);
            (self.totals, self.streak) = (totals, held_by);
            self.streak_began = self.last_admission.max(taken);
        }
        self.last_admission = now;
    }

    pub(super) fn totals(&self) -> BTreeMap<Bottleneck, Duration> {
        let mut totals = self.totals.clone();
        self.add_streak(&mut totals);
        totals
    }

    fn add_streak(&self, totals: &mut BTreeMap<Bottleneck, Duration>) {
        if let Some(bottleneck) = self.streak {
            *totals.entry(bottleneck).or_default() += self.last_admission - self.streak_began;
        }
    }
}
