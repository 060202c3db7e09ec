//! Where a batch's outcomes wait for its consumer, and the flags that the two sides share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use super::BatchOptions;
use super::scheduler::BatchId;
use crate::values::{Error, Outcome};

/// Once unread outcomes weigh this much, their batch starts no more attempts.
const UNREAD_BUDGET: usize = 64 << 20;
/// What an outcome weighs without its bodies, headers included. It caps their number at 32,768.
const OUTCOME_WEIGHT: usize = 2 << 10;
/// The requests that an ordered consumer needs next are exempt, or the budget would deadlock it.
const EXEMPT: usize = 32;

pub(crate) struct Mailbox {
    pub(super) batch: BatchId,
    options: BatchOptions,
    outcomes: Mutex<VecDeque<Outcome>>,
    /// Woken for an outcome, and when the scheduler wants more requests.
    pub(crate) consumer: AtomicWaker,
    unread: AtomicUsize,
    /// The index that an ordered consumer reads next.
    next_index: AtomicUsize,
    hungry: AtomicBool,
    stopped: AtomicBool,
    abandoned: AtomicBool,
}

impl Mailbox {
    pub(super) fn new(batch: BatchId, options: BatchOptions) -> Arc<Self> {
        Arc::new(Self {
            batch,
            options,
            outcomes: Mutex::new(VecDeque::with_capacity(1)),
            consumer: AtomicWaker::new(),
            unread: AtomicUsize::new(0),
            next_index: AtomicUsize::new(0),
            hungry: AtomicBool::new(true),
            stopped: AtomicBool::new(false),
            abandoned: AtomicBool::new(false),
        })
    }

    /// A mailbox for one request that is sent on its own.
    pub(crate) fn single() -> Arc<Self> {
        Self::new(BatchId::SINGLES, BatchOptions::default())
    }

    pub(crate) fn options(&self) -> &BatchOptions {
        &self.options
    }

    /// A batch whose limits are unusable fails each of its requests with the reason.
    pub(super) fn check(&self) -> Result<(), Error> {
        self.options.limits.check()
    }

    /// The caller has to wake the consumer.
    pub(super) fn deliver(&self, outcome: Outcome) {
        let mut outcomes = self.outcomes.lock();
        // Looked at under the lock, so that nothing arrives after `clear`.
        if !self.is_abandoned() {
            self.unread.fetch_add(weight(&outcome), SeqCst);
            outcomes.push_back(outcome);
        }
    }

    /// Drops the unread outcomes of an abandoned batch, which a handle could keep for ever.
    pub(super) fn clear(&self) {
        let unread = std::mem::take(&mut *self.outcomes.lock());
        drop(unread);
    }

    /// Takes the oldest outcome. It counts as unread until it is [consumed](Self::consume).
    pub(crate) fn take(&self) -> Option<Outcome> {
        self.outcomes.lock().pop_front()
    }

    /// Returns whether the budget was used up, so that requests may be waiting for this.
    pub(super) fn consume(&self, outcome: &Outcome) -> bool {
        if self.options.ordered {
            self.next_index.store(outcome.index + 1, SeqCst);
        }
        self.unread.fetch_sub(weight(outcome), SeqCst) >= UNREAD_BUDGET
    }

    pub(super) fn has_room_for(&self, index: usize) -> bool {
        !self.is_full() || (self.options.ordered && index < self.next_index.load(SeqCst) + EXEMPT)
    }

    /// Whether the consumer should take another request from the source.
    pub(crate) fn wants_more(&self) -> bool {
        self.hungry.load(SeqCst) && !self.is_full()
    }

    /// Returns whether the consumer has to be woken.
    pub(super) fn set_hungry(&self, hungry: bool) -> bool {
        let changed = self.hungry.load(SeqCst) != hungry;
        if changed {
            self.hungry.store(hungry, SeqCst);
        }
        changed && hungry
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.abandoned.load(SeqCst)
    }

    pub(super) fn mark_stopped(&self) {
        self.stopped.store(true, SeqCst);
    }

    pub(super) fn mark_abandoned(&self) {
        self.abandoned.store(true, SeqCst);
        self.mark_stopped();
    }

    fn is_full(&self) -> bool {
        self.unread.load(SeqCst) >= UNREAD_BUDGET
    }
}

fn weight(outcome: &Outcome) -> usize {
    let reply = outcome
        .response()
        .map_or(0, |response| response.body().len());
    OUTCOME_WEIGHT + outcome.request.weight() + reply
}
