//! Writing the journal afresh, and the output too if records are to be dropped or sorted.

use std::cmp::Ordering;
use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Seek, Write};

use anyhow::{Result, ensure};

use super::ByNumber;
use super::entry::{Entry, Stored};
use super::files::{Files, Span, truncate};
use super::history::History;
use super::journal;

/// How many lines are sorted in memory at once.
const SORT_WINDOW: u32 = 1 << 20;

/// Leaves files that say what `history` says and no more. With `places`, it sorts the records: by
/// the entry there for their row's number, or else by that number.
pub(super) fn rewrite(
    files: &Files,
    history: &History,
    job: &str,
    places: Option<&ByNumber<u32>>,
) -> Result<()> {
    truncate(&files.output, history.length)?.sync_data()?;

    let mut draft = Draft::new(files, job, places.is_some() || history.has_stale_records)?;
    if let Some(places) = places {
        let place = |Span { stored, .. }: &Span| match places.get(stored.id.number) {
            0 => stored.id.number,
            place => place,
        };
        let mut next = Some(0);
        while let Some(window) = next.take() {
            let mut records = Vec::new();
            each_that_stays(files, history, |span, note| {
                let own = place(&span) / SORT_WINDOW;
                match own.cmp(&window) {
                    Ordering::Less => {}
                    Ordering::Equal => records.push((span, Box::<[u8]>::from(note))),
                    Ordering::Greater => next = Some(own.min(next.unwrap_or(own))),
                }
                Ok(())
            })?;
            records.sort_unstable_by_key(|(span, _)| (place(span), span.offset));
            for (span, note) in records {
                draft.add(span, &note)?;
            }
        }
    } else {
        each_that_stays(files, history, |span, note| draft.add(span, note))?;
    }
    history.notes().try_for_each(|entry| draft.note(entry))?;
    draft.sync()?;
    Ok(files.install_drafts()?)
}

fn each_that_stays(
    files: &Files,
    history: &History,
    mut visit: impl FnMut(Span, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut index = 0;
    files.read_records(|span, note| {
        index += 1;
        let Stored { id, fate, .. } = span.stored;
        match index <= history.records && (fate.is_page() || history.mark(id.number).has_record()) {
            true => visit(span, note),
            false => Ok(()),
        }
    })
}

struct Draft {
    journal: File,
    entries: Vec<u8>,
    length: u64,
    copier: Option<Copier>,
}

struct Copier {
    from: BufReader<File>,
    position: u64,
    to: BufWriter<File>,
}

impl Draft {
    fn new(files: &Files, job: &str, copy_output: bool) -> Result<Self> {
        let create = |draft, like| -> Result<File> {
            let file = File::create(draft)?;
            file.set_permissions(fs::metadata(like)?.permissions())?;
            Ok(file)
        };
        let copier = || -> Result<Copier> {
            Ok(Copier {
                from: BufReader::new(File::open(&files.output)?),
                position: 0,
                to: BufWriter::with_capacity(1 << 20, create(&files.draft_output, &files.output)?),
            })
        };
        let mut journal = create(&files.draft_journal, &files.journal)?;
        journal.write_all(journal::preamble(job).as_bytes())?;
        Ok(Self {
            journal,
            entries: Vec::new(),
            length: 0,
            copier: copy_output.then(copier).transpose()?,
        })
    }

    fn add(&mut self, Span { stored, offset }: Span, note: &[u8]) -> Result<()> {
        if let Some(copier) = &mut self.copier {
            copier.copy(stored, offset)?;
        }
        self.length += u64::from(stored.length);
        self.note(Entry::Record(stored, note))
    }

    fn note(&mut self, entry: Entry<'_>) -> Result<()> {
        entry.write(&mut self.entries);
        if self.entries.len() >= 1 << 20 {
            self.write_frame()?;
        }
        Ok(())
    }

    /// A draft counts only after it and the output are synced, so it can say that they are.
    fn write_frame(&mut self) -> Result<()> {
        Entry::Synced(self.length).write(&mut self.entries);
        let durable = self.journal.stream_position()?;
        self.journal
            .write_all(&journal::frame(&self.entries, durable))?;
        self.entries.clear();
        Ok(())
    }

    fn sync(mut self) -> Result<()> {
        // The second frame vouches for the first.
        self.write_frame()?;
        self.write_frame()?;
        if let Some(copier) = self.copier {
            copier.to.into_inner()?.sync_data()?;
        }
        Ok(self.journal.sync_data()?)
    }
}

impl Copier {
    fn copy(&mut self, stored: Stored, offset: u64) -> Result<()> {
        self.from
            .seek_relative(offset as i64 - self.position as i64)?;
        ensure!(stored.copy(&mut self.from, &mut self.to)?, super::EDITED);
        self.position = offset + u64::from(stored.length);
        Ok(())
    }
}
