//! Counting finished rows, and queueing their records for writing.

use std::io;
use std::sync::Arc;

use anyhow::anyhow;

use super::handle::Handle;
use super::ledger::Ledger;
use super::namesakes::{Namesake, Namesakes};
use crate::error::ErrorKind;
use crate::output::{Layout, Queue, Record, is_disk_full};
use crate::report::Report;
use crate::restart::{Fate, Stored};
use crate::row::RowId;
use crate::warning::{Warning, Warnings};

pub(super) struct Recorder {
    pub layout: Arc<Layout>,
    pub queue: Arc<Queue>,
    pub handle: Handle,
    pub report: Report,
    pub warnings: Warnings,
    /// Only if rows have ids.
    pub namesakes: Option<Namesakes>,
    /// The ledger, until a reply has lacked the cost that it should state.
    pub expects_costs: Option<Arc<Ledger>>,
    /// The records in hand.
    pub text: Vec<u8>,
}

impl Recorder {
    /// Writes what comes before the first record.
    pub(super) fn begin(&mut self) -> io::Result<()> {
        let header = self.layout.header()?;
        if !header.is_empty() {
            let stored = Stored::new(RowId::default(), Fate::Succeeded, &header);
            if let Some(namesakes) = &mut self.namesakes {
                namesakes.add(stored, &header)?;
            }
            let stored = self.report.can_resume.then_some(stored);
            self.queue.record(stored, &[], &header);
        }
        Ok(())
    }

    /// Waits only if the output has fallen behind.
    pub(super) async fn record(&mut self, record: Record<'_>) {
        if let Err(error) = self.try_record(record).await {
            self.handle.fail(ErrorKind::Output.because(error));
        }
    }

    async fn try_record(&mut self, record: Record<'_>) -> io::Result<()> {
        if let Some(error) = record.error.filter(|error| is_disk_full(error)) {
            let message = anyhow!("{}", self.layout.secrets.hide(&format!("{error:#}")));
            self.handle.fail(ErrorKind::Save.because(message));
        }
        if self.report.can_resume && record.is_postponed() {
            self.report.postpone(record, &self.layout.secrets);
            return Ok(());
        }
        if record.is_left_for_later() {
            return Ok(());
        }
        self.text.clear();
        self.layout.write(record, &mut self.text)?;
        if let Some(original) = record.row().original {
            return Box::pin(self.repeat(original.get(), record.row().id)).await;
        }
        self.check_cost(record);
        self.report.count(record, &self.layout.secrets);
        self.handle.publish(&self.report);
        let is_indexed = self.report.can_resume || self.namesakes.is_some();
        let stored = is_indexed.then(|| record.stored(&self.text));
        let waiting = self.queue_text(stored, &[]).await?;
        if let Some(stored) = stored.filter(|_| !waiting.is_empty()) {
            let original = self.text.clone();
            for namesake in waiting {
                Box::pin(self.copy(&original, stored.fate, namesake)).await?;
            }
        }
        Ok(())
    }

    /// Queues the text in hand, and returns the rows that were waiting for it.
    async fn queue_text(
        &mut self,
        stored: Option<Stored>,
        note: &[u8],
    ) -> io::Result<Vec<Namesake>> {
        let waiting = match (&mut self.namesakes, stored) {
            (Some(namesakes), Some(stored)) => namesakes.add(stored, &self.text)?,
            _ => Vec::new(),
        };
        let stored = stored.filter(|_| self.report.can_resume);
        if let Some(room) = self.queue.record(stored, note, &self.text) {
            let _ = room.await;
        }
        Ok(waiting)
    }

    /// Gives the row whose text is in hand the record of the `original`, as soon as there is one.
    async fn repeat(&mut self, original: u32, id: RowId) -> io::Result<()> {
        let namesakes = self.namesakes.as_mut().expect("the rows have ids");
        let own = self.text[..].into();
        match namesakes.read(original, &self.queue).await? {
            Some((text, fate)) => self.copy(&text, fate, Namesake { id, own }).await?,
            None => namesakes.wait_for(original, Namesake { id, own }),
        }
        Ok(())
    }

    async fn copy(&mut self, original: &[u8], fate: Fate, to: Namesake) -> io::Result<()> {
        self.text.clear();
        self.layout.merge(original, &to.own, &mut self.text)?;
        self.report.count_repeat(fate);
        self.handle.publish(&self.report);
        let stored = Stored::new(to.id, fate, &self.text);
        self.queue_text(Some(stored), &[]).await.map(drop)
    }

    /// Tells of the first good reply that states no cost, and stops if the budget depends on one.
    fn check_cost(&mut self, record: Record<'_>) {
        let lacks_cost = |_: &mut _| record.is_ok() && record.cost().is_none();
        if let Some(ledger) = self.expects_costs.take_if(lacks_cost) {
            let warning = Warning::NoCost(record.row().line);
            match ledger.is_blind(record.request) {
                true => self.handle.fail(ErrorKind::Settings.because(anyhow!(
                    "{warning}, so `budget` cannot be kept; correct the pointer, or give an estimate with `cost`"
                ))),
                false => self.warnings.give(warning),
            }
        }
    }
}
