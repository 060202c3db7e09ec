//! What this run's settings and input make of the history: which rows it does again, and whether it may.

use anyhow::{Result, bail};

use super::{History, Mark};
use crate::input::{Input, Pass};
use crate::restart::entry::{Fate, Named};
use crate::restart::files::{Files, Span};
use crate::settings::Settings;

impl History {
    /// Takes the notes off the records of saved files, which an update is about to drop.
    pub(in crate::restart) fn read_validators(&mut self, files: &Files) -> Result<()> {
        files.read_records(|Span { stored, .. }, note| {
            if stored.fate == Fate::Succeeded && !note.is_empty() {
                self.validators.insert(stored.id.number, note.into());
            }
            Ok(())
        })
    }

    /// Counts the chains that have that many `pages` as done, for this run alone.
    pub(in crate::restart) fn cap_chains(&mut self, pages: usize) {
        for (&number, notes) in &self.chains {
            let mark = self.marks.get_mut(number);
            if *mark == Mark::Begun && notes.len() >= pages {
                *mark = Mark::Succeeded;
            }
        }
    }

    /// Forgets the rows that are to be done again.
    pub(in crate::restart) fn forget(&mut self, settings: &Settings) {
        for (number, mark) in self.marks.iter_mut() {
            let has_live_key = || self.keyed.contains_key(&number);
            let is_redone = match mark {
                Mark::Unsent => true,
                Mark::InDoubt if has_live_key() => true,
                Mark::Unknown if has_live_key() => settings.retries(),
                Mark::Failed => settings.retry_failed || settings.update,
                Mark::Succeeded => settings.update,
                Mark::Unknown | Mark::InDoubt => settings.retry_unknown,
                Mark::Undone | Mark::Begun | Mark::SucceededOnce => false,
            };
            if is_redone {
                self.has_stale_records |= mark.has_record() && self.kept.remove(&number).is_none();
                *mark = Mark::Undone;
            }
        }
        self.mark_chains();
        // A row that repeats an id has another's record, and loses it when that one does.
        for Named {
            number, original, ..
        } in self.identities.names()
        {
            if original != number && !self.marks.get(original).has_record() {
                let mark = std::mem::take(self.marks.get_mut(number));
                self.has_stale_records |= mark.has_record();
            }
        }
    }

    /// Checks that each row that was done, or may have been, is still there and unchanged.
    pub(in crate::restart) fn verify(&self, input: &mut Input) -> Result<()> {
        let name = input.name();
        let mut rows = input.rows(Pass::Preview)?;
        for done in self.rows(|mark| mark != Mark::Undone) {
            if !rows.next_from(done.number)?.is_some_and(|row| row.is(done)) {
                bail!(
                    "line {} of {name} has changed since it was done; put it back, and add new rows only at the end",
                    done.number
                );
            }
        }
        Ok(())
    }
}
