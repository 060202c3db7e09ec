//! Appending to the output and its journal.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::ByNumber;
use super::entry::{Entry, Stored};
use super::files::{Files, Lock, Span, open_to_append, truncate};
use super::history::History;
use super::journal;
use super::rewrite::rewrite;

/// How much work a power cut can undo, for requests that are safe to repeat.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// What is written in one go.
#[derive(Default)]
pub(crate) struct Group {
    /// Records, of which those of a long page may go on in the next group.
    pub text: Vec<u8>,
    /// An [`Entry::Record`] for each that starts here, and whatever else the journal keeps for good.
    pub index: Vec<u8>,
    /// The entries that a later one makes needless.
    pub notes: Vec<u8>,
}

impl Group {
    pub(crate) fn add(&mut self, stored: Stored, note: &[u8], text: &[u8]) {
        Entry::Record(stored, note).write(&mut self.index);
        self.text.extend(text);
    }

    pub(crate) fn note(&mut self, entry: Entry<'_>) {
        entry.write(match entry {
            Entry::Recipe(_) => &mut self.index,
            _ => &mut self.notes,
        });
    }

    pub(crate) fn size(&self) -> usize {
        self.text.len() + self.index.len() + self.notes.len()
    }
}

/// An output file with its journal, locked.
pub(crate) struct Store {
    files: Files,
    job: String,
    output: Log,
    journal: Log,
    /// How much of the journal is known to have reached the disk.
    durable: u64,
    /// A folder on the file system that bodies are saved to.
    bodies: Option<File>,
    synced_at: Instant,
    is_folder_synced: bool,
    /// Whether the journal may hold copies of records.
    has_notes: bool,
    /// If the output is to be sorted, what gives the places of the rows that have ids.
    sort: Option<Box<dyn FnOnce() -> ByNumber<u32> + Send>>,
    lock: Lock,
}

/// A file that grows by whole pieces.
struct Log {
    path: PathBuf,
    file: File,
    length: u64,
}

impl Log {
    fn open(path: &Path) -> io::Result<Self> {
        let (path, file) = (path.into(), open_to_append(path)?);
        let length = file.metadata()?.len();
        Ok(Self { path, file, length })
    }

    fn append(&mut self, piece: &[u8]) -> io::Result<()> {
        if let Err(error) = self.file.write_all(piece) {
            truncate(&self.path, self.length)?;
            return Err(error);
        }
        self.length += piece.len() as u64;
        Ok(())
    }
}

impl Store {
    pub(super) fn open(files: Files, lock: Lock, job: String) -> io::Result<Self> {
        Ok(Self {
            output: Log::open(&files.output)?,
            journal: Log::open(&files.journal)?,
            durable: 0,
            files,
            job,
            bodies: None,
            synced_at: Instant::now(),
            is_folder_synced: false,
            has_notes: false,
            sort: None,
            lock,
        })
    }

    /// Makes each sync of the records begin with the bodies that are saved in `folder`.
    pub(crate) fn sync_after(&mut self, folder: &Path) -> io::Result<()> {
        if cfg!(target_os = "linux") {
            self.bodies = Some(File::open(folder.join("."))?);
        }
        Ok(())
    }

    /// Has the output sorted when it is closed. `places` then gives those of the rows that have ids.
    pub(crate) fn sort_at_close(
        &mut self,
        places: impl FnOnce() -> ByNumber<u32> + Send + 'static,
    ) {
        self.sort = Some(Box::new(places));
    }

    /// The output for reading, and where it has each row's record.
    pub(crate) fn read_back(&self) -> Result<(File, HashMap<u32, Span>)> {
        let mut spans = HashMap::new();
        self.files.read_records(|span, _| {
            spans.insert(span.stored.id.number, span);
            Ok(())
        })?;
        Ok((File::open(&self.files.output)?, spans))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.output.length == 0
    }

    /// Writes the journal first, so that it accounts for all that a killed process left in the output.
    pub(crate) fn write(&mut self, group: &Group) -> io::Result<()> {
        self.has_notes |= !group.notes.is_empty();
        for entries in [&group.notes, &group.index] {
            if !entries.is_empty() {
                self.journal
                    .append(&journal::frame(entries, self.durable))?;
            }
        }
        self.output.append(&group.text)?;
        if self.synced_at.elapsed() >= SYNC_INTERVAL {
            self.sync()?;
        }
        Ok(())
    }

    /// Makes the journal survive a power cut.
    pub(crate) fn sync_journal(&mut self) -> io::Result<()> {
        self.journal.file.sync_data()?;
        self.durable = self.journal.length;
        if !self.is_folder_synced {
            self.files.sync_folder()?;
            self.is_folder_synced = true;
        }
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        // One call serves all the files, where syncing each would wait for the disk once a row.
        #[cfg(target_os = "linux")]
        if let Some(folder) = &self.bodies {
            rustix::fs::syncfs(folder)?;
        }
        self.synced_at = Instant::now();
        self.output.file.sync_data()?;
        let mut entry = Vec::new();
        Entry::Synced(self.output.length).write(&mut entry);
        self.journal.append(&journal::frame(&entry, self.durable))?;
        self.sync_journal()
    }

    /// Syncs both files, drops the journal's copies of records, and sorts the output if asked.
    pub(crate) fn close(mut self) -> Result<()> {
        self.sync()?;
        if self.sort.is_none() && !self.has_notes {
            // This only tells damage from a torn end, so it needs no sync of its own.
            return Ok(self.journal.append(&journal::frame(&[], self.durable))?);
        }
        // Some file systems replace no file that is open.
        drop((self.output, self.journal));
        let history = History::read(&self.files)?;
        let places = self.sort.map(|places| places());
        let places = places.filter(|places| history.is_unsorted || places.end() > 0);
        rewrite(&self.files, &history, &self.job, places.as_ref())?;
        drop(self.lock);
        Ok(())
    }
}
