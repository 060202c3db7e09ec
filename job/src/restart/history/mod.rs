//! What earlier runs did, worked out from the journal and the length of the output.

mod redo;

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::ByNumber;
use super::entry::{Account, Claim, Entry, Fate, Recipe, SentKey, Spend, Stored, Timestamp};
use super::files::Files;
use super::identity::Identities;
use crate::row::RowId;

/// How long a server is trusted to remember an `Idempotency-Key`. Stripe promises a day.
const KEY_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// How far one row got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mark {
    #[default]
    Undone,
    /// It may have been sent, and has no record.
    InDoubt,
    /// Some of its pages have their records, and the next has not been sent.
    Begun,
    Succeeded,
    /// It succeeded, and is not idempotent.
    SucceededOnce,
    Failed,
    /// It failed because no server took it.
    Unsent,
    /// It failed, is not idempotent, and may have run.
    Unknown,
}

impl Mark {
    pub(crate) fn is_success(self) -> bool {
        matches!(self, Self::Succeeded | Self::SucceededOnce)
    }

    pub(crate) fn has_record(self) -> bool {
        !matches!(self, Self::Undone | Self::InDoubt | Self::Begun)
    }
}

/// What earlier runs took from the rates.
#[derive(Default)]
pub(crate) struct Spent {
    /// The attempts that still count.
    pub attempts: Vec<Spend>,
    /// When the last run ended, if its journal is of version 1, which has no attempts.
    pub ended: Option<Timestamp>,
}

/// How far each row got, in five bytes a row.
#[derive(Default)]
pub(crate) struct History {
    /// By number. Row 0 is the header of a CSV output.
    marks: ByNumber<Mark>,
    fingerprints: ByNumber<u32>,
    pub(super) job: Option<String>,
    pub recipe: Option<Recipe>,
    pub spent: Spent,
    pub account: Account,
    pub identities: Identities,
    /// By name. Only rows with ids have them here, since those can leave the input.
    pub claims: BTreeMap<u64, Claim>,
    /// The rows that may have run under a key that has not expired.
    keyed: BTreeMap<u32, (RowId, SentKey)>,
    /// For each row whose chain has not ended, the notes on its pages.
    chains: BTreeMap<u32, Vec<Box<[u8]>>>,
    /// For each saved file that is being updated, the note on its last record.
    validators: BTreeMap<u32, Box<[u8]>>,
    /// The records that only the journal has.
    pub(super) kept: BTreeMap<u32, (Stored, Vec<u8>)>,
    /// How much of the output is whole records.
    pub(super) length: u64,
    /// How many those are.
    pub(super) records: u64,
    /// The last of them that is not empty.
    last: Option<Stored>,
    /// The record that the journal knows of after those, which may be torn.
    pub(super) expected: Option<Stored>,
    pub(super) is_unsorted: bool,
    /// Whether the output has records of rows that are to be redone.
    pub(super) has_stale_records: bool,
}

impl History {
    pub(super) fn read(files: &Files) -> Result<Self> {
        let (mut history, size, now) = (Self::default(), files.output_size()?, Timestamp::now());
        // The records past the last sync, which a power cut may have left as anything.
        let (mut unsure, mut synced) = (VecDeque::new(), 0);
        let preamble = files.read_journal(|entry| {
            match entry {
                Entry::Record(stored, note) => {
                    // Now, since the entries for the next page follow.
                    if stored.fate.is_page() && !history.mark(stored.id.number).has_record() {
                        history.keyed.remove(&stored.id.number);
                        history.set(stored.id, Mark::Undone);
                    }
                    let note = if stored.fate.is_page() { note } else { &[] };
                    unsure.push_back((stored, Box::from(note)));
                }
                Entry::Synced(length) => synced = length.min(size),
                Entry::Spent(spend) | Entry::Corrected(spend, _) if spend.expires < now => {}
                other => history.note(other),
            }
            while let Some((stored, note)) =
                unsure.pop_front_if(|(next, _)| history.end_of(next) <= synced)
            {
                history.accept(stored, note);
            }
            Ok(())
        })?;
        if preamble
            .as_ref()
            .is_some_and(|preamble| preamble.version == 1)
        {
            history.spent.ended = Some(files.journal.metadata()?.modified()?.into());
        }
        history.job = preamble.map(|preamble| preamble.job);
        if size > 0 {
            history.check_output(File::open(&files.output)?, &mut unsure)?;
        }
        history.expected = unsure.front().map(|(stored, _)| *stored);
        history.mark_chains();
        for (lost, _) in unsure {
            if lost.fate.is_unrepeatable() && !history.mark(lost.id.number).has_record() {
                history.set(lost.id, Mark::InDoubt);
            }
        }
        let kept: Vec<_> = history.kept.values().map(|(stored, _)| *stored).collect();
        kept.into_iter().for_each(|stored| history.set_done(stored));
        if history.identities.names().next().is_some() {
            history.identities.reserve(history.marks.end());
        }
        history
            .keyed
            .retain(|_, (_, key)| now.since(key.at) < KEY_LIFETIME);
        Ok(history)
    }

    /// Checks the last record that is known to be in the output, and accepts those that follow it.
    fn check_output(
        &mut self,
        output: File,
        unsure: &mut VecDeque<(Stored, Box<[u8]>)>,
    ) -> Result<()> {
        let mut output = BufReader::new(output);
        if let Some(last) = self.last {
            output.seek(SeekFrom::Start(self.length - u64::from(last.length)))?;
            ensure!(last.copy(&mut output, &mut io::sink())?, super::EDITED);
        }
        while let Some((stored, _)) = unsure.front()
            && stored.copy(&mut output, &mut io::sink())?
            && let Some((stored, note)) = unsure.pop_front()
        {
            self.accept(stored, note);
        }
        Ok(())
    }

    fn note(&mut self, entry: Entry<'_>) {
        let is_open = |id: RowId| !self.mark(id.number).has_record();
        match entry {
            Entry::Sending(id) if is_open(id) => {
                self.keyed.remove(&id.number);
                self.set(id, Mark::InDoubt);
            }
            Entry::SendingWithKey(id, key) => {
                if is_open(id) {
                    self.set(id, Mark::InDoubt);
                }
                self.keyed.insert(id.number, (id, key));
            }
            Entry::Cleared(id) if is_open(id) => {
                self.keyed.remove(&id.number);
                self.set(id, Mark::Undone);
            }
            Entry::Kept(stored, text) if is_open(stored.id) => {
                self.kept.insert(stored.id.number, (stored, text.into()));
            }
            Entry::Spent(spend) => self.spent.attempts.push(spend),
            Entry::Corrected(spend, cost) => {
                let mut attempts = self.spent.attempts.iter_mut();
                if let Some(attempt) = attempts.rfind(|attempt| **attempt == spend) {
                    attempt.cost = cost;
                }
            }
            Entry::Account(account) => self.account = account,
            Entry::EarlierNote(number, note) => drop(self.validators.insert(number, note.into())),
            Entry::Named(named) => self.identities.learn(named),
            Entry::Claim(claim) => drop(self.claims.insert(claim.name, claim)),
            Entry::Recipe(recipe) => self.recipe = Some(recipe),
            _ => {}
        }
    }

    /// The entries that say all of this that the output's records do not.
    pub(super) fn notes(&self) -> impl Iterator<Item = Entry<'_>> {
        let in_doubt = self.rows(|mark| mark == Mark::InDoubt).map(Entry::Sending);
        let keyed = self
            .keyed
            .values()
            .map(|&(id, key)| Entry::SendingWithKey(id, key));
        let kept = self
            .kept
            .values()
            .map(|(stored, text)| Entry::Kept(*stored, text));
        let spent = self.spent.attempts.iter().copied().map(Entry::Spent);
        let validators = self.validators.iter();
        let account = Some(self.account).filter(|account| *account != Account::default());
        in_doubt
            .chain(keyed)
            .chain(kept)
            .chain(spent)
            .chain(validators.map(|(&number, note)| Entry::EarlierNote(number, note)))
            .chain(account.map(Entry::Account))
            .chain(self.identities.names().map(Entry::Named))
            .chain(self.claims.values().copied().map(Entry::Claim))
            .chain(self.recipe.map(Entry::Recipe))
    }

    /// Whether no row has got anywhere, and nothing else would be lost by starting afresh.
    pub(super) fn is_blank(&self) -> bool {
        self.rows(|mark| mark != Mark::Undone).next().is_none()
            && self.account == Account::default()
            && self.validators.is_empty()
    }

    /// Whether a request that must not run twice may have run.
    pub(super) fn shows_sends(&self) -> bool {
        !self.kept.is_empty() || self.rows(|mark| mark == Mark::InDoubt).next().is_some()
    }

    /// Forgets the rows, and keeps what holds for any job with this output.
    pub(super) fn afresh(self) -> Self {
        Self {
            spent: self.spent,
            ..Self::default()
        }
    }

    /// The checksum of the key under which the row may have run, unless that has expired.
    pub(crate) fn live_key(&self, number: u32) -> Option<u32> {
        self.keyed.get(&number).map(|(_, key)| key.checksum)
    }

    /// The notes on the row's pages, if its chain has begun and not ended.
    pub(crate) fn bookmarks(&self, number: u32) -> &[Box<[u8]>] {
        self.chains.get(&number).map_or(&[], Vec::as_slice)
    }

    /// The note on the row's saved file, if that is being updated.
    pub(crate) fn validators(&self, number: u32) -> Option<&[u8]> {
        self.validators.get(&number).map(AsRef::as_ref)
    }

    fn mark_chains(&mut self) {
        for &number in self.chains.keys() {
            let mark = self.marks.get_mut(number);
            if *mark == Mark::Undone {
                *mark = Mark::Begun;
            }
        }
    }

    fn end_of(&self, next: &Stored) -> u64 {
        self.length + u64::from(next.length)
    }

    /// The output has this record next.
    fn accept(&mut self, stored: Stored, note: Box<[u8]>) {
        self.length = self.end_of(&stored);
        self.records += 1;
        self.is_unsorted |= self
            .last
            .is_some_and(|last| last.id.number > stored.id.number);
        if stored.length > 0 {
            self.last = Some(stored);
        }
        self.kept.remove(&stored.id.number);
        match stored.fate.is_page() {
            true => self.chains.entry(stored.id.number).or_default().push(note),
            false => self.set_done(stored),
        }
    }

    fn set_done(&mut self, stored: Stored) {
        let mark = match stored.fate {
            Fate::Page | Fate::PageOnce => Mark::Begun,
            Fate::Succeeded => Mark::Succeeded,
            Fate::SucceededOnce => Mark::SucceededOnce,
            Fate::Failed => Mark::Failed,
            Fate::Unsent => Mark::Unsent,
            Fate::Unknown => Mark::Unknown,
        };
        if mark.is_success() {
            self.chains.remove(&stored.id.number);
            self.validators.remove(&stored.id.number);
            self.keyed.remove(&stored.id.number);
        }
        self.set(stored.id, mark);
    }

    fn set(&mut self, id: RowId, mark: Mark) {
        *self.marks.get_mut(id.number) = mark;
        *self.fingerprints.get_mut(id.number) = id.fingerprint;
    }

    pub(crate) fn mark(&self, number: u32) -> Mark {
        self.marks.get(number)
    }

    /// The rows with a mark that passes `filter`, in order.
    pub(crate) fn rows(&self, filter: impl Fn(Mark) -> bool) -> impl Iterator<Item = RowId> {
        let marked = self.marks.iter();
        marked
            .filter(move |&(number, mark)| number > 0 && filter(mark))
            .map(|(number, _)| RowId {
                number,
                fingerprint: self.fingerprints.get(number),
            })
    }
}
