//! The thread that writes, so that a slow disk or reader never blocks the runtime.

use std::io::{self, Write};
use std::mem;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use futures_channel::oneshot;
use parking_lot::{Condvar, Mutex};

use crate::restart::{Entry, Group, Store, Stored};

/// How long records gather after a write. One that comes after a quiet spell is written at once.
const LINGER: Duration = Duration::from_millis(10);

/// This many bytes are written without lingering.
const WORTH_A_WRITE: usize = 256 << 10;

/// With this many bytes unwritten, no more outcomes are taken, which stops the sending.
const BACKLOG: usize = 1 << 20;

/// Where records go.
pub(crate) enum Destination {
    Stream(Box<dyn Write + Send>),
    /// A file with a journal.
    Store(Box<Store>),
}

/// What waits to be written. A write, and a sync, serve all that gathered during the last.
#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    work: Condvar,
}

#[derive(Default)]
struct State {
    group: Group,
    /// Those waiting for the group to be written. If that fails, they are dropped.
    waiting: Vec<oneshot::Sender<()>>,
    /// Whether one of them needs it synced too.
    needs_sync: bool,
    waiting_for_room: Option<oneshot::Sender<()>>,
    is_idle: bool,
    is_closed: bool,
}

impl State {
    fn is_urgent(&self) -> bool {
        self.is_closed || !self.waiting.is_empty() || self.group.size() >= WORTH_A_WRITE
    }
}

impl Queue {
    /// Adds a record, and a `note` for the journal to keep with it. If too much is unwritten, the answer completes once there is room.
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

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if mem::take(&mut state.is_idle) || state.is_urgent() {
            self.work.notify_one();
        }
        result
    }

    /// Waits for work, and takes all of it.
    fn take(&self) -> State {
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

/// The thread that empties a [`Queue`].
pub(crate) struct Writer {
    queue: Arc<Queue>,
    /// `None` once it has been waited for.
    thread: Option<JoinHandle<Result<()>>>,
    holds_lock: bool,
}

impl Writer {
    /// Starts the thread. It calls `on_failure` at the first write that fails.
    pub(crate) fn start(
        destination: Destination,
        queue: Arc<Queue>,
        on_failure: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let holds_lock = matches!(destination, Destination::Store(_));
        let thread = thread::Builder::new().name("output".into()).spawn({
            let queue = queue.clone();
            move || destination.drain(&queue, on_failure)
        })?;
        Ok(Self {
            queue,
            thread: Some(thread),
            holds_lock,
        })
    }

    /// Waits until everything is written, and returns the first failure.
    pub(crate) fn finish(mut self) -> Result<()> {
        let ended = self.close().map_or(Ok(Ok(())), JoinHandle::join);
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn close(&mut self) -> Option<JoinHandle<Result<()>>> {
        self.queue.change(|state| state.is_closed = true);
        self.thread.take()
    }
}

/// A run that is dropped leaves its files ready for the next. A stream could block for ever.
impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(thread) = self.close().filter(|_| self.holds_lock) {
            let _ = thread.join();
        }
    }
}

impl Destination {
    fn drain(mut self, queue: &Queue, on_failure: impl FnOnce()) -> Result<()> {
        let (error, mut is_closed) = loop {
            let work = queue.take();
            match self.write(&work.group, work.needs_sync) {
                Ok(()) if work.is_closed => return self.close(),
                Ok(()) => work
                    .waiting
                    .into_iter()
                    .for_each(|waiter| waiter.send(()).unwrap_or(())),
                Err(error) => {
                    on_failure();
                    break (error, work.is_closed);
                }
            }
        };
        // The journal may still have room for the results of the requests in flight.
        while !is_closed {
            let work = queue.take();
            let notes = Group {
                notes: work.group.notes,
                ..Group::default()
            };
            let _ = self.write(&notes, work.is_closed);
            is_closed = work.is_closed;
        }
        Err(error.into())
    }

    fn write(&mut self, group: &Group, sync: bool) -> io::Result<()> {
        match self {
            Self::Stream(stream) => stream.write_all(&group.text).and_then(|()| stream.flush()),
            Self::Store(store) => {
                store.write(group)?;
                if sync { store.sync_journal() } else { Ok(()) }
            }
        }
    }

    fn close(self) -> Result<()> {
        match self {
            Self::Stream(_) => Ok(()),
            Self::Store(store) => store.close(),
        }
    }
}
