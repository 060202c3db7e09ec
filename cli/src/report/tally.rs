//! Counting the rows as they finish.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::output::Record;
use crate::restart::{History, Mark};

/// Failures are counted for no more hosts than this, to keep memory flat.
const MAX_HOSTS: usize = 100_000;

/// What this run's rows came to.
pub(crate) struct Tally {
    pub(super) started: Instant,
    pub(super) counters: Arc<Counters>,
    /// The rows that earlier runs did, and how many of them failed.
    pub(super) earlier: u64,
    pub(super) earlier_failed: u64,
    pub(super) statuses: BTreeMap<u16, u64>,
    pub(super) errors: BTreeMap<&'static str, u64>,
    pub(super) failures_by_host: HashMap<String, u64>,
}

/// The counts that other threads watch.
#[derive(Default)]
pub(crate) struct Counters {
    pub(super) done: AtomicU64,
    pub(super) failed: AtomicU64,
    /// The rows for this run to do, once the input has been read to its end.
    pub(super) total: OnceLock<u64>,
}

impl Counters {
    pub(crate) fn set_total(&self, rows: u64) {
        self.total.get_or_init(|| rows);
    }
}

impl Tally {
    pub(crate) fn new(history: &History) -> Self {
        let has_failed = |mark| matches!(mark, Mark::Failed | Mark::Unknown);
        Self {
            started: Instant::now(),
            counters: Arc::default(),
            earlier: history.rows(Mark::has_record).count() as u64,
            earlier_failed: history.rows(has_failed).count() as u64,
            statuses: BTreeMap::new(),
            errors: BTreeMap::new(),
            failures_by_host: HashMap::new(),
        }
    }

    pub(crate) fn counters(&self) -> Arc<Counters> {
        self.counters.clone()
    }

    pub(crate) fn count(&mut self, record: Record<'_>) {
        self.counters.done.fetch_add(1, Relaxed);
        if let Some(response) = record.response {
            *self.statuses.entry(response.status().as_u16()).or_default() += 1;
        }
        let Some(kind) = record.error_kind() else {
            return;
        };
        self.counters.failed.fetch_add(1, Relaxed);
        *self.errors.entry(kind).or_default() += 1;
        if let Some(host) = record.request.host().map(|host| host.to_string())
            && (self.failures_by_host.len() < MAX_HOSTS
                || self.failures_by_host.contains_key(&host))
        {
            *self.failures_by_host.entry(host).or_default() += 1;
        }
    }

    /// Whether the input was read to its end, and each of its rows was counted.
    pub(crate) fn has_every_row(&self) -> bool {
        self.counters.total.get() == Some(&self.counters.done.load(Relaxed))
    }

    /// Whether any row of the job has failed, in this run or an earlier one.
    pub(crate) fn has_failures(&self) -> bool {
        self.earlier_failed > 0 || !self.errors.is_empty()
    }
}
