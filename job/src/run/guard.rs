//! Journalling each attempt that a later run has to know of, before it is sent.

use std::sync::{Arc, Once};
use std::time::Duration;

use futures_util::FutureExt;
use reqflow_core::{Attempt, BoxFuture, Error, ErrorKind, Observer, Outcome, Request, Spawner};

use super::plan::Plan;
use super::quota::Quotas;
use crate::bulk::Packed;
use crate::output::{Layout, Queue, Record};
use crate::restart::{Entry, SentKey, Spent, Timestamp};
use crate::row::{Journalled, Row};
use crate::warning::{Warning, Warnings};

/// A shorter wait for a rate goes unmentioned.
const WORTH_A_WARNING: Duration = Duration::from_secs(2);

/// Tells the journal what becomes of each request that must not run twice, or that a rate counts.
pub(super) struct Guard {
    queue: Arc<Queue>,
    layout: Arc<Layout>,
    quotas: Quotas,
    clock: Arc<dyn Spawner>,
    warnings: Warnings,
    warned: Once,
    /// Whether a ledger's total has to be written before each attempt, and whether synced.
    is_billed: bool,
    has_budget: bool,
}

pub(super) type Wait = BoxFuture<'static, Result<(), Error>>;

impl Guard {
    pub(super) fn new(
        plan: &Plan,
        spent: Spent,
        queue: Arc<Queue>,
        clock: Arc<dyn Spawner>,
    ) -> Self {
        Self {
            queue,
            layout: plan.layout.clone(),
            quotas: Quotas::new(&plan.settings.rates, spent),
            clock,
            warnings: plan.input.warnings.clone(),
            warned: Once::new(),
            is_billed: plan.settings.is_billed(),
            has_budget: plan.settings.budget.is_some(),
        }
    }

    /// What an attempt has to wait for: what earlier runs spent, and then its entries.
    pub(super) fn before_send(self: &Arc<Self>, request: &Request) -> Option<Wait> {
        let wait = self.quotas.book(request);
        // The journal must have a page's record before it hears that the next one is being sent.
        let follows_page = runs_once(request) && rows(request).any(|row| row.page > 1);
        if wait.is_zero() && !follows_page {
            return self.journal(request);
        }
        if wait >= WORTH_A_WARNING {
            self.warned
                .call_once(|| self.warnings.give(Warning::WaitingForRates(wait)));
        }
        let (this, request) = (self.clone(), request.clone());
        Some(Box::pin(async move {
            this.clock.sleep_until(this.clock.now() + wait).await;
            if follows_page && !this.queue.flush(false).await {
                return Err(unwritten());
            }
            match this.journal(&request) {
                Some(written) => written.await,
                None => Ok(()),
            }
        }))
    }

    fn journal(&self, request: &Request) -> Option<Wait> {
        let (spend, runs_once) = (self.quotas.spend(request), runs_once(request));
        if let Some(spend) = spend {
            self.queue.note(Entry::Spent(spend));
        }
        if runs_once {
            let is_alone = rows(request).count() == 1;
            rows(request).for_each(|row| self.before_attempt(row, is_alone));
        }
        // A double send or an overspent budget is worth a sync. An overspent rate is not.
        let has_entries = runs_once || spend.is_some() || self.is_billed;
        let written = has_entries.then(|| self.queue.flush(runs_once || self.has_budget))?;
        Some(
            written
                .map(move |is_written| is_written.then_some(()).ok_or_else(unwritten))
                .boxed(),
        )
    }

    /// A key vouches only for a row that goes alone, since no later run would pack the same rows.
    fn before_attempt(&self, row: &Row, is_alone: bool) {
        let mut state = row.journalled.lock();
        if matches!(*state, Journalled::Nothing | Journalled::Cleared) {
            *state = Journalled::Sending;
            self.queue
                .note(match row.idempotency_key.filter(|_| is_alone) {
                    Some(checksum) => {
                        let at = Timestamp::now();
                        Entry::SendingWithKey(row.id, SentKey { checksum, at })
                    }
                    None => Entry::Sending(row.id),
                });
        }
    }

    fn after_attempt(&self, row: &Row, is_safe_to_repeat: bool) {
        let mut state = row.journalled.lock();
        if *state == Journalled::Sending {
            *state = Journalled::MayHaveRun;
            drop(state);
            if is_safe_to_repeat {
                self.clear(row);
            }
        }
    }

    /// Notes that the row is safe to send again, whatever its attempts did.
    pub(super) fn clear(&self, row: &Row) {
        let mut state = row.journalled.lock();
        if *state == Journalled::MayHaveRun {
            *state = Journalled::Cleared;
            self.queue.note(Entry::Cleared(row.id));
        }
    }

    /// Copies the record to the journal, once, if the request could not be sent again.
    pub(super) fn keep(&self, record: Record<'_>) {
        if !record.fate().is_unrepeatable() || record.is_left_for_later() || record.is_postponed() {
            return;
        }
        // The pages before it could be lost, and a row that repeats an id has no result of its own.
        if record.row.page > 0 || record.row.original.is_some() {
            return;
        }
        let before = std::mem::replace(&mut *record.row.journalled.lock(), Journalled::Kept);
        let mut text = Vec::new();
        if before != Journalled::Kept && self.layout.write(record, &mut text).is_ok() {
            self.queue.note(Entry::Kept(record.stored(&text), &text));
        }
    }
}

impl Observer for Guard {
    fn attempt(&self, attempt: &Attempt<'_>) {
        if self.is_billed
            && let Some((spend, cost)) = self.quotas.correct(attempt.request)
        {
            self.queue.note(Entry::Corrected(spend, cost));
        }
        if runs_once(attempt.request) {
            let is_safe_to_repeat = !attempt.may_have_run || attempt.is_vouched_for;
            rows(attempt.request).for_each(|row| self.after_attempt(row, is_safe_to_repeat));
        }
    }

    fn outcome(&self, outcome: &Outcome) {
        // Packed rows are kept one by one, once the reply has been taken apart.
        if outcome.request.data_ref::<Packed>().is_none() {
            self.keep(outcome.into());
        }
    }
}

fn unwritten() -> Error {
    Error::new(ErrorKind::Cancelled, "the journal cannot be written")
}

/// Whether it must not run twice: now, or once its key has expired.
fn runs_once(request: &Request) -> bool {
    !request.is_idempotent()
        || request
            .data_ref::<Row>()
            .is_some_and(|row| row.idempotency_key.is_some())
}

/// The rows that a request carries. A pack also has its first row's data, so it is looked for first.
/// A probe that the client adds to the batch may carry none.
fn rows(request: &Request) -> impl Iterator<Item = &Row> {
    let packed = request.data_ref::<Packed>();
    let requests = packed.map_or(std::slice::from_ref(request), |packed| &packed.0);
    requests.iter().filter_map(Request::data_ref)
}
