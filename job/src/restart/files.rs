//! The output, its journal, and replacing both in one step.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use same_file::Handle;

use super::entry::{Entry, Stored};
use super::journal::{self, Preamble};

const IN_USE: &str = "another reqflow is writing to it";

/// A record, and where in the output it begins.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub stored: Stored,
    pub offset: u64,
}

/// The paths of one job's files.
pub(super) struct Files {
    pub output: PathBuf,
    pub journal: PathBuf,
    /// An output that is being rewritten.
    pub draft_output: PathBuf,
    /// A journal that is being rewritten.
    pub draft_journal: PathBuf,
    /// The draft journal's name once both drafts are whole. From then on they are what counts.
    next_journal: PathBuf,
}

impl Files {
    pub(super) fn new(output: &Path) -> io::Result<Self> {
        // Every name for the output must lead to the same journal, and so to the same lock.
        let output = match fs::canonicalize(output) {
            Ok(path) => path,
            Err(_) => std::path::absolute(fs::read_link(output).map_or(output.into(), |target| {
                output.with_file_name("").join(target)
            }))?,
        };
        let journal = output.with_added_extension("journal");
        Ok(Self {
            draft_output: journal.with_added_extension("output"),
            draft_journal: journal.with_added_extension("draft"),
            next_journal: journal.with_added_extension("next"),
            output,
            journal,
        })
    }

    /// 0 if there is no output.
    pub(super) fn output_size(&self) -> io::Result<u64> {
        match self.output.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            metadata => Ok(metadata?.len()),
        }
    }

    /// Keeps other processes out, and settles any rewrite that a crash cut.
    pub(super) fn lock(&self) -> Result<Lock> {
        let lock = Lock::take(self.journal.with_added_extension("lock"))?;
        // A process that writes version 1 holds its lock on the journal itself.
        if let Ok(journal) = File::open(&self.journal)
            && let Err(TryLockError::WouldBlock) = journal.try_lock_shared()
        {
            bail!(IN_USE);
        }
        if self.next_journal.exists() {
            self.move_drafts_in()?;
        }
        for draft in [&self.draft_output, &self.draft_journal] {
            if draft.exists() {
                fs::remove_file(draft)?;
            }
        }
        Ok(lock)
    }

    /// Makes the synced drafts the real files.
    pub(super) fn install_drafts(&self) -> io::Result<()> {
        fs::rename(&self.draft_journal, &self.next_journal)?;
        self.sync_folder()?;
        self.move_drafts_in()
    }

    fn move_drafts_in(&self) -> io::Result<()> {
        if self.draft_output.exists() {
            fs::rename(&self.draft_output, &self.output)?;
            self.sync_folder()?;
        }
        fs::rename(&self.next_journal, &self.journal)?;
        self.sync_folder()
    }

    /// Makes the files' names survive a power cut.
    pub(super) fn sync_folder(&self) -> io::Result<()> {
        match self.output.parent() {
            Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
            _ => Ok(()),
        }
    }

    pub(super) fn read_journal(
        &self,
        visit: impl FnMut(Entry<'_>) -> Result<()>,
    ) -> Result<Option<Preamble>> {
        journal::read(BufReader::new(File::open(&self.journal)?), visit)
    }

    /// Visits each record that the journal knows of, with its note.
    pub(super) fn read_records(
        &self,
        mut visit: impl FnMut(Span, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut offset = 0;
        self.read_journal(|entry| {
            if let Entry::Record(stored, note) = entry {
                visit(Span { stored, offset }, note)?;
                offset += u64::from(stored.length);
            }
            Ok(())
        })?;
        Ok(())
    }
}

pub(super) fn open_to_append(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

/// Cuts a file to `length`. On Windows, a handle that appends cannot.
pub(super) fn truncate(path: &Path, length: u64) -> io::Result<File> {
    let file = open_to_write(path)?;
    file.set_len(length)?;
    Ok(file)
}

fn open_to_write(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
}

/// A lock on a file that holds nothing, and that goes with it.
///
/// On Windows and SMB a lock bars every other handle from its file, so it cannot be on the journal.
pub(super) struct Lock {
    path: PathBuf,
    _held: Handle,
}

impl Lock {
    fn take(path: PathBuf) -> Result<Self> {
        loop {
            let file = open_to_write(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => bail!(IN_USE),
                locked => locked?,
            }
            // The last holder may have removed the file between our opening and locking it.
            let held = Handle::from_file(file)?;
            match Handle::from_path(&path) {
                Ok(named) if named == held => return Ok(Self { path, _held: held }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                _ => {}
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
