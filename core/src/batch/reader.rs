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

use super::BatchHandle;
use crate::values::Request;

/// The thread reads this far ahead, so that it need not be woken for every request.
const MAX_REQUESTS: usize = 256;
const MAX_BYTES: usize = 1 << 20;

pub(crate) struct Reader {
    shared: Arc<Shared>,
    ready: VecDeque<Request>,
    batch: BatchHandle,
}

#[derive(Default)]
struct Shared {
    tray: Mutex<Tray>,
    emptied: Condvar,
    filled: AtomicWaker,
}

#[derive(Default)]
struct Tray {
    requests: VecDeque<Request>,
    bytes: usize,
    /// By either side.
    closed: bool,
    panic: Option<Box<dyn Any + Send>>,
}

impl Reader {
    /// The thread is not the spawner's, since a runtime may wait for those when it shuts down,
    /// and standard input may never end.
    pub(crate) fn start(
        source: impl Iterator<Item = Request> + Send + 'static,
        batch: BatchHandle,
    ) -> Self {
        let shared = Arc::<Shared>::default();
        let theirs = shared.clone();
        thread::spawn(move || {
            let panic = catch_unwind(AssertUnwindSafe(|| theirs.fill(source))).err();
            let mut tray = theirs.tray.lock();
            (tray.closed, tray.panic) = (true, panic);
            drop(tray);
            theirs.filled.wake();
        });
        Self {
            shared,
            ready: VecDeque::new(),
            batch,
        }
    }
}

impl Shared {
    fn fill(&self, source: impl Iterator<Item = Request>) {
        for request in source {
            let mut tray = self.tray.lock();
            tray.bytes += request.weight();
            tray.requests.push_back(request);
            self.filled.wake();
            self.emptied.wait_while(&mut tray, |tray| {
                !tray.closed && (tray.requests.len() >= MAX_REQUESTS || tray.bytes >= MAX_BYTES)
            });
            if tray.closed {
                return;
            }
        }
    }
}

impl Stream for Reader {
    type Item = Request;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Request>> {
        let Self { shared, ready, .. } = &mut *self;
        if ready.is_empty() {
            let mut tray = shared.tray.lock();
            mem::swap(ready, &mut tray.requests);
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

/// A batch that stops drops its source, and what was read ahead is still owed its outcomes.
impl Drop for Reader {
    fn drop(&mut self) {
        let mut tray = self.shared.tray.lock();
        tray.closed = true;
        self.ready.append(&mut tray.requests);
        drop(tray);
        self.shared.emptied.notify_one();
        for request in self.ready.drain(..) {
            self.batch.push(request);
        }
    }
}
