//! The bound on the memory of large replies, from their first byte until they are handed over.
//!
//! A reply asks for room as its bytes arrive, and is not read while it has none. Two rules keep
//! that from holding up anyone else:
//!
//! - The replies of one batch from one host, a *lane*, get at most half of what the other lanes
//!   leave. Only within a lane is a stated length believed, so that a few replies finish rather
//!   than all getting halfway.
//! - Each batch has one *pass*, with which a reply is read whatever the budget holds. So every
//!   consumer gets its next outcome, whatever the other consumers do.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Poll, Waker};

use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;

use super::Mailbox;
use super::call::{Call, CallId};
use super::scheduler::BatchId;

/// A reply of at most this many bytes needs no claim, so it never waits and takes no lock.
pub(super) const SMALL: usize = 64 << 10;
const BUDGET: usize = 256 << 20;
/// While it fits within this, a reply gets room for its stated length at once, which saves
/// copying it as it grows.
const PLENTY: usize = BUDGET / 2;

#[derive(Default)]
pub(super) struct Budget {
    ledger: Mutex<Ledger>,
    /// Whether any claim waits, which can be read without the lock.
    has_line: AtomicBool,
}

#[derive(Default)]
struct Ledger {
    held: usize,
    claims: HashMap<CallId, Entry>,
    lanes: HashMap<Lane, Usage>,
    /// The claims that wait for room, oldest request first.
    line: BTreeMap<CallId, Waiter>,
    /// Who has each batch's pass.
    passes: HashMap<BatchId, CallId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Lane {
    batch: BatchId,
    host_hash: u64,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    held: usize,
    /// What it will hold in the end, as far as is known.
    expected: usize,
}

struct Entry {
    lane: Lane,
    usage: Usage,
    /// Whether it gets whatever it asks for.
    is_exempt: bool,
}

/// A claim that has asked for `usage`, and has not got it yet.
struct Waiter {
    usage: Usage,
    mailbox: Arc<Mailbox>,
    index: usize,
    waker: Option<Waker>,
}

/// One reply's part of the budget, which is given back when this is dropped.
pub(super) struct Claim {
    budget: Arc<Budget>,
    id: CallId,
}

impl Budget {
    /// A claim to nothing yet. A call has one at a time.
    pub(super) fn claim(self: &Arc<Self>, call: &Call) -> Claim {
        let entry = Entry {
            lane: Lane {
                batch: call.mailbox.batch,
                host_hash: BuildHasherDefault::<DefaultHasher>::new()
                    .hash_one(call.hop.url().host()),
            },
            usage: Usage::default(),
            is_exempt: false,
        };
        let earlier = self.ledger.lock().claims.insert(call.id, entry);
        debug_assert!(earlier.is_none());
        Claim {
            budget: self.clone(),
            id: call.id,
        }
    }

    /// Looks at the line again, since an ordered consumer now needs another reply next.
    pub(super) fn reconsider(&self) {
        if self.has_line.load(SeqCst) {
            self.change(|_| ());
        }
    }

    /// Makes a change, and then gives room to whoever can have it.
    fn change<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        let value = change(&mut ledger);
        // Set before any mailbox is asked what it needs next, so that no change of that is missed.
        self.has_line.store(!ledger.line.is_empty(), SeqCst);
        let served = ledger.serve();
        drop(ledger);
        served
            .into_iter()
            .filter_map(|waiter| waiter.waker)
            .for_each(Waker::wake);
        value
    }
}

impl Ledger {
    /// Gives room to the waiters that can have it, and takes them out of the line.
    fn serve(&mut self) -> Vec<Waiter> {
        let mut line = std::mem::take(&mut self.line);
        let mut blocked = HashSet::new();
        let served = line.extract_if(.., |&id, waiter| {
            let Entry { lane, usage, .. } = self.claims[&id];
            // No reply overtakes within its lane, or a stream of small ones would starve a large one.
            let overtakes = waiter.usage.expected > usage.expected && blocked.contains(&lane);
            let is_granted =
                (!overtakes && self.fits(id, waiter.usage)) || self.take_pass(id, waiter);
            if is_granted {
                self.set(id, self.rounded_up(waiter.usage));
            } else {
                blocked.insert(lane);
            }
            is_granted
        });
        let served = served.map(|(_, waiter)| waiter).collect();
        self.line = line;
        served
    }

    fn fits(&self, id: CallId, wanted: Usage) -> bool {
        let Entry { lane, usage, .. } = self.claims[&id];
        let lane = self.lanes.get(&lane).copied().unwrap_or_default();
        let share = BUDGET.saturating_sub(self.held - lane.held) / 2;
        let neighbours = lane.expected - usage.expected;
        let is_within_share = wanted.expected <= usage.expected
            || neighbours == 0
            || neighbours + wanted.expected <= share;
        is_within_share && self.held - usage.held + wanted.held <= BUDGET
    }

    /// Whether a claim may go past the budget. It takes its batch's pass if it can.
    fn take_pass(&mut self, id: CallId, waiter: &Waiter) -> bool {
        let entry = self.claims.get_mut(&id).expect("a claim has an entry");
        if !entry.is_exempt && waiter.mailbox.can_hand_over(waiter.index) {
            entry.is_exempt = self.passes.try_insert(entry.lane.batch, id).is_ok();
        }
        entry.is_exempt
    }

    /// Gives a reply all that it expects at once, while memory is plentiful.
    fn rounded_up(&self, mut usage: Usage) -> Usage {
        if self.held + usage.expected <= PLENTY {
            usage.held = usage.expected;
        }
        usage
    }

    fn set(&mut self, id: CallId, new: Usage) {
        let entry = self.claims.get_mut(&id).expect("a claim has an entry");
        let old = std::mem::replace(&mut entry.usage, new);
        self.held = self.held - old.held + new.held;
        let lane = self.lanes.entry(entry.lane).or_default();
        lane.held = lane.held - old.held + new.held;
        lane.expected = lane.expected - old.expected + new.expected;
        if lane.expected == 0 {
            self.lanes.remove(&entry.lane);
        }
    }

    fn room_of(&self, id: CallId) -> Option<usize> {
        (!self.line.contains_key(&id)).then(|| self.claims[&id].usage.held)
    }
}

impl Claim {
    /// Asks for room for `bytes` in all, for a reply that says that it comes to `stated`. Returns
    /// the room that it now has, or `None` if it has to [wait](Self::granted).
    pub(super) fn ask(&self, call: &Call, bytes: usize, stated: usize) -> Option<usize> {
        let waiter = Waiter {
            usage: Usage {
                held: bytes,
                // No lane gets more, and the sums cannot overflow whatever a server states.
                expected: stated.min(BUDGET).max(bytes),
            },
            mailbox: call.mailbox.clone(),
            index: call.index,
            waker: None,
        };
        self.budget
            .change(|ledger| ledger.line.insert(self.id, waiter));
        self.budget.ledger.lock().room_of(self.id)
    }

    /// The room that it has, once that is at least what it asked for.
    pub(super) fn granted(&self) -> impl Future<Output = usize> + Unpin {
        poll_fn(|cx| {
            let mut ledger = self.budget.ledger.lock();
            if let Some(waiter) = ledger.line.get_mut(&self.id) {
                waiter.waker = Some(cx.waker().clone());
            }
            ledger.room_of(self.id).map_or(Poll::Pending, Poll::Ready)
        })
    }

    /// From now on it gets whatever it asks for.
    pub(super) fn exempt(&self) {
        self.budget.change(|ledger| {
            let entry = ledger.claims.get_mut(&self.id);
            entry.expect("a claim has an entry").is_exempt = true;
        });
    }

    /// Keeps only what the reply came to.
    pub(super) fn settle(&self, bytes: usize) {
        let (held, expected) = (bytes, bytes);
        self.budget
            .change(|ledger| ledger.set(self.id, Usage { held, expected }));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.budget.change(|ledger| {
            ledger.set(self.id, Usage::default());
            ledger.claims.remove(&self.id);
            ledger.passes.retain(|_, holder| *holder != self.id);
            ledger.line.remove(&self.id)
        });
    }
}
