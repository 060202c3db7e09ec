//! Putting results back in the input's order, where the client cannot: a row that takes several
//! requests is several outcomes to it.

use std::collections::VecDeque;

/// The bounds on what is held back, which are those of an ordered batch.
const MAX_ROWS: usize = 32_768;
const MAX_BYTES: usize = 64 << 20;

/// Holds each row's results back until the rows before it have ended.
pub(super) struct Sequence<T> {
    /// The rows from the first that has not been taken whole.
    rows: VecDeque<Held<T>>,
    taken: usize,
    bytes: usize,
}

struct Held<T> {
    results: VecDeque<(T, usize)>,
    has_ended: bool,
}

impl<T> Sequence<T> {
    pub(super) fn new() -> Self {
        Self {
            rows: VecDeque::new(),
            taken: 0,
            bytes: 0,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    /// How many rows, from the first, it has room for.
    pub(super) fn allowed(&self) -> usize {
        self.taken + if self.is_full() { 0 } else { MAX_ROWS }
    }

    /// Adds a result of about that many `bytes` for the row at `position`, from 0.
    pub(super) fn add(&mut self, position: usize, result: T, bytes: usize, is_last: bool) {
        let (index, bytes) = (position - self.taken, bytes.max(MAX_BYTES / MAX_ROWS));
        self.rows
            .resize_with(self.rows.len().max(index + 1), || Held {
                results: VecDeque::new(),
                has_ended: false,
            });
        self.rows[index].results.push_back((result, bytes));
        self.rows[index].has_ended = is_last;
        self.bytes += bytes;
    }

    /// The next result in order, if it is here.
    pub(super) fn take(&mut self) -> Option<T> {
        let is_over = |row: &mut Held<T>| row.has_ended && row.results.is_empty();
        while self.rows.pop_front_if(is_over).is_some() {
            self.taken += 1;
        }
        let (result, bytes) = self.rows.front_mut()?.results.pop_front()?;
        self.bytes -= bytes;
        Some(result)
    }
}
