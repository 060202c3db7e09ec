//! Counting finished rows, and queueing their records for writing.

use std::path::Path;
use std::sync::Arc;
use std::{io, mem};

use anyhow::anyhow;
use reqflow_core::BlockingPool;
use serde_json::value::RawValue;

use super::duplicates::{Duplicate, Duplicates};
use super::handle::Handle;
use super::spill::Spill;
use crate::error::ErrorKind;
use crate::json::children;
use crate::output::{Layout, Part, Queue, Record, is_disk_full};
use crate::pages::Page;
use crate::report::Report;
use crate::restart::{Digest, Fate, Stored};
use crate::row::RowId;
use crate::settings::Settings;
use crate::warning::{Warning, Warnings};

/// A page's records are made and queued about this many bytes at a time.
const PIECE: usize = 256 << 10;

pub(super) struct Recorder {
    pub settings: Arc<Settings>,
    pub layout: Arc<Layout>,
    pub queue: Arc<Queue>,
    pub handle: Handle,
    pub report: Report,
    pub warnings: Warnings,
    /// Only if rows have ids, and no pages.
    pub duplicates: Option<Duplicates>,
    /// Whether replies should state their costs, and none has yet failed to.
    pub expects_costs: bool,
    /// Whether there are extractions, and none has yet found nothing.
    pub expects_fields: bool,
    /// The records in hand.
    pub text: Vec<u8>,
    /// Where a long page is spilled and read back.
    pub disk: BlockingPool,
    /// Whether only a part of a page has been queued. No record may follow that.
    pub is_torn: bool,
}

/// The records of a long page.
struct Spilled {
    text: Spill,
    digest: Digest,
}

impl Spilled {
    fn new(output: Option<&Path>) -> Box<Self> {
        let (text, digest) = (Spill::new(output), Digest::default());
        Box::new(Self { text, digest })
    }

    fn add(mut self: Box<Self>, text: &[u8]) -> io::Result<Box<Self>> {
        self.digest.add(text);
        self.text.add(text).map(|()| self)
    }
}

impl Recorder {
    /// Writes what comes before the first record.
    pub(super) fn begin(&mut self) -> io::Result<()> {
        let header = self.layout.header()?;
        if !header.is_empty() {
            let stored = Stored::new(RowId::default(), Fate::Succeeded, &header);
            if let Some(duplicates) = &mut self.duplicates {
                duplicates.add(stored, &header)?;
            }
            let stored = self.report.can_resume.then_some(stored);
            self.queue.record(stored, &[], &header);
        }
        Ok(())
    }

    /// Writes a row's record, or those of one `page`. It waits only if the output has fallen behind.
    pub(super) async fn record(&mut self, record: Record<'_>, page: Option<&Page>) {
        if let Err(error) = self.try_record(record, page).await {
            self.handle.fail(ErrorKind::Output.because(error));
        }
    }

    async fn try_record(&mut self, record: Record<'_>, page: Option<&Page>) -> io::Result<()> {
        if let Some(error) = record.error.filter(|error| is_disk_full(error)) {
            let message = anyhow!("{}", self.layout.secrets.hide(&format!("{error:#}")));
            self.handle.fail(ErrorKind::Save.because(message));
        }
        if self.report.can_resume && record.is_postponed() {
            self.report.postpone(record, &self.layout.secrets);
            return Ok(());
        }
        if record.is_left_for_later() || self.is_torn {
            return Ok(());
        }
        self.text.clear();
        if let Some(original) = record.row.original {
            return Box::pin(self.record_duplicate(record, original.get())).await;
        }
        self.report.pages += u64::from(page.is_some());
        let spilled = match page.and_then(|page| page.items.as_deref()) {
            Some(items) => Box::pin(self.write_items(record, items)).await?,
            None => self.layout.write(record, &mut self.text).map(|()| None)?,
        };
        self.check_reply(record);
        let next = page.and_then(|page| page.next.as_ref());
        if next.is_none_or(|next| !self.settings.wants_page(next.page)) {
            self.report.count(record, &self.layout.secrets);
        }
        self.handle.publish(&self.report);

        let is_indexed = self.report.can_resume || self.duplicates.is_some();
        let mut stored = match &spilled {
            Some(spilled) => Some(spilled.digest.stored(record.row.id, record.fate())?),
            None => is_indexed.then(|| record.stored(&self.text)),
        };
        let note = match (&mut stored, next) {
            (None, _) => None,
            (Some(_), None) => record.validators(),
            (Some(stored), Some(next)) => {
                stored.fate = stored.fate.as_page();
                Some(next.to_note())
            }
        };
        let waiting = self.queue_text(stored, &note.unwrap_or_default()).await?;
        if let Some(spilled) = spilled {
            Box::pin(self.queue_spilled(spilled.text)).await?;
        }
        if let Some(stored) = stored.filter(|_| !waiting.is_empty()) {
            Box::pin(self.copy_to_each(waiting, stored.fate)).await?;
        }
        Ok(())
    }

    /// Makes a record of each item. Those of a long page cannot all stay in hand: they are queued as
    /// they come, or spilled if the journal must first learn their length and checksum.
    async fn write_items(
        &mut self,
        mut record: Record<'_>,
        items: &RawValue,
    ) -> io::Result<Option<Box<Spilled>>> {
        let mut spilled = None;
        let mut items = children(items).peekable();
        while let Some(item) = items.next() {
            record.part = Part::Element(item);
            self.layout.write(record, &mut self.text)?;
            self.report.items += 1;
            // Only the first has the page's cost, so that the records' costs add up.
            record.cost = None;

            let is_due = match items.peek() {
                Some(_) => self.text.len() >= PIECE,
                None => spilled.is_some(),
            };
            if !is_due {
                continue;
            }
            if self.report.can_resume {
                let output = self.settings.output.as_deref();
                let so_far = spilled.unwrap_or_else(|| Spilled::new(output));
                let piece = mem::take(&mut self.text);
                spilled = Some(on_disk(&self.disk, move || so_far.add(&piece)).await?);
            } else {
                self.queue_text(None, &[]).await?;
            }
            self.text.clear();
        }
        Ok(spilled)
    }

    async fn queue_spilled(&mut self, mut text: Spill) -> io::Result<()> {
        self.is_torn = true;
        for offset in (0..text.length()).step_by(PIECE) {
            let read = move || Ok((text.read(offset, PIECE)?, text));
            (self.text, text) = on_disk(&self.disk, read).await?;
            self.queue_text(None, &[]).await?;
        }
        self.is_torn = false;
        Ok(())
    }

    /// Queues the text in hand, and returns the rows that were waiting for it.
    async fn queue_text(
        &mut self,
        stored: Option<Stored>,
        note: &[u8],
    ) -> io::Result<Vec<Duplicate>> {
        let waiting = match (&mut self.duplicates, stored) {
            (Some(duplicates), Some(stored)) => duplicates.add(stored, &self.text)?,
            _ => Vec::new(),
        };
        let stored = stored.filter(|_| self.report.can_resume);
        if let Some(room) = self.queue.record(stored, note, &self.text) {
            let _ = room.await;
        }
        Ok(waiting)
    }

    /// Gives a row that was not sent the record of the `original`, as soon as there is one.
    async fn record_duplicate(&mut self, record: Record<'_>, original: u32) -> io::Result<()> {
        let id = record.row.id;
        if self.settings.has_pages() {
            // It gets none, or every item would be doubled.
            return self.queue_duplicate(id, Fate::Succeeded).await;
        }
        self.layout.write(record, &mut self.text)?;
        let duplicates = self.duplicates.as_mut().expect("the rows have ids");
        let Some((original, fate)) = duplicates.read(original, &self.queue).await? else {
            return duplicates.wait_for(original, id, &self.text);
        };
        let own = self.text.clone();
        self.copy(&original, fate, id, &own).await
    }

    /// Gives the record in hand to the rows that were `waiting` for it.
    async fn copy_to_each(&mut self, waiting: Vec<Duplicate>, fate: Fate) -> io::Result<()> {
        let original = self.text.clone();
        for row in waiting {
            let duplicates = self.duplicates.as_mut().expect("the rows have ids");
            let own = duplicates.own_record(&row)?;
            self.copy(&original, fate, row.id, &own).await?;
        }
        Ok(())
    }

    async fn copy(&mut self, original: &[u8], fate: Fate, to: RowId, own: &[u8]) -> io::Result<()> {
        self.text.clear();
        self.layout.merge(original, own, &mut self.text)?;
        self.queue_duplicate(to, fate).await
    }

    async fn queue_duplicate(&mut self, id: RowId, fate: Fate) -> io::Result<()> {
        self.report.count_duplicate(fate);
        self.handle.publish(&self.report);
        let stored = Stored::new(id, fate, &self.text);
        self.queue_text(Some(stored), &[]).await.map(drop)
    }

    /// Tells of the first good reply that lacks an extracted value, and of the first with no cost.
    fn check_reply(&mut self, record: Record<'_>) {
        if self.expects_fields
            && let Some(miss) = self.layout.first_miss.get()
        {
            self.expects_fields = false;
            self.warnings.give(miss.clone());
        }
        if self.expects_costs && record.is_ok() && record.cost.is_none() {
            self.expects_costs = false;
            self.warnings.give(Warning::NoCost(record.row.line));
        }
    }
}

async fn on_disk<T: Send + 'static>(
    disk: &BlockingPool,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    disk.run(work).await.map_err(io::Error::other)?
}
