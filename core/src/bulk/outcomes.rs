//! A running bulk's stream of outcomes, and the handle that stops it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{BoxStream, Stream, StreamExt};

use super::run::Run;
use super::{BulkEndpoint, ItemOutcome};
use crate::batch::BatchHandle;

/// The stream of a running bulk. It ends when every item has had its outcome.
///
/// Requests that were packed go on while the stream is not polled. Dropping it cancels them.
///
/// # Cancel safety
///
/// Dropping a `next()` future loses nothing.
#[must_use = "a stream does nothing unless it is polled"]
pub struct ItemOutcomes<'a, I, T> {
    outcomes: BoxStream<'a, ItemOutcome<I, T>>,
    handle: BulkHandle,
}

impl<'a, I: Send, T: Send> ItemOutcomes<'a, I, T> {
    pub(super) fn new(run: Run<'a, impl BulkEndpoint<Item = I, Value = T> + 'a>) -> Self {
        Self {
            handle: BulkHandle(run.handle().clone()),
            outcomes: run.boxed(),
        }
    }

    /// Takes nothing more from the source and starts nothing new. Idempotent requests in flight
    /// are cancelled and the others finish. The stream still yields an outcome for each item that
    /// it had taken, [`Cancelled`](crate::ErrorKind::Cancelled) if it never finished.
    pub fn stop(&self) {
        self.handle.stop();
    }

    /// A handle that stops this bulk from elsewhere.
    pub fn handle(&self) -> BulkHandle {
        self.handle.clone()
    }
}

impl<I, T> Stream for ItemOutcomes<'_, I, T> {
    type Item = ItemOutcome<I, T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.outcomes.poll_next_unpin(cx)
    }
}

impl<I, T> fmt::Debug for ItemOutcomes<'_, I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ItemOutcomes").finish_non_exhaustive()
    }
}

/// Stops a running bulk from any task or thread.
#[derive(Clone, Debug)]
pub struct BulkHandle(BatchHandle);

impl BulkHandle {
    /// As [`ItemOutcomes::stop`].
    pub fn stop(&self) {
        self.0.stop();
    }
}
