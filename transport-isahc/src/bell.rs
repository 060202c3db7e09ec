//! Waking libcurl's thread from any other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};

use curl::multi::MultiWaker;

/// Wakes the thread, with one system call however often it rings in a turn.
#[derive(Clone)]
pub(crate) struct Bell(Arc<(AtomicBool, MultiWaker)>);

impl Bell {
    pub(crate) fn new(waker: MultiWaker) -> Self {
        Self(Arc::new((AtomicBool::new(false), waker)))
    }

    pub(crate) fn ring(&self) {
        let (rung, waker) = &*self.0;
        if !rung.swap(true, AcqRel) {
            // This fails only once the thread has ended.
            let _ = waker.wakeup();
        }
    }

    /// Begins a turn. It is a swap so that the turn sees all that was done before the last ring.
    pub(crate) fn reset(&self) {
        let (rung, _) = &*self.0;
        rung.swap(false, AcqRel);
    }
}
