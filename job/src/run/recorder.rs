//! Counting finished rows, and queueing their records for writing.

use std::io;
use std::sync::Arc;

use anyhow::anyhow;

use super::duplicates::{Duplicate, Duplicates};
use super::handle::Handle;
use crate::error::ErrorKind;
use crate::output::{Layout, Part, Queue, Record, is_disk_full};
use crate::pages::Page;
use crate::report::Report;
use crate::restart::{Fate, Stored};
use crate::row::RowId;
use crate::settings::Settings;
use crate::warning::{Warning, Warnings};

pub(super) struct Recorder {
    pub settings: Arc<Settings>,
    pub layout: Arc<Layout>,
    pub queue: Arc<Queue>,
    pub handle: Handle,
    pub report: Report,
    pub warnings: Warnings,
    /// Only if rows have ids.
    pub duplicates: Option<Duplicates>,
    /// Whether replies should state their costs, and none has yet failed to.
    pub expects_costs: bool,
    /// Whether there are extractions, and none has yet found nothing.
    pub expects_fields: bool,
    /// The records in hand.
    pub text: Vec<u8>,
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
        if record.is_left_for_later() {
            return Ok(());
        }
        self.text.clear();
        if let Some(original) = record.row.original {
            return Box::pin(self.record_duplicate(record, original.get())).await;
        }
        self.write(record, page)?;
        self.check_reply(record);
        let next = page.and_then(|page| page.next.as_ref());
        if next.is_none_or(|next| !self.settings.wants_page(next.page)) {
            self.report.count(record, &self.layout.secrets);
        }
        self.handle.publish(&self.report);

        let is_indexed = self.report.can_resume || self.duplicates.is_some();
        let mut stored = is_indexed.then(|| record.stored(&self.text));
        let note = match (&mut stored, next) {
            (None, _) => None,
            (Some(_), None) => record.validators(),
            (Some(stored), Some(next)) => {
                stored.fate = stored.fate.as_page();
                Some(next.to_note())
            }
        };
        let waiting = self.queue_text(stored, &note.unwrap_or_default()).await?;
        if let Some(stored) = stored.filter(|_| !waiting.is_empty()) {
            let original = self.text.clone();
            for duplicate in waiting {
                Box::pin(self.copy(&original, stored.fate, duplicate)).await?;
            }
        }
        Ok(())
    }

    fn write(&mut self, mut record: Record<'_>, page: Option<&Page>) -> io::Result<()> {
        self.report.pages += u64::from(page.is_some());
        let Some(items) = page.and_then(|page| page.items.as_ref()) else {
            return self.layout.write(record, &mut self.text);
        };
        self.report.items += items.len() as u64;
        for item in items {
            let part = Part::Element(item);
            self.layout
                .write(Record { part, ..record }, &mut self.text)?;
            // A page's size was only estimated, and the journal has 32 bits for it.
            u32::try_from(self.text.len())
                .map_err(|_| io::Error::other("a page's records are over 4 GiB"))?;
            // Only the first has the page's cost, so that the records' costs add up.
            record.cost = None;
        }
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
        let own = self.text[..].into();
        match duplicates.read(original, &self.queue).await? {
            Some((text, fate)) => self.copy(&text, fate, Duplicate { id, own }).await?,
            None => duplicates.wait_for(original, Duplicate { id, own }),
        }
        Ok(())
    }

    async fn copy(&mut self, original: &[u8], fate: Fate, to: Duplicate) -> io::Result<()> {
        self.text.clear();
        self.layout.merge(original, &to.own, &mut self.text)?;
        self.queue_duplicate(to.id, fate).await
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
