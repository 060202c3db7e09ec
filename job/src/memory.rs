//! Bounding the memory of the row data that waits to be given back in records.
//!
//! The client bounds the requests that it reads ahead, but cannot see into their data.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

const CAPACITY: usize = 128 << 20;

/// Data this small is bounded well enough by the number of requests read ahead.
const NEGLIGIBLE: usize = 512;

#[derive(Default)]
pub(crate) struct MemoryBudget {
    reserved: Mutex<usize>,
    released: Condvar,
}

/// Bytes that go back to their budget when this is dropped.
pub(crate) struct Reservation(Arc<MemoryBudget>, usize);

impl MemoryBudget {
    /// Waits while too much is reserved.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        (bytes > NEGLIGIBLE).then(|| {
            let mut reserved = self.reserved.lock();
            self.released
                .wait_while(&mut reserved, |reserved| *reserved >= CAPACITY);
            *reserved += bytes;
            Reservation(self.clone(), bytes)
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        *self.0.reserved.lock() -= self.1;
        self.0.released.notify_one();
    }
}
