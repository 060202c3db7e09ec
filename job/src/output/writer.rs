//! The thread that writes, so that a slow disk or reader never blocks the runtime.

use std::io::{self, Write};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::Result;

use super::Queue;
use crate::restart::{Group, Store};

/// Where records go.
pub(crate) enum Destination {
    Stream(Box<dyn Write + Send>),
    /// A file with a journal.
    Store(Box<Store>),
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
        self.queue.close();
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
