//! One item: on its way, and once it has its outcome.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::policy::Setbacks;
use crate::values::{Error, Outcome};

/// What an item is taken to weigh without its share of the bodies, so that a budget of bytes caps
/// the number of items too.
pub(super) const ITEM_WEIGHT: usize = 2 << 10;

/// What became of one item. A bulk gives exactly one for each item that it takes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ItemOutcome<I, T> {
    /// The item's position in the input, from 0.
    pub index: usize,
    /// The item as it was given.
    pub item: I,
    /// The attempts of all the requests that carried it: 0 if it was never sent.
    pub attempts: u32,
    /// The time from being taken to being done, waiting included.
    pub elapsed: Duration,
    /// The part of `elapsed` that those attempts took.
    pub in_flight: Duration,
    /// The request that decided it and that request's reply, shared with the other items in it.
    pub carrier: Option<Arc<Outcome>>,
    /// The item's own answer, or why there is none.
    pub result: Result<T, Error>,
}

/// An item that has no outcome yet.
pub(super) struct PendingItem<I> {
    pub(super) index: usize,
    pub(super) item: I,
    pub(super) setbacks: Setbacks,
    taken: Instant,
    attempts: u32,
    in_flight: Duration,
    may_have_run: bool,
}

impl<I> PendingItem<I> {
    pub(super) fn new(index: usize, item: I, now: Instant) -> Self {
        Self {
            index,
            item,
            setbacks: Setbacks::default(),
            taken: now,
            attempts: 0,
            in_flight: Duration::ZERO,
            may_have_run: false,
        }
    }

    /// Adds a request that carried it to its history.
    pub(super) fn add_carrier(&mut self, carrier: &Outcome) {
        self.attempts = self.attempts.saturating_add(carrier.attempts);
        self.in_flight += carrier.in_flight;
        self.may_have_run |= carrier
            .result
            .as_ref()
            .err()
            .is_none_or(Error::may_have_run);
    }

    pub(super) fn finish<T>(
        self,
        result: Result<T, Error>,
        carrier: Option<Arc<Outcome>>,
        now: Instant,
    ) -> ItemOutcome<I, T> {
        ItemOutcome {
            index: self.index,
            item: self.item,
            attempts: self.attempts,
            elapsed: now.saturating_duration_since(self.taken),
            in_flight: self.in_flight,
            carrier,
            result: result.map_err(|error| error.ran_if(self.may_have_run)),
        }
    }
}
