//! Where a stream of rows becomes a stream of finished rows.

use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use reqflow_core::handoff::Receiver;
use reqflow_core::{Batch, Client, Outcomes, Request};

use super::checks::Checks;
use super::dispatch::Lanes;
use super::feed::Feed;
use super::grouping::Grouper;
use super::plan::Plan;
use super::recorder::Recorder;
use super::rounds::Rounds;
use super::ruling::Reviewer;
use crate::bulk::{self, Packing};
use crate::output::Record;
use crate::request::with_token;
use crate::row::Row;
use crate::settings::Settings;

/// How the rows are sent.
pub(super) struct Sending {
    settings: Arc<Settings>,
    /// Whether records are written in order as they come, and not only sorted at the end.
    pub ordered: bool,
    packing: Option<Arc<Packing>>,
    can_stall: bool,
    pub lanes: Lanes,
    checks: Arc<Checks>,
}

impl Sending {
    pub(super) fn new(plan: &Plan, checks: Checks) -> Self {
        let settings = plan.settings.clone();
        // A page that was held back would be lost at a crash, so a file of them is sorted instead.
        let is_sorted_later = settings.shuffle || settings.has_pages() && checks.guard.is_some();
        let ordered = settings.ordered && !is_sorted_later;
        Self {
            ordered,
            can_stall: plan.input.can_stall(),
            lanes: match &settings.url {
                _ if ordered || settings.bulk.is_some() => Lanes::Off,
                Some(url) if has_fixed_host(url) => Lanes::ByKey,
                _ => Lanes::ByHostAndKey,
            },
            packing: plan.planner.packing.clone(),
            checks: Arc::new(checks),
            settings,
        }
    }

    /// What regroups the rows by host, unless their order means something or they come slowly.
    pub(super) fn grouper(&self) -> Option<Grouper> {
        let keeps_order = self.settings.shuffle || self.settings.fail_fast || self.can_stall;
        (self.lanes == Lanes::ByHostAndKey && !keeps_order)
            .then(|| Grouper::new(self.settings.slots()))
    }

    /// Sends a request for each row, and gives `recorder` each row once it has finished.
    pub(super) async fn run(
        mut self,
        client: &Client,
        rows: Receiver<Request>,
        feed: Arc<Feed>,
        recorder: &mut Recorder,
    ) {
        let settings = &self.settings;
        // The client would take a row that repeats an id, and so is not sent, for a failure.
        let needs_rounds = settings.has_pages()
            || settings.item_error.is_some()
            || settings.token_command.is_some()
            || settings.is_billed()
            || settings.id.is_some() && settings.fail_fast;
        match self.packing.take() {
            Some(packing) => self.run_in_bulk(client, packing, rows, recorder).await,
            None if needs_rounds => self.run_in_rounds(client, rows, feed, recorder).await,
            None => self.run_once_each(client, rows, recorder).await,
        }
    }

    fn batch(
        &self,
        client: &Client,
        rows: impl Stream<Item = Request> + Send + 'static,
    ) -> Batch<'static> {
        let checks = self.checks.clone();
        let mut batch = match checks.token.clone() {
            Some(token) => with_token(client, token).batch_stream(rows),
            None => client.batch_stream(rows),
        };
        if let Some(ledger) = checks.ledger.clone() {
            batch = batch.observe(ledger);
        }
        let batch = batch.concurrency(self.settings.slots());
        batch.before_send(move |request| checks.before_send(request))
    }

    fn stoppable<T>(&self, outcomes: Outcomes<'static, T>) -> Outcomes<'static, T> {
        let handle = outcomes.handle();
        self.checks.handle.attach(move || handle.stop());
        outcomes
    }

    /// Each row is one request, and the client's outcome is the last word on it.
    async fn run_once_each(
        self,
        client: &Client,
        rows: Receiver<Request>,
        recorder: &mut Recorder,
    ) {
        let mut batch = self.batch(client, rows);
        if let Some(guard) = self.checks.guard.clone() {
            batch = batch.observe(guard);
        }
        if self.settings.fail_fast {
            batch = batch.fail_fast();
        }
        let mut outcomes = self.stoppable(match self.ordered {
            true => batch.stream_ordered(),
            false => batch.stream(),
        });
        while let Some(outcome) = outcomes.next().await {
            recorder.record(Record::from(&outcome), None).await;
        }
    }

    /// A row may take several requests, and fail though the client has accepted its reply.
    async fn run_in_rounds(
        self,
        client: &Client,
        rows: Receiver<Request>,
        feed: Arc<Feed>,
        recorder: &mut Recorder,
    ) {
        let reviewer = Arc::new(Reviewer {
            settings: self.settings.clone(),
            guard: self.checks.guard.clone(),
            handle: self.checks.handle.clone(),
            rulings: Default::default(),
        });
        // A next page waits behind every row that has begun, and its cursor may expire. Lanes keep
        // those few, and without them this does.
        let has_lanes = match self.lanes {
            Lanes::Off => false,
            Lanes::ByKey => self.settings.limit_key.is_some(),
            Lanes::ByHostAndKey => true,
        };
        let most_open = match self.settings.next.is_some() && !has_lanes {
            true => self.settings.slots().saturating_mul(2),
            false => usize::MAX,
        };
        let rounds = Rounds::new(reviewer.clone(), feed, self.ordered, most_open);
        let batch = self.batch(client, rounds.pace(rows)).observe(reviewer);
        rounds.run(self.stoppable(batch.stream()), recorder).await;
    }

    async fn run_in_bulk(
        self,
        client: &Client,
        packing: Arc<Packing>,
        rows: Receiver<Request>,
        recorder: &mut Recorder,
    ) {
        let bulk = packing.bulk(client, rows, self.can_stall);
        let mut bulk = bulk.concurrency(self.settings.slots());
        if self.settings.fail_fast {
            bulk = bulk.fail_fast();
        }
        if let Some(guard) = self.checks.guard.clone() {
            let (checks, clearer) = (self.checks.clone(), guard.clone());
            bulk = bulk.observe(guard.clone());
            bulk = bulk.before_send(move |request| checks.before_send(request));
            bulk = bulk.inspect_repeatable(move |row| clearer.clear(Row::of(row)));
            bulk = bulk.inspect(move |outcome| guard.keep(bulk::record(outcome)));
        }
        let mut outcomes = if self.ordered {
            bulk.stream_ordered()
        } else {
            bulk.stream()
        };
        let handle = outcomes.handle();
        self.checks.handle.attach(move || handle.stop());
        while let Some(outcome) = outcomes.next().await {
            recorder.record(bulk::record(&outcome), None).await;
        }
    }
}

/// Whether no row can change the host of this URL template.
fn has_fixed_host(url: &str) -> bool {
    let url = url.replace("{{env.", "");
    let after_scheme = url
        .split_once("://")
        .filter(|(scheme, _)| !scheme.contains("{{"));
    let mut parts = after_scheme
        .map_or(&*url, |(_, rest)| rest)
        .split(['/', '?']);
    parts.next().is_some_and(|host| !host.contains("{{"))
}
