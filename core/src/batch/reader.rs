//! A source that blocks, read on a thread of its own.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;

use futures_util::Stream;
use futures_util::task::AtomicWaker;
use parking_lot::{Condvar, Mutex};

/// The thread reads this far ahead, so that it need not be woken for every item.
const MAX_ITEMS: usize = 256;
const MAX_BYTES: usize = 1 << 20;

pub(crate) struct Reader<T> {
    shared: Arc<Shared<T>>,
    ready: VecDeque<T>,
    give_back: Box<dyn FnMut(T) + Send>,
}

// Nothing in it is ever pinned.
impl<T> Unpin for Reader<T> {}

struct Shared<T> {
    tray: Mutex<Tray<T>>,
    emptied: Condvar,
    filled: AtomicWaker,
}

struct Tray<T> {
    items: VecDeque<T>,
    bytes: usize,
    /// By either side.
    closed: bool,
    panic: Option<Box<dyn Any + Send>>,
}

impl<T: Send + 'static> Reader<T> {
    /// The thread is not the spawner's, since a runtime may wait for those when it shuts down,
    /// and standard input may never end.
    pub(crate) fn start(
        source: impl Iterator<Item = T> + Send + 'static,
        weigh: fn(&T) -> usize,
        give_back: impl FnMut(T) + Send + 'static,
    ) -> Self {
        let shared = Arc::new(Shared {
            tray: Mutex::new(Tray {
                items: VecDeque::new(),
                bytes: 0,
                closed: false,
                panic: None,
            }),
            emptied: Condvar::new(),
            filled: AtomicWaker::new(),
        });
        let theirs = shared.clone();
        thread::spawn(move || {
            let panic = catch_unwind(AssertUnwindSafe(|| theirs.fill(source, weigh))).err();
            let mut tray = theirs.tray.lock();
            (tray.closed, tray.panic) = (true, panic);
            drop(tray);
            theirs.filled.wake();
        });
        Self {
            shared,
            ready: VecDeque::new(),
            give_back: Box::new(give_back),
        }
    }
}

impl<T> Shared<T> {
    fn fill(&self, source: impl Iterator<Item = T>, weigh: fn(&T) -> usize) {
        for item in source {
            let mut tray = self.tray.lock();
            tray.bytes += weigh(&item);
            tray.items.push_back(item);
            self.filled.wake();
            self.emptied.wait_while(&mut tray, |tray| {
                !tray.closed && (tray.items.len() >= MAX_ITEMS || tray.bytes >= MAX_BYTES)
            });
            if tray.closed {
                return;
            }
        }
    }
}

impl<T> Stream for Reader<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let Self { shared, ready, .. } = &mut *self;
        if ready.is_empty() {
            let mut tray = shared.tray.lock();
            mem::swap(ready, &mut tray.items);
            tray.bytes = 0;
            shared.emptied.notify_one();
            if ready.is_empty() {
                if let Some(panic) = tray.panic.take() {
                    resume_unwind(panic);
                } else if !tray.closed {
                    shared.filled.register(cx.waker());
                    return Poll::Pending;
                }
            }
        }
        Poll::Ready(ready.pop_front())
    }
}

/// A batch or bulk that stops drops its source, and what was read ahead is still owed its outcomes.
impl<T> Drop for Reader<T> {
    fn drop(&mut self) {
        let mut tray = self.shared.tray.lock();
        tray.closed = true;
        self.ready.append(&mut tray.items);
        drop(tray);
        self.shared.emptied.notify_one();
        self.ready.drain(..).for_each(&mut self.give_back);
    }
}
