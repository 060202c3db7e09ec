//! Giving each row that repeats an id the record of the row that was sent.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::spill::Spill;
use crate::output::Queue;
use crate::restart::{Fate, Span, Stored};
use crate::row::RowId;

/// Where each record can be read back, and the rows that wait for one.
pub(super) struct Duplicates {
    /// The output, or else a temporary copy of it.
    file: File,
    is_copy: bool,
    /// By the row's number.
    spans: HashMap<u32, Span>,
    length: u64,
    /// How much of the output is known to have been written.
    written: u64,
    /// By the number of the row whose record they wait for.
    waiting: HashMap<u32, Vec<Duplicate>>,
    /// For each of those rows, a record with what is its own, such as its line and data.
    own_records: Spill,
}

/// A row that is not sent, and waits.
pub(super) struct Duplicate {
    pub id: RowId,
    offset: u64,
    length: usize,
}

impl Duplicates {
    /// For an output that can be read back, and has these records.
    pub(super) fn in_output(
        file: File,
        spans: HashMap<u32, Span>,
        path: Option<&Path>,
    ) -> io::Result<Self> {
        let length = file.metadata()?.len();
        Ok(Self {
            file,
            is_copy: false,
            spans,
            length,
            written: length,
            waiting: HashMap::new(),
            own_records: Spill::new(path),
        })
    }

    pub(super) fn in_temporary_file() -> io::Result<Self> {
        Ok(Self {
            is_copy: true,
            ..Self::in_output(tempfile::tempfile()?, HashMap::new(), None)?
        })
    }

    /// Notes the output's next record, and returns the rows that were waiting for it.
    pub(super) fn add(&mut self, stored: Stored, text: &[u8]) -> io::Result<Vec<Duplicate>> {
        let offset = self.length;
        if self.is_copy {
            self.file.seek(SeekFrom::Start(offset))?;
            self.file.write_all(text)?;
        }
        self.length += text.len() as u64;
        self.spans.insert(stored.id.number, Span { stored, offset });
        Ok(self.waiting.remove(&stored.id.number).unwrap_or_default())
    }

    pub(super) fn wait_for(&mut self, original: u32, id: RowId, own: &[u8]) -> io::Result<()> {
        if self.waiting.is_empty() {
            self.own_records.clear();
        }
        let (offset, length) = (self.own_records.length(), own.len());
        self.own_records.add(own)?;
        let duplicate = Duplicate { id, offset, length };
        self.waiting.entry(original).or_default().push(duplicate);
        Ok(())
    }

    /// It has to be read before another row begins to wait.
    pub(super) fn own_record(&mut self, duplicate: &Duplicate) -> io::Result<Vec<u8>> {
        self.own_records.read(duplicate.offset, duplicate.length)
    }

    /// The record of that row and its fate, if it has one yet.
    pub(super) async fn read(
        &mut self,
        number: u32,
        queue: &Queue,
    ) -> io::Result<Option<(Vec<u8>, Fate)>> {
        let Some(&Span { stored, offset }) = self.spans.get(&number) else {
            return Ok(None);
        };
        if !self.is_copy && offset >= self.written {
            // The writer has the error, and stops the run.
            if !queue.flush(false).await {
                return Ok(None);
            }
            self.written = self.length;
        }
        let mut text = vec![0; stored.length as usize];
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.read_exact(&mut text)?;
        Ok(Some((text, stored.fate)))
    }
}
