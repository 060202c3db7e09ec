//! Letting libcurl's thread finish its turn when it shares a core with the task that it wakes.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};
use std::thread;

use futures_util::FutureExt;
use futures_util::task::AtomicWaker;

#[derive(Default)]
struct Relay {
    task: AtomicWaker,
    is_waking: AtomicBool,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.is_waking.store(true, Relaxed);
        self.task.wake();
        self.is_waking.store(false, Relaxed);
    }
}

/// Awaits `reply`, and gives the core back if libcurl's thread has lost it by waking this one.
///
/// That thread then still holds a lock that `reply` needs, and has yet to pass on the body. Without
/// this, the two would change places four times for one request, instead of twice for many.
pub(crate) fn after_libcurl<F: Future + Unpin>(
    mut reply: F,
) -> impl Future<Output = F::Output> + Unpin {
    let relay = Arc::<Relay>::default();
    let waker = Waker::from(relay.clone());
    poll_fn(move |cx| {
        if relay.is_waking.load(Relaxed) {
            thread::yield_now();
        }
        relay.task.register(cx.waker());
        reply.poll_unpin(&mut Context::from_waker(&waker))
    })
}
