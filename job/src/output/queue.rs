//! The records and journal entries that wait for the thread that writes.

use std::mem;
use std::time::Duration;

use futures_channel::oneshot;
use parking_lot::{Condvar, Mutex};

use crate::restart::{Entry, Group, Stored};

/// How long records gather after a write. One that comes after a quiet spell is written at once.
const LINGER: Duration = Duration::from_millis(10);

/// This many bytes are written without lingering.
const WORTH_A_WRITE: usize = 256 << 10;

/// With this many bytes unwritten, no more outcomes are taken, which stops the sending.
const BACKLOG: usize = 1 << 20;

/// What waits to be written. A write, and a sync, serve all that gathered during the last.
#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    work: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) group: Group,
    /// Those waiting for the group to be written. If that fails, they are dropped.
    pub(super) waiting: Vec<oneshot::Sender<()>>,
    /// Whether one of them needs it synced too.
    pub(super) needs_sync: bool,
    waiting_for_room: Option<oneshot::Sender<()>>,
    is_idle: bool,
    pub(super) is_closed: bool,
}

impl State {
    fn is_urgent(&self) -> bool {
        self.is_closed || !self.waiting.is_empty() || self.group.size() >= WORTH_A_WRITE
    }
}

impl Queue {
    /// Adds a record, and a `note` for the journal to keep with it. If too much is unwritten, the
    /// answer completes once there is room.
    pub(crate) fn record(
        &self,
        stored: Option<Stored>,
        note: &[u8],
        text: &[u8],
    ) -> Option<oneshot::Receiver<()>> {
        self.change(|state| {
            match stored {
                Some(stored) => state.group.add(stored, note, text),
                None => state.group.text.extend(text),
            }
            (state.group.size() >= BACKLOG).then(|| {
                let (sender, receiver) = oneshot::channel();
                state.waiting_for_room = Some(sender);
                receiver
            })
        })
    }

    /// Adds an entry to the journal.
    pub(crate) fn note(&self, entry: Entry<'_>) {
        self.change(|state| state.group.note(entry));
    }

    /// Waits until the entries so far would survive a kill, or with `sync` a power cut too, and
    /// returns false if they cannot.
    pub(crate) fn flush(&self, sync: bool) -> impl Future<Output = bool> + use<> {
        let (sender, receiver) = oneshot::channel();
        self.change(|state| {
            state.waiting.push(sender);
            state.needs_sync |= sync;
        });
        async { receiver.await.is_ok() }
    }

    /// Has the writer end once it has written all that waits.
    pub(super) fn close(&self) {
        self.change(|state| state.is_closed = true);
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if mem::take(&mut state.is_idle) || state.is_urgent() {
            self.work.notify_one();
        }
        result
    }

    /// Waits for work, and takes all of it.
    pub(super) fn take(&self) -> State {
        let mut state = self.state.lock();
        self.work
            .wait_while_for(&mut state, |state| !state.is_urgent(), LINGER);
        if state.group.size() == 0 && !state.is_urgent() {
            state.is_idle = true;
            self.work.wait_while(&mut state, |state| state.is_idle);
        }
        let mut work = mem::take(&mut *state);
        work.waiting_for_room = None;
        work
    }
}
