//! Where a batch's outcomes wait for its consumer, and the flags that the two sides share.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

use futures_channel::mpsc;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use super::budget::Claim;
use super::scheduler::BatchId;
use super::{BatchOptions, Piece};
use crate::values::{Error, Outcome, Response};

/// Once unread outcomes weigh this much, their batch starts no more attempts.
const UNREAD_BUDGET: usize = 64 << 20;
/// The least that an outcome weighs, which caps their number at 32,768.
const MIN_WEIGHT: usize = 2 << 10;
/// The requests that an ordered consumer needs next are exempt, or the budget would deadlock it.
const EXEMPT: usize = 32;

pub(crate) struct Mailbox {
    pub(super) batch: BatchId,
    options: BatchOptions,
    outcomes: Mutex<VecDeque<Outcome>>,
    /// Where the reply goes as it arrives, if its caller streams it.
    pub(super) pieces: Option<mpsc::Sender<Piece>>,
    /// Woken for an outcome, and when the scheduler wants more requests.
    pub(crate) consumer: AtomicWaker,
    /// The weight of the outcomes that the consumer has not read.
    unread: AtomicUsize,
    /// The budget that large replies hold until they are read, by index.
    claims: Mutex<BTreeMap<usize, Claim>>,
    /// How many outcomes have been read, which is the index that an ordered consumer reads next.
    read: AtomicUsize,
    /// Whether a reply has had to wait for room since an outcome was last read.
    lacks_room: AtomicBool,
    /// The count of `read` at which the consumer was last found to have stalled.
    stalled_at: AtomicUsize,
    /// The scheduler wants more requests.
    hungry: AtomicBool,
    /// Nothing new starts.
    stopped: AtomicBool,
    /// Nobody will read its outcomes.
    abandoned: AtomicBool,
    #[cfg(feature = "testing")]
    failed_test: Mutex<Option<Box<FailedTest>>>,
}

/// A panic in a mock's script. Any other becomes its request's error, which a test could overlook.
#[cfg(feature = "testing")]
pub(crate) struct FailedTest(pub(crate) Box<dyn std::any::Any + Send>);

impl Mailbox {
    pub(super) fn new(batch: BatchId, options: BatchOptions) -> Arc<Self> {
        Arc::new(Self::empty(batch, options))
    }

    fn empty(batch: BatchId, options: BatchOptions) -> Self {
        Self {
            pieces: None,
            batch,
            options,
            outcomes: Mutex::new(VecDeque::with_capacity(1)),
            consumer: AtomicWaker::new(),
            unread: AtomicUsize::new(0),
            claims: Mutex::default(),
            read: AtomicUsize::new(0),
            lacks_room: AtomicBool::new(false),
            stalled_at: AtomicUsize::new(usize::MAX),
            hungry: AtomicBool::new(true),
            stopped: AtomicBool::new(false),
            abandoned: AtomicBool::new(false),
            #[cfg(feature = "testing")]
            failed_test: Mutex::default(),
        }
    }

    /// A mailbox for one request that is sent on its own.
    pub(crate) fn single() -> Arc<Self> {
        Self::new(BatchId::SINGLES, BatchOptions::default())
    }

    /// Like [`single`](Self::single), for a request whose reply goes to `pieces` as it arrives.
    pub(crate) fn streaming(pieces: mpsc::Sender<Piece>) -> Arc<Self> {
        Arc::new(Self {
            pieces: Some(pieces),
            ..Self::empty(BatchId::SINGLES, BatchOptions::default())
        })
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
        let claims = std::mem::take(&mut *self.claims.lock());
        drop((unread, claims));
    }

    /// Keeps a whole reply's claim until its outcome is read. A reply to a request that was sent
    /// on its own is the caller's at once.
    pub(super) fn keep_claim(&self, index: usize, claim: Claim) {
        let mut claims = self.claims.lock();
        if self.batch != BatchId::SINGLES && !self.is_abandoned() {
            claims.insert(index, claim);
        }
    }

    pub(super) fn take_claim(&self, index: usize) -> Option<Claim> {
        self.claims.lock().remove(&index)
    }

    /// Takes the oldest outcome. It counts as unread until it is [consumed](Self::consume).
    pub(crate) fn take(&self) -> Option<Outcome> {
        let outcome = self.outcomes.lock().pop_front();
        #[cfg(feature = "testing")]
        if let Some(failed) = self.failed_test.lock().take() {
            std::panic::resume_unwind(failed.0);
        }
        outcome
    }

    /// Has the consumer go on with `panic`, if that is a [`FailedTest`].
    #[cfg(feature = "testing")]
    pub(super) fn pass_on_failed_test(&self, panic: Box<dyn std::any::Any + Send>) {
        if let Ok(failed) = panic.downcast() {
            self.failed_test.lock().get_or_insert(failed);
        }
    }

    /// Returns whether the budget was used up, so that requests may be waiting for this.
    pub(super) fn consume(&self, outcome: &Outcome) -> bool {
        drop(self.take_claim(outcome.index));
        let was_stalled = self.read.fetch_add(1, SeqCst) == self.stalled_at.load(SeqCst);
        self.lacks_room.store(false, Relaxed);
        self.unread.fetch_sub(weight(outcome), SeqCst) >= UNREAD_BUDGET || was_stalled
    }

    /// Whether the request at `index` may be sent, as far as unread outcomes go.
    pub(super) fn has_room_for(&self, index: usize) -> bool {
        // More replies that only wait for room would take the slot that the next one may need.
        let exempt = || {
            if self.lacks_room.load(Relaxed) {
                1
            } else {
                EXEMPT
            }
        };
        !self.is_full() || (self.options.ordered && index < self.read() + exempt())
    }

    pub(super) fn note_lack_of_room(&self) {
        self.lacks_room.store(true, Relaxed);
    }

    /// Whether the consumer could read this outcome, if it were here.
    pub(super) fn can_hand_over(&self, index: usize) -> bool {
        !self.options.ordered || index == self.read()
    }

    pub(super) fn read(&self) -> usize {
        self.read.load(SeqCst)
    }

    /// Returns whether the consumer has stalled: it has still read only `read` outcomes, though it
    /// has more or waits for an earlier one. If so, the mailbox counts as full until it reads on.
    pub(super) fn note_stall_at(&self, read: usize) -> bool {
        let has_stalled =
            (self.options.ordered || self.unread.load(SeqCst) > 0) && self.read() == read;
        if has_stalled {
            self.stalled_at.store(read, SeqCst);
        }
        has_stalled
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
        self.unread.load(SeqCst) >= UNREAD_BUDGET || self.stalled_at.load(SeqCst) == self.read()
    }
}

fn weight(outcome: &Outcome) -> usize {
    let reply = outcome.response().map_or(0, Response::weight);
    MIN_WEIGHT.max(outcome.request.weight() + reply)
}
