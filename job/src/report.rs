//! What a run has done: so far, and in the end.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use reqflow_core::ErrorKind;

use crate::output::Record;
use crate::reasons::{Reason, Reasons};
use crate::restart::{Fate, History, Mark};
use crate::secrets::Secrets;
use crate::warning::Warning;

/// Failures are counted for no more hosts than this, to keep memory flat.
const MAX_HOSTS: usize = 100_000;

/// What a run's rows came to.
///
/// ```
/// # use reqflow_core::testing::{Mock, Reply};
/// use reqflow_job::{Job, Settings, Source};
///
/// # let gone = Reply::status(404).body(r#"{"message":"no such user"}"#);
/// # let mock = Mock::new().on("https://", [Reply::ok("")]).on("https://api.example/users/2", [gone]);
/// # let client = reqflow_core::Client::builder(mock.clone(), reqflow_runtime_smol::Smol::new()).build().unwrap();
/// # smol::block_on(async {
/// let urls = Source::reader(&b"https://api.example/users/1\nhttps://api.example/users/2\n"[..]);
/// let settings = Settings { body: Some(true), ..Settings::default() };
/// let report = Job::new(urls, settings)?.run(&client).await?;
///
/// assert_eq!((report.done, report.failed, report.statuses[&404]), (2, 1, 1));
/// assert_eq!(report.reasons()[0].words, "the server answered 404 Not Found: no such user");
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The rows that got their record in this run.
    pub done: u64,
    /// How many of those failed.
    pub failed: u64,
    /// How many of them were not sent, and got the record of an earlier row with their id.
    pub repeated: u64,
    /// The pages that it has written, if the settings have `next` or `items`.
    pub pages: u64,
    /// The items on those, if they have `items`.
    pub items: u64,
    /// The rows that earlier runs did.
    pub earlier: u64,
    /// How many of those failed.
    pub earlier_failed: u64,
    /// How many of the failed rows, of any run, may have run and must not run twice. Only
    /// [`retry_unknown`](crate::Settings::retry_unknown) redoes those.
    pub unknown: u64,
    /// How many of this run's rows ended in each status.
    pub statuses: BTreeMap<u16, u64>,
    /// How many of them failed, by their record's kind of error.
    pub errors: BTreeMap<&'static str, u64>,
    /// How many of them failed, by host. [`Secrets`](crate::Secrets) are not hidden in the names.
    pub failures_by_host: HashMap<String, u64>,
    /// The rows that a server's trouble left for a later run, by the kind of trouble. They have no
    /// record. Without a journal there are none, since such rows then fail.
    pub postponed: Vec<Postponed>,
    /// What it has cost, if the settings have `cost_from` or a `budget`.
    pub cost: Option<Spending>,
    /// How long it sent for.
    pub elapsed: Duration,
    /// Whether every row of the job now has its record.
    pub is_complete: bool,
    /// Whether it was told to [stop](crate::Handle::stop).
    pub was_stopped: bool,
    /// Whether it left rows for later because they could have taken the job past its budget.
    pub is_budget_spent: bool,
    /// Whether its output has a journal, so that a later run can go on from it.
    pub can_resume: bool,
    /// Whether its records are of a format in which a later run can redo the failed rows.
    pub can_retry: bool,
    /// The warnings that no [listener](crate::Job::on_warning) heard.
    pub warnings: Vec<Warning>,
    pub(crate) reasons: Reasons,
}

impl Report {
    pub(crate) fn after(history: &History) -> Self {
        let has_failed = |mark| matches!(mark, Mark::Failed | Mark::Unsent | Mark::Unknown);
        Self {
            earlier: history.rows(Mark::has_record).count() as u64,
            earlier_failed: history.rows(has_failed).count() as u64,
            unknown: history.rows(|mark| mark == Mark::Unknown).count() as u64,
            ..Self::default()
        }
    }

    /// Whether any row of the job has failed, in this run or an earlier one.
    pub fn has_failures(&self) -> bool {
        self.earlier_failed + self.failed > 0
    }

    /// Why this run's rows failed, with the commonest reason first. Of very many different
    /// reasons, the rarest are left out.
    pub fn reasons(&self) -> Vec<&Reason> {
        self.reasons.ranked()
    }

    pub(crate) fn postpone(&mut self, record: Record<'_>, secrets: &Secrets) {
        let Some(error) = record.error else { return };
        if let Some(known) = self
            .postponed
            .iter_mut()
            .find(|known| known.kind == error.kind())
        {
            known.rows += 1;
            return;
        }
        let host = record.request.host().map(|host| host.to_string());
        let secrets = secrets.with(record.request);
        self.postponed.push(Postponed {
            kind: error.kind(),
            rows: 1,
            host: secrets.hide(&host.unwrap_or_default()).into(),
            message: secrets.hide(&error.to_string()).into(),
            until: error
                .retry_after()
                .and_then(|wait| SystemTime::now().checked_add(wait)),
        });
    }

    /// Counts a row that gets another's record.
    pub(crate) fn count_duplicate(&mut self, fate: Fate) {
        self.done += 1;
        self.repeated += 1;
        self.failed += u64::from(fate.is_failure());
        self.unknown += u64::from(fate == Fate::Unknown);
    }

    pub(crate) fn count(&mut self, record: Record<'_>, secrets: &Secrets) {
        self.done += 1;
        if let Some(response) = record.response {
            *self.statuses.entry(response.status().as_u16()).or_default() += 1;
        }
        let Some(kind) = record.error_kind() else {
            return;
        };
        self.failed += 1;
        self.unknown += u64::from(record.fate().is_unrepeatable());
        self.reasons.count(record, secrets);
        *self.errors.entry(kind).or_default() += 1;
        if let Some(host) = record.request.host().map(|host| host.to_string())
            && (self.failures_by_host.len() < MAX_HOSTS
                || self.failures_by_host.contains_key(&host))
        {
            *self.failures_by_host.entry(host).or_default() += 1;
        }
    }
}

/// What a job has cost. An attempt that may have run, and whose reply states no cost, counts its
/// estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Spending {
    /// In this run.
    pub run: f64,
    /// In all its runs.
    pub total: f64,
    /// This shard's part of the budget.
    pub budget: Option<f64>,
}

/// Rows that were left for a later run, because of trouble that outlasted the client's patience.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Postponed {
    /// [`Denied`](ErrorKind::Denied), [`Throttled`](ErrorKind::Throttled) or
    /// [`HostDown`](ErrorKind::HostDown).
    pub kind: ErrorKind,
    /// How many rows.
    pub rows: u64,
    /// The first one's host.
    pub host: String,
    /// Its error, which quotes the server, with secrets hidden.
    pub message: String,
    /// When that server said to come back, if it did.
    pub until: Option<SystemTime>,
}

/// How far a run has got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The rows that earlier runs did.
    pub earlier: u64,
    /// The rows that have got their record in this run.
    pub done: u64,
    /// How many of those failed.
    pub failed: u64,
    /// The pages that this run has written, if the job has pages.
    pub pages: u64,
    /// All the job's rows, once they have been read or [estimated](crate::Run::estimate_total).
    pub total: Option<u64>,
}

/// What a [dry run](crate::Job::dry_run) found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DryRun {
    /// The rows that would be sent.
    pub good: u64,
    /// The rows that would fail unsent.
    pub bad: u64,
    /// The rows that would get the record of an earlier row with their id.
    pub repeated: u64,
    /// The sum of the good rows' estimates, if the settings have `cost_from` or a `budget`.
    pub cost: Option<f64>,
    /// Whether every row was checked. It ends early if it writes to a pipe whose reader has gone.
    pub is_complete: bool,
    /// The warnings that no [listener](crate::Job::on_warning) heard.
    pub warnings: Vec<Warning>,
}
