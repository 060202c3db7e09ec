//! A waker that lets both ends of hyper's channels run in one task without waking it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

use futures_util::task::AtomicWaker;

/// The waker that a connection is always polled with, whichever task holds it.
///
/// hyper's two ends wake each other several times in an exchange, and each wake would send the
/// task through its scheduler. The relay notes wakes, and passes them on only to a task that waits.
pub(super) struct Relay {
    signal: Arc<Signal>,
    waker: Waker,
}

#[derive(Default)]
struct Signal {
    woken: AtomicBool,
    task: AtomicWaker,
}

impl Default for Relay {
    fn default() -> Self {
        let signal = Arc::new(Signal::default());
        Self {
            waker: signal.clone().into(),
            signal,
        }
    }
}

impl Relay {
    pub(super) fn context(&self) -> Context<'_> {
        Context::from_waker(&self.waker)
    }

    /// Whether there was a wake since the last call.
    pub(super) fn take_woken(&self) -> bool {
        self.is_woken() && self.signal.woken.swap(false, Ordering::AcqRel)
    }

    /// Wakes `task` at the next wake, or now if one has not been taken.
    pub(super) fn forward_to(&self, task: &Waker) {
        self.signal.task.register(task);
        if self.is_woken() {
            self.signal.task.wake();
        }
    }

    fn is_woken(&self) -> bool {
        self.signal.woken.load(Ordering::Acquire)
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.store(true, Ordering::Release);
        self.task.wake();
    }
}
