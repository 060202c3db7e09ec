//! The items that are in no pack: those that wait for a retry, and those that wait to be read.

use std::collections::BTreeMap;
use std::time::Instant;

use super::item::{ItemOutcome, PendingItem};

/// Once the backlog weighs this much, no new items are taken.
const BUDGET: usize = 64 << 20;

/// Each entry is stored with its weight.
pub(super) struct Backlog<I, T> {
    retries: BTreeMap<(Instant, usize), (PendingItem<I>, usize)>,
    /// By their position in the stream, which is their index if the bulk is ordered.
    done: BTreeMap<usize, (ItemOutcome<I, T>, usize)>,
    ordered: bool,
    finished: usize,
    read: usize,
    weight: usize,
}

impl<I, T> Backlog<I, T> {
    pub(super) fn new(ordered: bool) -> Self {
        Self {
            retries: BTreeMap::new(),
            done: BTreeMap::new(),
            ordered,
            finished: 0,
            read: 0,
            weight: 0,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.weight >= BUDGET
    }

    /// How many outcomes have been read.
    pub(super) fn read(&self) -> usize {
        self.read
    }

    pub(super) fn put_retry(&mut self, item: PendingItem<I>, due: Instant, weight: usize) {
        self.weight += weight;
        self.retries.insert((due, item.index), (item, weight));
    }

    pub(super) fn next_retry_due(&self) -> Option<Instant> {
        self.retries.keys().next().map(|&(due, _)| due)
    }

    /// The item whose retry is due first, whether it is due yet or not.
    pub(super) fn take_retry(&mut self) -> Option<PendingItem<I>> {
        let (_, (item, weight)) = self.retries.pop_first()?;
        self.weight -= weight;
        Some(item)
    }

    pub(super) fn put_outcome(&mut self, outcome: ItemOutcome<I, T>, weight: usize) {
        let position = if self.ordered {
            outcome.index
        } else {
            self.finished
        };
        self.finished += 1;
        self.weight += weight;
        self.done.insert(position, (outcome, weight));
    }

    pub(super) fn take_outcome(&mut self) -> Option<ItemOutcome<I, T>> {
        let (outcome, weight) = self.done.remove(&self.read)?;
        self.read += 1;
        self.weight -= weight;
        Some(outcome)
    }
}
