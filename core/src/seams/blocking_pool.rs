//! Blocking and CPU-heavy work, on the spawner's threads.

use std::fmt;
use std::sync::Arc;

use async_lock::Semaphore;

use super::{Spawner, unblock};
use crate::values::Error;

/// Runs blocking or CPU-heavy functions on a [`Spawner`]'s threads, a bounded number at once.
///
/// Clones share the bound.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// # let client = sim.client(&Mock::new());
/// # sim.run(async {
/// let pool = client.blocking_pool(4);
/// assert_eq!(pool.run(|| (1..=100).sum::<u32>()).await?, 5050);
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct BlockingPool {
    spawner: Arc<dyn Spawner>,
    permits: Arc<Semaphore>,
    size: usize,
}

impl BlockingPool {
    /// A pool that runs at most `size` functions at once, and at least one.
    pub fn new(spawner: Arc<dyn Spawner>, size: usize) -> Self {
        let size = size.max(1);
        Self {
            spawner,
            permits: Arc::new(Semaphore::new(size)),
            size,
        }
    }

    /// How many functions run at once.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Waits for room, then runs `work`. It fails if `work` panics or the runtime shuts down.
    ///
    /// # Cancel safety
    ///
    /// Work that has not started when the future is dropped never runs. Work that has started
    /// runs to its end, and counts against the bound until then.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        let permit = self.permits.acquire_arc().await;
        unblock(&*self.spawner, move || {
            let _permit = permit;
            work()
        })
        .await
    }
}

impl fmt::Debug for BlockingPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockingPool")
            .field("size", &self.size)
            .finish_non_exhaustive()
    }
}
