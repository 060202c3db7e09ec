//! The rows of a job that knows them by their ids: their numbers, and which are this shard's.

use std::collections::HashSet;
use std::num::NonZero;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use crate::output::Queue;
use crate::restart::{ByNumber, Entry, Identities};

pub(super) struct IdIndex {
    identities: Mutex<Identities>,
    /// The numbers of the rows that are sent by other shards.
    foreign: Mutex<HashSet<u32>>,
    journal: Option<Arc<Queue>>,
}

impl IdIndex {
    pub(super) fn new(identities: Identities, journal: Option<Arc<Queue>>) -> Self {
        Self {
            identities: Mutex::new(identities),
            foreign: Mutex::default(),
            journal,
        }
    }

    /// Takes the next row of the input. A row that repeats an id belongs to the shard of the first,
    /// so `is_ours` is asked only about that one.
    pub(super) fn register(
        &self,
        line: u32,
        id: &[u8],
        is_ours: impl FnOnce() -> bool,
    ) -> Result<()> {
        let named = self.identities.lock().read(line, id)?;
        if let (Some(journal), Some(named)) = (&self.journal, named) {
            journal.note(Entry::Named(named));
        }
        if let (number, None) = self.identify(line)
            && !is_ours()
        {
            self.foreign.lock().insert(number);
        }
        Ok(())
    }

    /// The number of the row on `line`, and that of the first row with its id if that is another.
    pub(super) fn identify(&self, line: u32) -> (u32, Option<NonZero<u32>>) {
        let identities = self.identities.lock();
        let number = identities.number(line);
        let original = NonZero::new(identities.original(number));
        (number, original.filter(|original| original.get() != number))
    }

    pub(super) fn is_ours(&self, line: u32) -> bool {
        let (number, original) = self.identify(line);
        !self
            .foreign
            .lock()
            .contains(&original.map_or(number, NonZero::get))
    }

    /// As [`Identities::places`].
    pub(super) fn places(&self) -> ByNumber<u32> {
        self.identities.lock().places()
    }
}
