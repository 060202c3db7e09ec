//! What the client cannot tell of an outcome: an error inside its reply, or that it should go again.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqflow_core::{Attempt, Error, ErrorKind, Observer, Outcome, Priority, Request, Retry};

use super::guard::Guard;
use super::handle::{Cause, Handle};
use super::ledger::Deferred;
use crate::item::ItemError;
use crate::json::Document;
use crate::output::{Effort, Record};
use crate::request::TokenUse;
use crate::row::Row;
use crate::settings::Settings;

/// How long a request stays out of the way of one whose cost it waits for.
const DEFERRAL: Duration = Duration::from_millis(100);

/// Rules on outcomes. As an observer it tells the journal before their slots are used again.
pub(super) struct Reviewer {
    pub settings: Arc<Settings>,
    pub guard: Option<Arc<Guard>>,
    pub handle: Handle,
    /// On the outcomes that are on their way to the job, by their rows' numbers. One that is simply
    /// over has none.
    pub rulings: Mutex<HashMap<u32, Ruling>>,
}

pub(super) enum Ruling {
    /// The request is over. With an error, it has failed though the client accepted its reply.
    Over(Option<Error>),
    Again(Request),
}

/// How often a request has gone again after an error in its reply.
struct ItemRetries(u32);

impl Reviewer {
    /// What was ruled when `outcome` was observed.
    pub(super) fn take_ruling(&self, outcome: &Outcome) -> Ruling {
        let number = Row::of(&outcome.request).id.number;
        let ruling = self.rulings.lock().remove(&number);
        ruling.unwrap_or(Ruling::Over(None))
    }

    fn rule(&self, outcome: &Outcome) -> Ruling {
        let record = Record::in_full(outcome);
        let again = |attempts| {
            let time = record.time;
            outcome.request.clone().data(Effort { attempts, time })
        };
        let reply = match &outcome.result {
            Ok(reply) => reply,
            Err(_) if !record.is_safe_to_repeat() => return Ruling::Over(None),
            Err(error) if error.source().is_some_and(|cause| cause.is::<Deferred>()) => {
                return Ruling::Again(again(record.attempts - 1).delay(DEFERRAL));
            }
            // At the back of the queue, it could find the new token stale too.
            Err(error)
                if error.kind() == ErrorKind::Status && TokenUse::was_stale(record.request) =>
            {
                return Ruling::Again(
                    again(record.attempts)
                        .delay(Duration::ZERO)
                        .priority(Priority::High),
                );
            }
            Err(_) => return Ruling::Over(None),
        };
        let error = self.settings.item_error.as_ref().and_then(|pointer| {
            let document = Document::of(reply);
            ItemError::read(&document.find(pointer)?, &self.settings.item_retry)
        });
        let Some(error) = error else {
            return Ruling::Over(None);
        };
        if let Some(guard) = self.guard.as_ref().filter(|_| error.is_transient) {
            guard.clear(record.row);
        }
        let retries = record.request.data_ref().map_or(0, |ItemRetries(n)| *n);
        if !error.is_transient || retries >= self.settings.item_retries.unwrap_or(0) {
            return Ruling::Over(Some(Error::new(ErrorKind::Item, error.message)));
        }
        let backoff = || Retry::default().wait_before(retries + 1, fastrand::f64());
        let wait = error.wait.unwrap_or_else(backoff);
        Ruling::Again(
            again(record.attempts)
                .delay(wait)
                .data(ItemRetries(retries + 1)),
        )
    }
}

impl Observer for Reviewer {
    fn attempt(&self, attempt: &Attempt<'_>) {
        self.guard.iter().for_each(|guard| guard.attempt(attempt));
    }

    fn outcome(&self, outcome: &Outcome) {
        let row = Row::of(&outcome.request);
        if row.original.is_some() {
            return;
        }
        let ruling = self.rule(outcome);
        if let Ruling::Over(fault) = &ruling {
            let record = Record::in_full(outcome).with_fault(fault.as_ref());
            self.guard.iter().for_each(|guard| guard.keep(record));
            if self.settings.fail_fast && !record.is_ok() {
                self.handle.stop_because(Cause::RowFailed);
            }
        }
        if !matches!(ruling, Ruling::Over(None)) {
            self.rulings.lock().insert(row.id.number, ruling);
        }
    }
}
