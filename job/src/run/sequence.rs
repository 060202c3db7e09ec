//! Putting finished rows back in the input's order, where the client cannot: a row that takes several
//! requests is several outcomes to it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, ready};

use futures_util::{Stream, StreamExt, stream};
use reqflow_core::Request;

/// With this many rows or bytes held back, no more rows are begun.
const MAX_ROWS: usize = 32_768;
const MAX_BYTES: usize = 64 << 20;

/// A row's place in the order in which this run began them.
#[derive(Clone, Copy)]
pub(super) struct Position(usize);

/// Holds each row's results back until the rows before it have ended.
pub(super) struct Sequence<T> {
    /// The rows from the first that has not ended.
    rows: VecDeque<Held<T>>,
    ended: usize,
    bytes: usize,
    /// How many rows may have been begun.
    allowed: Arc<AtomicUsize>,
}

struct Held<T> {
    results: VecDeque<(T, usize)>,
    has_ended: bool,
}

impl<T> Sequence<T> {
    pub(super) fn new() -> Self {
        Self {
            rows: VecDeque::new(),
            ended: 0,
            bytes: 0,
            allowed: Arc::new(MAX_ROWS.into()),
        }
    }

    /// Gives each of `rows` its position, and pauses them while too much is held back. Only taking
    /// a result ends a pause, and the task that does so polls them next, so it needs no waking.
    pub(super) fn pace<S>(&self, mut rows: S) -> impl Stream<Item = Request> + use<T, S>
    where
        S: Stream<Item = Request> + Unpin,
    {
        let (allowed, mut begun) = (self.allowed.clone(), 0);
        stream::poll_fn(move |cx| {
            if begun >= allowed.load(Relaxed) {
                return Poll::Pending;
            }
            let row = ready!(rows.poll_next_unpin(cx)).map(|row| row.data(Position(begun)));
            begun += 1;
            Poll::Ready(row)
        })
    }

    /// Adds a result of about that many `bytes`.
    pub(super) fn add(&mut self, position: Position, result: T, bytes: usize, is_last: bool) {
        let index = position.0 - self.ended;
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
            self.ended += 1;
        }
        let next = self
            .rows
            .front_mut()
            .and_then(|row| row.results.pop_front());
        self.bytes -= next.as_ref().map_or(0, |(_, bytes)| *bytes);
        let room = if self.bytes < MAX_BYTES { MAX_ROWS } else { 0 };
        self.allowed.store(self.ended + room, Relaxed);
        next.map(|(result, _)| result)
    }
}
