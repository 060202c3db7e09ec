//! Sending HTTP/1 requests together, after the replies that are ready have been read.
//!
//! A write that finds a nearby server asleep pays for waking it, and in a burst only the first does.

use std::sync::Arc;

use futures_lite::future::yield_now;
use parking_lot::Mutex;
use reqflow_core::Spawner;

use super::Cork;
use super::ring::Ring;

/// The requests that will leave at the end of this turn of the runtime.
#[derive(Default)]
pub(crate) struct Burst {
    corks: Mutex<Vec<Cork>>,
    ring: Ring,
}

impl Burst {
    /// Keeps `cork` until the tasks that are ready have run.
    pub(crate) fn add(self: &Arc<Self>, cork: Cork, spawner: &dyn Spawner) {
        let mut corks = self.corks.lock();
        corks.push(cork);
        if corks.len() == 1 {
            drop(corks);
            let burst = self.clone();
            spawner.spawn(Box::pin(async move {
                // A runtime may run a task that it has just been given next.
                yield_now().await;
                burst.send();
            }));
        }
    }

    fn send(&self) {
        let due = std::mem::take(&mut *self.corks.lock());
        self.ring.send(&due);
        drop(due);
    }
}
