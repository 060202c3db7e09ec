//! One blocking function, awaited.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_channel::oneshot;

use super::Spawner;
use crate::values::Error;

/// Runs `work` on one of the spawner's threads, unless the future is dropped first.
pub(crate) async fn unblock<T: Send + 'static>(
    spawner: &dyn Spawner,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    let (sender, receiver) = oneshot::channel();
    spawner.spawn_blocking(Box::new(move || {
        if !sender.is_canceled() {
            let _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
        }
    }));
    receiver
        .await
        .map_err(|_| Error::shut_down())?
        .map_err(|payload| Error::panicked("a blocking function", &*payload))
}
