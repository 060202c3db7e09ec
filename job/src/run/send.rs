//! Where a stream of rows becomes a stream of finished rows.

use std::sync::Arc;

use anyhow::anyhow;
use futures_util::StreamExt;
use reqflow_core::handoff::Receiver;
use reqflow_core::{Client, Request};

use super::dispatch::Lanes;
use super::guard::Guard;
use super::handle::{Cause, Handle};
use super::plan::Plan;
use crate::bulk::{self, Packing};
use crate::error::ErrorKind;
use crate::lane::Place;
use crate::output::{Layout, Queue, Record, is_disk_full};
use crate::report::Report;
use crate::request::Replies;
use crate::row::Row;

/// How the rows are sent.
pub(super) struct Sending {
    concurrency: usize,
    ordered: bool,
    fail_fast: bool,
    packing: Option<Arc<Packing>>,
    keeps_bodies: bool,
    can_stall: bool,
    pub lanes: Lanes,
    guard: Option<Arc<Guard>>,
}

impl Sending {
    pub(super) fn new(plan: &Plan, guard: Option<Arc<Guard>>) -> Self {
        let settings = &plan.settings;
        let ordered = settings.ordered && !settings.shuffle;
        Self {
            concurrency: settings.slots(),
            ordered,
            can_stall: plan.input.can_stall(),
            lanes: match &settings.url {
                _ if ordered || settings.bulk.is_some() => Lanes::Off,
                Some(url) if has_fixed_host(url) => Lanes::ByKey,
                _ => Lanes::ByHostAndKey,
            },
            fail_fast: settings.fail_fast,
            packing: plan.planner.packing.clone(),
            keeps_bodies: plan.planner.replies != Replies::None,
            guard,
        }
    }

    /// Sends a request for each row, and gives `recorder` each row once it has finished.
    pub(super) async fn run(
        mut self,
        client: &Client,
        rows: Receiver<Request>,
        recorder: &mut Recorder,
    ) {
        if let Some(packing) = self.packing.take() {
            return self.run_in_bulk(client, packing, rows, recorder).await;
        }
        let mut batch = client.batch_stream(rows).concurrency(self.concurrency);
        if let Some(guard) = &self.guard {
            batch = batch.observe(guard.clone());
        }
        batch = batch.before_send(move |request| {
            let place = request.data_ref::<Row>().and_then(|row| row.place.as_ref());
            place.into_iter().for_each(Place::leave);
            self.guard.as_ref()?.before_send(request)
        });
        if self.fail_fast {
            batch = batch.fail_fast();
        }
        let mut outcomes = if self.ordered {
            batch.stream_ordered()
        } else {
            batch.stream()
        };
        let handle = outcomes.handle();
        recorder.handle.attach(move || handle.stop());
        while let Some(outcome) = outcomes.next().await {
            recorder.record(Record::from(&outcome)).await;
        }
    }

    async fn run_in_bulk(
        self,
        client: &Client,
        packing: Arc<Packing>,
        rows: Receiver<Request>,
        recorder: &mut Recorder,
    ) {
        let (can_stall, keeps_bodies) = (self.can_stall, self.keeps_bodies);
        let bulk = packing.bulk(client, rows, can_stall);
        let mut bulk = bulk.concurrency(self.concurrency);
        if self.fail_fast {
            bulk = bulk.fail_fast();
        }
        if let Some(guard) = self.guard {
            let (hook, clearer) = (guard.clone(), guard.clone());
            bulk = bulk.observe(guard.clone());
            bulk = bulk.before_send(move |request| hook.before_send(request));
            bulk = bulk.inspect_repeatable(move |row| clearer.clear(Row::of(row)));
            bulk = bulk.inspect(move |outcome| guard.keep(bulk::record(outcome, keeps_bodies)));
        }
        let mut outcomes = if self.ordered {
            bulk.stream_ordered()
        } else {
            bulk.stream()
        };
        let handle = outcomes.handle();
        recorder.handle.attach(move || handle.stop());
        while let Some(outcome) = outcomes.next().await {
            recorder.record(bulk::record(&outcome, keeps_bodies)).await;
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

/// Counts finished rows, and queues their records for writing.
pub(super) struct Recorder {
    pub layout: Arc<Layout>,
    pub queue: Arc<Queue>,
    pub handle: Handle,
    pub report: Report,
    pub text: Vec<u8>,
}

impl Recorder {
    /// Waits only if the output has fallen behind.
    pub(super) async fn record(&mut self, record: Record<'_>) {
        if let Some(error) = record.error.filter(|error| is_disk_full(error)) {
            let message = anyhow!("{}", self.layout.secrets.hide(&format!("{error:#}")));
            self.handle
                .stop_because(Cause::Error(ErrorKind::Save.because(message)));
        }
        if self.report.can_resume && record.is_postponed() {
            return self.report.postpone(record, &self.layout.secrets);
        }
        if record.is_left_for_later() {
            return;
        }
        if let Err(error) = self.layout.write(record, &mut self.text) {
            return self
                .handle
                .stop_because(Cause::Error(ErrorKind::Output.because(error)));
        }
        self.report.count(record, &self.layout.secrets);
        self.handle.publish(&self.report);
        let stored = self.report.can_resume.then(|| record.stored(&self.text));
        if let Some(room) = self.queue.record(stored, &self.text) {
            let _ = room.await;
        }
    }
}
