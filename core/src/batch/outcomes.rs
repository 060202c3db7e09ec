//! A running batch: its stream of results, and the handle that steers it.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};

use futures_util::stream::{BoxStream, Stream, StreamExt};
use parking_lot::Mutex;

use crate::client::Client;
use crate::engine::Mailbox;
use crate::values::{Error, Limits, Request};

/// The stream of a running batch. It ends when nothing is left anywhere: in the source, pushed,
/// waiting or in flight.
///
/// Requests that were taken go on while the stream is not polled. Dropping it cancels them.
///
/// ```
/// # use futures_util::StreamExt;
/// # use reqflow_core::testing::{Mock, Reply, Sim};
/// # let sim = Sim::new();
/// # let first = Reply::ok("").header("next", "https://example.com/2");
/// # let client = sim.client(&Mock::new().on("https://", [first, Reply::ok("")]));
/// # sim.run(async {
/// let mut pages = client.batch(["https://example.com/1"]).stream();
/// while let Some(outcome) = pages.next().await {
///     if let Some(next) = outcome.result?.headers().get("next") {
///         pages.push(next.to_str()?);
///     }
/// }
/// assert_eq!(client.stats().succeeded, 2);
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
///
/// # Cancel safety
///
/// Dropping a `next()` future loses nothing.
#[must_use = "a stream does nothing unless it is polled"]
pub struct Outcomes<'a, T> {
    /// Never ends by itself, since its last item may still lead to a `push`.
    items: BoxStream<'a, T>,
    handle: BatchHandle,
}

impl<'a, T: 'a> Outcomes<'a, T> {
    pub(super) fn new(items: BoxStream<'a, T>, handle: BatchHandle) -> Self {
        Self { items, handle }
    }

    pub(super) fn map_items<U>(self, f: impl FnMut(T) -> U + Send + 'a) -> Outcomes<'a, U> {
        Outcomes {
            items: self.items.map(f).boxed(),
            handle: self.handle,
        }
    }

    /// Adds a request, which is taken ahead of the rest of the source.
    pub fn push(&self, request: impl Into<Request>) {
        self.handle.push(request);
    }

    /// Takes nothing more from the source and starts nothing new. Idempotent requests in flight
    /// are cancelled and the others finish. The stream still yields an outcome for each request
    /// that it had taken, [`Cancelled`](crate::ErrorKind::Cancelled) if it never finished.
    pub fn stop(&self) {
        self.handle.stop();
    }

    /// A handle that steers this batch from elsewhere.
    pub fn handle(&self) -> BatchHandle {
        self.handle.clone()
    }
}

impl<T> Stream for Outcomes<'_, T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let next = self.items.poll_next_unpin(cx);
        let owed = &self.handle.0.owed;
        match next {
            Poll::Ready(Some(_)) => drop(owed.fetch_sub(1, SeqCst)),
            _ if owed.load(SeqCst) == 0 => return Poll::Ready(None),
            _ => {}
        }
        next
    }
}

impl<T> fmt::Debug for Outcomes<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcomes").finish_non_exhaustive()
    }
}

/// Steers a running batch from any task or thread. Once the stream is dropped, it does nothing.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use reqflow_core::StreamExt;
///
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// let endless = (0..).map(|n| format!("https://example.com/{n}"));
/// let mut outcomes = client.batch(endless).stream();
/// let handle = outcomes.handle();
///
/// let mut succeeded = 0;
/// while let Some(outcome) = outcomes.next().await {
///     succeeded += u64::from(outcome.result.is_ok());
///     if succeeded == 10 {
///         handle.stop();
///     }
/// }
/// // The stream has ended, and nothing that was answered is missing from it.
/// assert_eq!(succeeded, client.stats().succeeded);
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct BatchHandle(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) client: Client,
    pub(super) mailbox: Arc<Mailbox>,
    pushed: Mutex<Vec<Request>>,
    /// The items that the stream has yet to yield, plus one while the source may have more.
    pub(super) owed: AtomicUsize,
}

impl Shared {
    pub(super) fn take_pushed(&self) -> Vec<Request> {
        std::mem::take(&mut *self.pushed.lock())
    }
}

impl BatchHandle {
    pub(super) fn new(client: Client, mailbox: Arc<Mailbox>) -> Self {
        Self(Arc::new(Shared {
            client,
            mailbox,
            pushed: Mutex::default(),
            owed: AtomicUsize::new(1),
        }))
    }

    /// As [`Outcomes::push`]. A handle does not keep the stream from ending: if requests come
    /// from elsewhere, make a channel the batch's source.
    pub fn push(&self, request: impl Into<Request>) {
        let request = request.into();
        if self.0.mailbox.is_abandoned() {
            return;
        }
        self.0.owed.fetch_add(1, SeqCst);
        self.0.pushed.lock().push(request);
        self.0.mailbox.consumer.wake();
    }

    /// As [`Outcomes::stop`].
    pub fn stop(&self) {
        self.0.client.engine().stop(&self.0.mailbox);
    }

    /// Whether the batch would take another request from its source.
    pub(crate) fn wants_more(&self) -> bool {
        self.0.mailbox.wants_more()
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.0.mailbox.is_stopped()
    }

    /// Changes whatever `limits` names for this batch, from now on.
    pub fn set_limits(&self, limits: Limits) -> Result<(), Error> {
        self.0
            .client
            .engine()
            .set_batch_limits(&self.0.mailbox, &limits)
    }
}

impl fmt::Debug for BatchHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchHandle").finish_non_exhaustive()
    }
}
