//! Where a stream of rows becomes a stream of finished rows.

use std::sync::Arc;

use anyhow::anyhow;
use futures_util::StreamExt;
use reqflow::Client;

use super::guard::Guard;
use super::handoff::Requests;
use super::stop::{Cause, Stop};
use crate::bulk::{self, Packing};
use crate::output::{Layout, Queue, Record, is_disk_full};
use crate::report::Tally;

/// How the rows are sent.
pub(super) struct Sending {
    pub client: Client,
    pub concurrency: usize,
    pub ordered: bool,
    pub fail_fast: bool,
    pub packing: Option<Arc<Packing>>,
    pub keeps_bodies: bool,
}

impl Sending {
    /// Sends a request for each row, and gives `recorder` each row once it has finished.
    pub(super) async fn run(mut self, rows: Requests, recorder: &mut Recorder) {
        if let Some(packing) = self.packing.take() {
            return self.run_in_bulk(packing, rows, recorder).await;
        }
        let mut batch = self.client.batch_stream(rows).concurrency(self.concurrency);
        if self.fail_fast {
            batch = batch.fail_fast();
        }
        let mut outcomes = if self.ordered {
            batch.stream_ordered()
        } else {
            batch.stream()
        };
        let handle = outcomes.handle();
        recorder.stop.attach(move || handle.stop());
        while let Some(outcome) = outcomes.next().await {
            recorder.record(Record::from(&outcome)).await;
        }
    }

    async fn run_in_bulk(self, packing: Arc<Packing>, rows: Requests, recorder: &mut Recorder) {
        let (can_stall, keeps_bodies) = (rows.can_stall(), self.keeps_bodies);
        let bulk = packing.bulk(&self.client, rows, can_stall);
        let mut bulk = bulk.concurrency(self.concurrency);
        if self.fail_fast {
            bulk = bulk.fail_fast();
        }
        if recorder.has_journal {
            let (queue, layout) = (recorder.queue.clone(), recorder.layout.clone());
            let guard = Guard { queue, layout };
            bulk = bulk.inspect(move |outcome| guard.keep(bulk::record(outcome, keeps_bodies)));
        }
        let mut outcomes = if self.ordered {
            bulk.stream_ordered()
        } else {
            bulk.stream()
        };
        let handle = outcomes.handle();
        recorder.stop.attach(move || handle.stop());
        while let Some(outcome) = outcomes.next().await {
            recorder.record(bulk::record(&outcome, keeps_bodies)).await;
        }
    }
}

/// Counts finished rows, and queues their records for writing.
pub(super) struct Recorder {
    pub layout: Arc<Layout>,
    pub queue: Arc<Queue>,
    pub has_journal: bool,
    pub stop: Arc<Stop>,
    pub tally: Tally,
    pub text: Vec<u8>,
}

impl Recorder {
    /// Waits only if the output has fallen behind.
    pub(super) async fn record(&mut self, record: Record<'_>) {
        if let Some(error) = record.error.filter(|error| is_disk_full(error)) {
            let message = format!("{error:#}");
            self.stop.because(Cause::Error(anyhow!(
                "{}",
                self.layout.secrets.hide(&message)
            )));
        }
        if record.is_left_for_later() {
            return;
        }
        if let Err(error) = self.layout.write(record, &mut self.text) {
            return self.stop.because(Cause::Error(error.into()));
        }
        self.tally.count(record);
        let stored = self.has_journal.then(|| record.stored(&self.text));
        if let Some(room) = self.queue.record(stored, &self.text) {
            let _ = room.await;
        }
    }
}
