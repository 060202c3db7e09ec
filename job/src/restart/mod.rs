//! Surviving a crash: the journal beside an output file, and picking up from it.
//!
//! The journal indexes the output, one entry for each record, so a restart never reads the bodies.
//! For a request that is not idempotent it holds more:
//!
//! 1. Before each attempt, a `Sending` entry is synced. Requests that wait together share a sync.
//! 2. If the attempt cannot have run, or is safe to repeat, a `Cleared` entry takes that back.
//! 3. Its record is copied to a `Kept` entry before its slot is used again. The next request's sync
//!    thus saves it, wherever it is on its way to the output.
//!
//! A request with an `Idempotency-Key` is treated alike, except that its entry has the key's checksum
//! and the time. While that key is fresh, the request is safe to repeat with it after all.
//!
//! So a crash leaves in doubt only the requests that were in flight, and the output itself needs
//! no sync on the way.
//!
//! A row with pages has one record here for each page. Each but the last is noted with the place of
//! the next, and leaves the row open. Pages are not kept, so a crash leaves one that was not yet
//! written in doubt too.

mod by_number;
mod digest;
mod entry;
mod files;
mod history;
mod identity;
mod journal;
mod rewrite;
mod store;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::input::Input;
use crate::settings::Settings;
use crate::warning::{Warning, Warnings};
pub(crate) use by_number::ByNumber;
pub(crate) use digest::Digest;
pub(crate) use entry::{Account, Claim, Entry, Fate, Recipe, SentKey, Spend, Stored, Timestamp};
pub(crate) use files::Span;
use files::{Files, open_to_append, truncate};
pub(crate) use history::{History, Mark, Spent};
pub(crate) use identity::Identities;
pub(crate) use store::{Group, Store};

const EDITED: &str = "it was edited after reqflow wrote it; put it back, or choose another output";

/// The start of a run whose output is a file.
pub(crate) struct Restart<'a> {
    pub output: PathBuf,
    /// One line with the settings that must stay the same for the records to fit together.
    pub description: String,
    pub settings: &'a Settings,
}

impl Restart<'_> {
    /// Takes the output over, and returns what earlier runs left of the job.
    pub(crate) fn open(&self, input: &mut Input) -> Result<(Store, History)> {
        let (store, history) = self.try_open(input).with_context(|| self.refusal())?;
        Ok((store, self.capped(history)))
    }

    /// What [`open`](Self::open) would find, with nothing changed.
    pub(crate) fn inspect(&self, input: &mut Input) -> Result<History> {
        let files = Files::new(&self.output)?;
        let history = self.settings.resumes().then(|| self.recall(&files, input));
        let history = history.transpose().with_context(|| self.refusal())?;
        Ok(self.capped(history.unwrap_or_default()))
    }

    fn capped(&self, mut history: History) -> History {
        if let Some(pages) = self.settings.max_pages {
            history.cap_chains(pages.get());
        }
        history
    }

    fn refusal(&self) -> String {
        let verb = if self.settings.resumes() {
            "resume"
        } else {
            "write"
        };
        format!("cannot {verb} {}", self.output.display())
    }

    fn try_open(&self, input: &mut Input) -> Result<(Store, History)> {
        let files = Files::new(&self.output)?;
        let lock = files.lock()?;
        let history = self.recall(&files, input)?;
        if history.job.is_some() {
            set_aside(&files, &history, self.settings.has_pages(), &input.warnings)?;
            rewrite::rewrite(&files, &history, &self.description, None)?;
        } else {
            // A crash between these steps must not leave records that no journal knows.
            truncate(&files.output, 0)?;
            truncate(&files.journal, 0)?
                .write_all(journal::preamble(&self.description).as_bytes())?;
        }
        let mut store = Store::open(files, lock, self.description.clone())?;
        let mut rescued = Group::default();
        history
            .kept
            .values()
            .for_each(|(stored, text)| rescued.add(*stored, &[], text));
        if history.job.is_none() {
            history.notes().for_each(|entry| rescued.note(entry));
        }
        store.write(&rescued)?;
        Ok((store, history))
    }

    /// The history to go on from. It names no job if this one starts afresh.
    fn recall(&self, files: &Files, input: &mut Input) -> Result<History> {
        if self.settings.overwrite {
            // The rates still hold, unless a damaged journal is the reason to start over.
            let history = (!self.settings.rates.is_empty()).then(|| History::read(files).ok());
            return Ok(history.flatten().unwrap_or_default().afresh());
        }
        let size = files.output_size()?;
        let is_empty = size == 0;
        let resumes = self.settings.resumes();
        ensure!(
            is_empty || resumes,
            "it has content; continue with `resume`, or replace it with `overwrite`"
        );
        let history = files
            .journal
            .exists()
            .then(|| History::read(files))
            .transpose()?;
        let Some(mut history) = history.filter(|history| history.job.is_some()) else {
            ensure!(
                is_empty,
                "without {}, nothing says what was sent; put that back, or start over with `overwrite`",
                files.journal.display()
            );
            return Ok(History::default());
        };
        if !files.output.exists() {
            ensure!(
                !history.shows_sends(),
                "it is gone, and its journal shows that requests were sent; put it back, or send them again with `overwrite`"
            );
            return Ok(history.afresh());
        }
        if size == history.length && history.is_blank() {
            return Ok(history.afresh());
        }
        ensure!(
            resumes,
            "an earlier run sent requests for it; continue with `resume`, or send them again with `overwrite`"
        );
        let (then, now) = (
            history.job.as_deref().unwrap_or_default(),
            &self.description,
        );
        ensure!(
            then == now,
            "it was begun as {then}, and these settings give {now}; go back to the earlier settings, or name another output"
        );
        if self.settings.update {
            history.read_validators(files)?;
        }
        history.forget(self.settings);
        if self.settings.id.is_none() {
            history.verify(input)?;
        }
        Ok(history)
    }
}

/// Tells of what follows the output's last known record, before it is cut off. A torn record is of
/// no use, but anything else may be the user's own, so that is copied to a file.
fn set_aside(files: &Files, history: &History, has_pages: bool, warnings: &Warnings) -> Result<()> {
    let (output, rest) = (
        &files.output,
        files.output_size()?.saturating_sub(history.length),
    );
    // A page is many lines, so it can be torn after a whole one.
    let is_torn_page = has_pages
        && history
            .expected
            .is_some_and(|page| rest < page.length.into());
    let mut file = BufReader::new(File::open(output)?);
    file.seek(SeekFrom::Start(history.length))?;
    let mut first = Vec::new();
    file.read_until(b'\n', &mut first)?;
    if first.ends_with(b"\n") && !is_torn_page || !first.is_empty() && history.expected.is_none() {
        let aside = output.with_added_extension("dropped");
        io::copy(&mut first.chain(file), &mut open_to_append(&aside)?)?;
        warnings.give(Warning::UnknownLines(output.into(), aside));
    } else if !first.is_empty() {
        warnings.give(Warning::TornRecord(output.into()));
    }
    Ok(())
}
