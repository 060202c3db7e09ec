//! Bounding the memory of the row data that waits to be given back in records.
//!
//! The client bounds the requests that it reads ahead, but cannot see into their data.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

const CAPACITY: usize = 128 << 20;

/// Data this small is bounded well enough by the number of requests read ahead.
const NEGLIGIBLE: usize = 512;

#[derive(Default)]
pub(crate) struct Lender {
    lent: Mutex<usize>,
    returned: Condvar,
}

/// Bytes that go back to their lender when this is dropped.
pub(crate) struct Loan(Arc<Lender>, usize);

impl Lender {
    /// Waits while too much is on loan.
    pub(crate) fn borrow(self: &Arc<Self>, bytes: usize) -> Option<Loan> {
        (bytes > NEGLIGIBLE).then(|| {
            let mut lent = self.lent.lock();
            self.returned
                .wait_while(&mut lent, |lent| *lent >= CAPACITY);
            *lent += bytes;
            Loan(self.clone(), bytes)
        })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        *self.0.lent.lock() -= self.1;
        self.0.returned.notify_one();
    }
}
