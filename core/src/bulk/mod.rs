//! Bulk endpoints: many items in each request, and one outcome for each item.

mod backlog;
mod endpoint;
mod item;
mod outcomes;
mod pack;
mod packer;
mod run;
mod start;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};

pub use endpoint::{Answer, Answers, BulkEndpoint};
pub use item::ItemOutcome;
pub use outcomes::{BulkHandle, ItemOutcomes};

use crate::batch::{Batch, Reader};
use crate::client::Client;
use crate::seams::{Observer, Spawner};
use crate::values::{Error, Limits, Request, Retry};
use run::Run;

type Inspector<'a, E> =
    Box<dyn FnMut(&ItemOutcome<<E as BulkEndpoint>::Item, <E as BulkEndpoint>::Value>) + Send + 'a>;

type ItemInspector<'a, E> = Box<dyn FnMut(&<E as BulkEndpoint>::Item) + Send + 'a>;

/// Items to be sent to a [`BulkEndpoint`]. Nothing happens until one of the modes is polled.
///
/// Every item taken from the source gets exactly one outcome. Only the items whose answers ask for
/// a retry go again, packed with whatever else is ready then.
///
/// The source is read ahead as a batch's is, by at most two requests for each slot, and not at all
/// while the items that wait for a retry or to be read reach 32,768 or 64 MiB.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// # use reqflow_core::{Answer, Answers, BoxError, BulkEndpoint, Request, Response};
/// # struct Squares;
/// # impl BulkEndpoint for Squares {
/// #     type Item = u32;
/// #     type Id = ();
/// #     type Value = u32;
/// #     fn pack_size(&self) -> usize { 100 }
/// #     fn pack(&self, items: &[&u32]) -> Request { Request::post("https://api.example/").json(items) }
/// #     fn unpack(&self, reply: &Response) -> Result<Answers<(), u32>, BoxError> {
/// #         Ok(Answers::ByPosition(reply.json::<Vec<u32>>()?.into_iter().map(Answer::Done).collect()))
/// #     }
/// # }
/// # let mock = Mock::new().handle("https://", |sent| {
/// #     let items: Vec<u32> = serde_json::from_slice(&sent.body).unwrap();
/// #     Reply::json(&Vec::from_iter(items.iter().map(|item| item * item)))
/// # });
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// // `Squares` is an endpoint that takes 100 numbers in each request.
/// let outcomes = client.bulk(Squares, 0..250).concurrency(4).all().await;
///
/// assert_eq!((outcomes.len(), mock.sent().len()), (250, 3));
/// assert_eq!(outcomes[12].result.as_ref().unwrap(), &144);
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[must_use = "a bulk does nothing until `all` or one of its streams is polled"]
pub struct Bulk<'a, E: BulkEndpoint> {
    endpoint: E,
    source: BoxStream<'a, E::Item>,
    /// What the source had read ahead when it was dropped.
    leftovers: Option<mpsc::Receiver<E::Item>>,
    /// It has no source of its own: each pack is pushed.
    batch: Batch<'static>,
    clock: Arc<dyn Spawner>,
    retry: Retry,
    linger: Duration,
    fail_fast: bool,
    inspector: Option<Inspector<'a, E>>,
    on_repeatable: Option<ItemInspector<'a, E>>,
}

impl<E: BulkEndpoint + 'static> Bulk<'static, E> {
    fn blocking(
        client: &Client,
        endpoint: E,
        items: impl Iterator<Item = E::Item> + Send + 'static,
    ) -> Self {
        let (give_back, leftovers) = mpsc::channel();
        let open = async { Reader::start(items, |_| 0, move |item| drop(give_back.send(item))) };
        Self {
            leftovers: Some(leftovers),
            linger: Duration::from_millis(20),
            ..Self::new(client, endpoint, stream::once(open).flatten().boxed())
        }
    }
}

impl<'a, E: BulkEndpoint + 'a> Bulk<'a, E> {
    fn new(client: &Client, endpoint: E, source: BoxStream<'a, E::Item>) -> Self {
        Self {
            endpoint,
            source,
            leftovers: None,
            batch: client.batch_stream(stream::pending::<Request>()),
            clock: client.spawner().clone(),
            retry: Retry::times(0),
            linger: Duration::ZERO,
            fail_fast: false,
            inspector: None,
            on_repeatable: None,
        }
    }

    /// At most this many of its requests in flight. The default is 64.
    pub fn concurrency(self, slots: usize) -> Self {
        self.limits(Limits::new().concurrency(slots))
    }

    /// Limits its requests, as [`Batch::limits`] does.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.batch = self.batch.limits(limits);
        self
    }

    /// Adds an observer of its requests.
    pub fn observe(mut self, observer: impl Observer) -> Self {
        self.batch = self.batch.observe(observer);
        self
    }

    /// Calls `hook` before each attempt of its requests, as [`Batch::before_send`] does.
    pub fn before_send<F>(
        mut self,
        hook: impl Fn(&Request) -> Option<F> + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        self.batch = self.batch.before_send(hook);
        self
    }

    /// How often, and how soon, an item goes again when its [`Answer`] asks for that. The default
    /// is never. Requests that fail as a whole have the client's policy, apart from this.
    pub fn item_retry(mut self, retry: Retry) -> Self {
        self.retry = retry;
        self
    }

    /// How long a request that is not full waits for more items while the source is silent. The
    /// default is not at all: it goes as soon as a slot is free.
    pub fn linger(mut self, wait: Duration) -> Self {
        self.linger = wait;
        self
    }

    /// [Stops](ItemOutcomes::stop) the bulk when an item first fails.
    pub fn fail_fast(mut self) -> Self {
        self.batch = self.batch.fail_fast();
        self.fail_fast = true;
        self
    }

    /// Shows `inspect` each outcome as soon as it is known, even if its turn in an ordered stream
    /// is still far off. It replaces any earlier one.
    pub fn inspect(
        mut self,
        inspect: impl FnMut(&ItemOutcome<E::Item, E::Value>) + Send + 'a,
    ) -> Self {
        self.inspector = Some(Box::new(inspect));
        self
    }

    /// Shows `inspect` an item whenever its [`Answer`] says that it is safe to send again, whether
    /// it has a retry left or not. It replaces any earlier one.
    pub fn inspect_repeatable(mut self, inspect: impl FnMut(&E::Item) + Send + 'a) -> Self {
        self.on_repeatable = Some(Box::new(inspect));
        self
    }

    /// Every outcome, in input order.
    pub async fn all(self) -> Vec<ItemOutcome<E::Item, E::Value>> {
        let mut outcomes: Vec<_> = self.stream().collect().await;
        outcomes.sort_unstable_by_key(|outcome| outcome.index);
        outcomes
    }

    /// The outcomes, as they finish.
    pub fn stream(self) -> ItemOutcomes<'a, E::Item, E::Value> {
        ItemOutcomes::new(Run::start(self, false))
    }

    /// The outcomes, in input order. Later items go on while an earlier one is slow.
    pub fn stream_ordered(self) -> ItemOutcomes<'a, E::Item, E::Value> {
        ItemOutcomes::new(Run::start(self, true))
    }
}

impl<E: BulkEndpoint> fmt::Debug for Bulk<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bulk")
            .field("batch", &self.batch)
            .field("item_retry", &self.retry)
            .finish_non_exhaustive()
    }
}

/// Runs the caller's code, with a panic as one more way to fail.
fn guarded<T>(code: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(code))
        .unwrap_or_else(|panic| Err(Error::panicked("a callback of the bulk", &*panic)))
}
