//! Watching a run, and ending it early.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::error::Error;
use crate::reasons::Reason;
use crate::report::{Progress, Report};

/// Watches and stops a [`Run`](crate::Run) from any task or thread.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

#[derive(Default)]
struct Shared {
    earlier: u64,
    done: AtomicU64,
    failed: AtomicU64,
    pages: AtomicU64,
    commonest_failure: Mutex<Option<Reason>>,
    /// The rows for this run to do, once the input has been read to its end.
    to_do: OnceLock<u64>,
    /// This shard's rows, if all shards are alike.
    estimate: OnceLock<u64>,
    stop: Mutex<Stop>,
}

#[derive(Default)]
struct Stop {
    causes: Vec<Cause>,
    stop_sending: Option<Box<dyn FnOnce() + Send>>,
}

/// Why a run ends early.
pub(super) enum Cause {
    Asked,
    BudgetSpent,
    /// With `fail_fast`.
    RowFailed,
    /// The writer has the error.
    OutputFailed,
    Error(Error),
}

impl Cause {
    pub(super) fn into_error(self) -> Option<Error> {
        match self {
            Self::Error(error) => Some(error),
            Self::Asked | Self::BudgetSpent | Self::RowFailed | Self::OutputFailed => None,
        }
    }
}

impl Handle {
    pub(super) fn new(earlier: u64) -> Self {
        Self(Arc::new(Shared {
            earlier,
            ..Shared::default()
        }))
    }

    /// Starts nothing new, cancels the idempotent requests in flight, and lets the others finish.
    /// Rows that were cancelled or not reached get no record, so that a later run does them.
    pub fn stop(&self) {
        self.stop_because(Cause::Asked);
    }

    /// How far the run has got.
    pub fn progress(&self) -> Progress {
        let (earlier, done) = (self.0.earlier, self.0.done.load(Relaxed));
        let estimate = self.0.estimate.get().map(|&rows| rows.max(earlier + done));
        Progress {
            earlier,
            done,
            failed: self.0.failed.load(Relaxed),
            pages: self.0.pages.load(Relaxed),
            total: self.0.to_do.get().map(|rows| earlier + rows).or(estimate),
        }
    }

    /// What most of the failed rows so far have failed of.
    pub fn commonest_failure(&self) -> Option<Reason> {
        self.0.commonest_failure.lock().clone()
    }

    pub(super) fn publish(&self, report: &Report) {
        self.0.done.store(report.done, Relaxed);
        self.0.pages.store(report.pages, Relaxed);
        if self.0.failed.load(Relaxed) != report.failed {
            *self.0.commonest_failure.lock() = report.reasons.commonest().cloned();
            self.0.failed.store(report.failed, Relaxed);
        }
    }

    pub(super) fn estimate(&self, total: u64) {
        self.0.estimate.get_or_init(|| total);
    }

    pub(super) fn set_rows_to_do(&self, rows: u64) {
        self.0.to_do.get_or_init(|| rows);
    }

    /// Whether the input was read to its end, and each of its rows has a record.
    pub(super) fn has_every_row(&self) -> bool {
        self.0.to_do.get() == Some(&self.0.done.load(Relaxed))
    }

    pub(super) fn attach(&self, stop_sending: impl FnOnce() + Send + 'static) {
        self.update(|stop| stop.stop_sending = Some(Box::new(stop_sending)));
    }

    pub(super) fn stop_because(&self, cause: Cause) {
        self.update(|stop| stop.causes.push(cause));
    }

    pub(super) fn fail(&self, error: Error) {
        self.stop_because(Cause::Error(error));
    }

    /// Also lets go of the batch, which would keep its client alive.
    pub(super) fn take_causes(&self) -> Vec<Cause> {
        std::mem::take(&mut *self.0.stop.lock()).causes
    }

    fn update(&self, change: impl FnOnce(&mut Stop)) {
        let mut stop = self.0.stop.lock();
        change(&mut stop);
        let is_due = !stop.causes.is_empty();
        let stop_sending = stop.stop_sending.take_if(|_| is_due);
        // Stopping tells the observers of what it cancels, and they may come back here.
        drop(stop);
        if let Some(stop_sending) = stop_sending {
            stop_sending();
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.progress()).finish()
    }
}
