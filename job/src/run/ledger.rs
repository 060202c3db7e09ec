//! Adding up what a job costs, and keeping that within its budget.
//!
//! An attempt's estimate is added before it goes, and is replaced by its true cost when it ends. The
//! journal has the total before each send, so an attempt that a crash cuts off stays counted.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use anyhow::anyhow;
use futures_channel::oneshot;
use parking_lot::{Mutex, MutexGuard};
use reqflow_core::{Attempt, Error, ErrorKind, Observer, Outcome, Request};

use super::handle::{Cause, Handle};
use crate::cost::{Bill, Cost};
use crate::output::Queue;
use crate::report::Spending;
use crate::restart::{Account, Entry};
use crate::row::Row;
use crate::settings::Settings;

/// What a budget counts for an attempt when it has neither an estimate nor a cost to go by. It is
/// the least there is, and leaves a trace in the total for as long as the attempt may have run.
const BLIND: Cost = Cost(1);

pub(super) struct Ledger {
    budget: Option<Cost>,
    earlier: Cost,
    journal: Option<Arc<Queue>>,
    handle: Handle,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    account: Account,
    /// The estimates of the attempts in flight, by their rows' numbers.
    held: HashMap<u32, Cost>,
    /// Those of the attempts that have run and been redirected. Nothing may wait for them in
    /// a slot, which they may need.
    redirected: HashMap<u32, Cost>,
    /// The attempts that do not fit until those in flight have ended, oldest first.
    waiting: VecDeque<Waiter>,
    /// How many true costs this run has seen.
    samples: usize,
}

struct Waiter {
    row: u32,
    estimate: Option<Cost>,
    admit: oneshot::Sender<Result<(), Error>>,
}

/// The source of the error of an attempt that has given its slot up, and should be made again.
#[derive(Debug)]
pub(super) struct Deferred;

impl fmt::Display for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it waits for the cost of a request that was redirected")
    }
}

impl std::error::Error for Deferred {}

impl Ledger {
    /// `None` unless the job adds up what it costs.
    pub(super) fn new(
        settings: &Settings,
        account: Account,
        journal: Option<Arc<Queue>>,
        handle: Handle,
    ) -> Option<Arc<Self>> {
        let ledger = Self {
            budget: settings.own_budget(),
            earlier: account.total,
            journal,
            handle,
            state: Mutex::new(State {
                account,
                ..State::default()
            }),
        };
        settings.is_billed().then(|| Arc::new(ledger))
    }

    pub(super) fn spending(&self) -> Spending {
        let total = self.state.lock().account.total;
        Spending {
            run: (total - self.earlier).amount(),
            total: total.amount(),
            budget: self.budget.map(Cost::amount),
        }
    }

    /// Waits until an attempt of `request` fits the budget, and fails if it never will.
    pub(super) async fn admit(&self, request: &Request) -> Result<(), Error> {
        let Some((row, bill)) = billed(request) else {
            return Ok(());
        };
        bill.begin_attempt();
        let (admit, admitted) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if let Some(estimate) = state.redirected.remove(&row) {
                state.held.insert(row, estimate);
                return Ok(());
            }
            let estimate = bill.estimate;
            state.waiting.push_back(Waiter {
                row,
                estimate,
                admit,
            });
            self.serve(state);
        }
        admitted.await.unwrap_or_else(|_| Err(no_room()))
    }

    /// Ends the row's attempt, with the cost that `cost` makes of its estimate.
    fn settle(&self, row: u32, bill: &Bill, cost: impl FnOnce(Cost) -> Cost) {
        let mut state = self.state.lock();
        let Some(estimate) = state
            .held
            .remove(&row)
            .or_else(|| state.redirected.remove(&row))
        else {
            return state.waiting.retain(|waiter| waiter.row != row);
        };
        let (stated, account) = (bill.latest(), &mut state.account);
        account.total = account.total - estimate + stated.unwrap_or_else(|| cost(estimate));
        account.highest = account.highest.max(stated);
        state.samples += usize::from(stated.is_some());
        self.serve(state);
    }

    fn redirect(&self, row: u32) {
        let mut state = self.state.lock();
        if let Some(estimate) = state.held.remove(&row) {
            state.redirected.insert(row, estimate);
            self.serve(state);
        }
    }

    /// Lets the waiting attempts go while they fit, and stops the run once none ever will.
    fn serve(&self, mut state: MutexGuard<'_, State>) {
        let mut admitted = Vec::new();
        while let Some(estimate) = state.next_to_fit(self.budget)
            && let Some(waiter) = state.waiting.pop_front()
        {
            state.account.total = state.account.total + estimate;
            state.held.insert(waiter.row, estimate);
            admitted.push(waiter.admit);
        }
        if let Some(journal) = &self.journal {
            journal.note(Entry::Account(state.account));
        }
        let is_stuck = state.held.is_empty() && !state.waiting.is_empty();
        let is_spent = is_stuck && state.redirected.is_empty();
        let is_blind = state.is_blind();
        let refused = is_stuck.then(|| std::mem::take(&mut state.waiting));
        drop(state);
        for admit in admitted {
            let _ = admit.send(Ok(()));
        }
        for waiter in refused.into_iter().flatten().filter(|_| !is_spent) {
            let _ = waiter.admit.send(Err(no_room().with_source(Deferred)));
        }
        if is_spent && is_blind {
            self.handle.fail(crate::ErrorKind::Settings.because(anyhow!(
                "a call may have run and `cost_from` has found no cost, so `budget` cannot be kept; check the pointer, or give an estimate with `cost`"
            )));
        } else if is_spent {
            self.handle.stop_because(Cause::BudgetSpent);
        }
    }
}

impl State {
    /// Whether the first attempt that waits has no estimate, and those before it have stated no cost.
    fn is_blind(&self) -> bool {
        let Account { total, highest } = self.account;
        let lacks_estimate = |waiter: &Waiter| waiter.estimate.is_none();
        highest.is_none()
            && total > Cost::default()
            && self.waiting.front().is_some_and(lacks_estimate)
    }

    /// The estimate of the first attempt that waits, if it may go.
    fn next_to_fit(&self, budget: Option<Cost>) -> Option<Cost> {
        let (Account { total, highest }, stated) = (self.account, self.waiting.front()?.estimate);
        let estimate = stated
            .or(highest)
            .or(budget.and(Some(BLIND)))
            .unwrap_or_default();
        // The highest cost so far is a guess, so no more attempts rest on it than it rests on.
        let is_sound = |budget| {
            stated.is_some()
                || total < budget
                    && !self.is_blind()
                    && self.held.len() + self.redirected.len() <= self.samples
        };
        let fits = |budget| total + estimate <= budget && is_sound(budget);
        budget.is_none_or(fits).then_some(estimate)
    }
}

impl Observer for Ledger {
    fn attempt(&self, attempt: &Attempt<'_>) {
        let Some((row, bill)) = billed(attempt.request) else {
            return;
        };
        let is_redirect = attempt.status.is_some_and(|status| status.is_redirection());
        if is_redirect && attempt.error.is_none() && attempt.may_have_run {
            return self.redirect(row);
        }
        self.settle(row, bill, |estimate| match attempt.may_have_run {
            true => estimate,
            false => Cost::default(),
        });
    }

    /// A redirect that led no further has left its attempt open.
    fn outcome(&self, outcome: &Outcome) {
        if let Some((row, bill)) = billed(&outcome.request) {
            self.settle(row, bill, |estimate| estimate);
        }
    }
}

fn no_room() -> Error {
    Error::new(ErrorKind::Cancelled, "the budget has no room for it")
}

/// A probe that the client adds to the batch has neither a row nor a bill.
fn billed(request: &Request) -> Option<(u32, &Bill)> {
    Some((request.data_ref::<Row>()?.id.number, Bill::of(request)?))
}
