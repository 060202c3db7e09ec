//! Wakes a waiting thread, once for each turn of the runtime rather than once for each outcome.
//!
//! A thread that is woken at once takes the core from the runtime, reads one outcome and goes back
//! to sleep. Those switches cost as much as the requests do.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

thread_local! {
    /// Present on the thread of a blocking client's runtime.
    static RELAY: RefCell<Option<Relay>> = const { RefCell::new(None) };
}

struct Relay {
    task: Waker,
    owed: Vec<Thread>,
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.owed.iter().for_each(Thread::unpark);
    }
}

/// Runs `main` as a runtime's main future, which gets its turn after the tasks that are ready, and
/// then wakes the threads for which they had news.
pub(super) async fn relaying(main: impl Future) {
    let mut main = pin!(main);
    poll_fn(|cx| {
        let running = main.as_mut().poll(cx).is_pending();
        RELAY.set(running.then(|| Relay {
            task: cx.waker().clone(),
            owed: Vec::new(),
        }));
        if running {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    })
    .await;
}

struct Signal {
    thread: Thread,
    raised: AtomicBool,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        if self.raised.swap(true, SeqCst) {
            return;
        }
        let relayed = RELAY.try_with(|relay| {
            let mut relay = relay.borrow_mut();
            let relay = relay.as_mut()?;
            relay.owed.push(self.thread.clone());
            Some(relay.task.clone())
        });
        match relayed {
            Ok(Some(task)) => task.wake(),
            _ => self.thread.unpark(),
        }
    }
}

pub(super) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let signal = Arc::new(Signal {
        thread: thread::current(),
        raised: AtomicBool::new(false),
    });
    let (waker, mut future) = (Waker::from(signal.clone()), pin!(future));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        while !signal.raised.swap(false, SeqCst) {
            thread::park();
        }
    }
}
