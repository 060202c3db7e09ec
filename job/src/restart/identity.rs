//! Knowing rows by their ids, wherever in the input they have moved.
//!
//! The journal knows a row by its number, which is otherwise its line. With ids, a row gets a number
//! when it is first read, and the journal holds the *name* that leads back to it: a hash of its id,
//! and of how many rows had that id before it.

use std::collections::HashMap;

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::ByNumber;
use super::entry::Named;

/// The number of each row that any run has read.
#[derive(Default)]
pub(crate) struct Identities {
    numbers: HashMap<u128, u32>,
    rows: ByNumber<Known>,
    /// By line, as far as this run has read.
    lines: ByNumber<u32>,
}

#[derive(Clone, Copy, Default)]
struct Known {
    /// The number of the first row with its id, which is the one that is sent.
    original: u32,
    /// How many rows with this one's id this run has read, if it is the first.
    duplicates: u32,
    /// 0 until this run has read it.
    line: u32,
}

impl Identities {
    pub(super) fn learn(&mut self, named: Named) {
        self.numbers.insert(named.name, named.number);
        self.rows.get_mut(named.number).original = named.original;
    }

    /// Keeps the numbers below `end` from new rows.
    pub(super) fn reserve(&mut self, end: u64) {
        self.rows.get_mut(end.saturating_sub(1) as u32);
    }

    pub(super) fn names(&self) -> impl Iterator<Item = Named> {
        self.numbers.iter().map(|(&name, &number)| Named {
            name,
            number,
            original: self.original(number),
        })
    }

    /// Takes the next row of the input, and returns what the journal must learn if it is new. A row
    /// that was taken before is passed over.
    pub(crate) fn read(&mut self, line: u32, id: &[u8]) -> Result<Option<Named>> {
        if u64::from(line) < self.lines.end() {
            return Ok(None);
        }
        let first = self.numbers.get(&xxh3_128_with_seed(id, 0)).copied();
        let duplicates = first.map_or(0, |first| self.rows.get(first).duplicates);
        let name = xxh3_128_with_seed(id, duplicates.into());
        let known = self.numbers.get(&name).copied();
        // Its line if that is free, so that numbers and lines differ only once rows have moved.
        let free = u32::try_from(self.rows.end()).context("there are too many ids")?;
        let number = known.unwrap_or(line.max(free));
        let named = Named {
            name,
            number,
            original: first.unwrap_or(number),
        };
        self.learn(named);
        self.rows.get_mut(number).line = line;
        self.rows.get_mut(named.original).duplicates += 1;
        *self.lines.get_mut(line) = number;
        Ok(known.is_none().then_some(named))
    }

    /// The number of the row that was read on `line`.
    pub(crate) fn number(&self, line: u32) -> u32 {
        self.lines.get(line)
    }

    /// The number of the first row with the same id.
    pub(crate) fn original(&self, number: u32) -> u32 {
        match self.rows.get(number).original {
            0 => number,
            original => original,
        }
    }

    /// For each number, its row's place in the input. Rows that were not read come last.
    pub(crate) fn places(&self) -> ByNumber<u32> {
        let unread = |number| u32::try_from(self.lines.end() + u64::from(number));
        let mut places = ByNumber::default();
        for (number, row) in self.rows.iter() {
            *places.get_mut(number) = match (number, row.line) {
                (1.., 0) => unread(number).unwrap_or(u32::MAX),
                (_, line) => line,
            };
        }
        places
    }
}
