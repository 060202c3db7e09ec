//! A bound on the memory of all the large bodies that are being read at once.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use parking_lot::Mutex;

const BUDGET: u64 = 512 << 20;
/// Claims grow in steps of this, and the first step is free, so small bodies never take the lock.
const STEP: u64 = 256 << 10;

/// Only attempts in flight hold any of it, and the oldest of them never waits. So it is always
/// given back in the end, whatever the consumers do.
#[derive(Default)]
pub(in crate::engine) struct BodyBudget(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    used: u64,
    /// Oldest first, each with its waker while it waits.
    claims: BTreeMap<u64, Option<Waker>>,
}

pub(super) struct Claim<'a> {
    budget: &'a BodyBudget,
    number: Option<u64>,
    held: u64,
}

impl BodyBudget {
    pub(super) fn claim(&self) -> Claim<'_> {
        Claim {
            budget: self,
            number: None,
            held: 0,
        }
    }
}

impl Claim<'_> {
    pub(super) fn covers(&self, bytes: u64) -> bool {
        bytes <= self.held + STEP
    }

    pub(super) async fn grow(&mut self, bytes: u64) {
        let more = bytes - self.held;
        poll_fn(|cx| {
            let ledger = &mut *self.budget.0.lock();
            let newest = ledger.claims.keys().next_back();
            let number = *self
                .number
                .get_or_insert(newest.map_or(0, |newest| newest + 1));
            let oldest = ledger
                .claims
                .keys()
                .next()
                .is_none_or(|&oldest| oldest == number);
            if !oldest && ledger.used.saturating_add(more) > BUDGET {
                ledger.claims.insert(number, Some(cx.waker().clone()));
                return Poll::Pending;
            }
            ledger.claims.insert(number, None);
            ledger.used += more;
            self.held += more;
            Poll::Ready(())
        })
        .await;
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Some(number) = self.number else { return };
        let mut ledger = self.budget.0.lock();
        ledger.used -= self.held;
        ledger.claims.remove(&number);
        let waiting: Vec<_> = ledger
            .claims
            .values_mut()
            .filter_map(Option::take)
            .collect();
        drop(ledger);
        waiting.into_iter().for_each(Waker::wake);
    }
}
