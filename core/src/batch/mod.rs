//! Batches: many requests in, one outcome for each out.

mod driver;
mod fallback;
mod outcomes;
mod reader;
mod start;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::{BoxStream, StreamExt};

pub use fallback::FallbackBatch;
pub use outcomes::{BatchHandle, Outcomes};

use crate::client::Client;
use crate::engine::BatchOptions;
use crate::seams::Observer;
use crate::values::{
    BatchError, BoxError, Error, ErrorKind, Limits, Outcome, Request, Response, later,
};
use driver::Driver;
pub(crate) use reader::Reader;

const DEFAULT_CONCURRENCY: usize = 64;

/// Opens the stream of requests, once the batch runs.
type Source<'a> = Box<dyn FnOnce(&BatchHandle) -> BoxStream<'a, Request> + Send + 'a>;

/// Turns a stream of replies into a stream of what was parsed from them.
type Parser<'a, T> =
    Box<dyn FnOnce(BoxStream<'a, Outcome>) -> BoxStream<'a, Outcome<T>> + Send + 'a>;

/// Requests to be sent together. Nothing happens until one of its modes is polled.
///
/// | mode | gives | memory |
/// |---|---|---|
/// | [`all`](Self::all) | every outcome, in input order | grows with the input |
/// | [`try_all`](Self::try_all) | every value, or the first failure | grows with the input |
/// | [`stream`](Self::stream) | outcomes as they finish | bounded |
/// | [`stream_ordered`](Self::stream_ordered) | outcomes in input order | bounded |
///
/// Every request taken from the source gets exactly one outcome. Dropping the mode's future or
/// stream cancels all the batch's work, even requests in flight that are not idempotent.
///
/// ```
/// # use reqflow_core::testing::{Mock, Reply, Sim};
/// # let sim = Sim::new();
/// # let client = sim.client(&Mock::new().on("https://", [Reply::ok("hello")]));
/// # sim.run(async {
/// let urls = ["https://example.com/", "not a URL"];
/// let texts = client.batch(urls).parse(|reply| reply.text()).fallback(String::new()).all().await;
/// assert_eq!(texts, ["hello", ""]);
/// # });
/// ```
#[must_use = "a batch does nothing until `all`, `try_all` or one of its streams is polled"]
pub struct Batch<'a, T = Response> {
    client: Client,
    source: Source<'a>,
    options: BatchOptions,
    parser: Parser<'a, T>,
}

impl<'a> Batch<'a> {
    fn new(client: Client, source: Source<'a>) -> Self {
        let limits = Limits::new().concurrency(DEFAULT_CONCURRENCY);
        let options = BatchOptions {
            limits,
            ..BatchOptions::default()
        };
        Self {
            client,
            source,
            options,
            parser: Box::new(|replies| replies),
        }
    }

    /// Turns each successful reply into a value, on the task that polls the batch.
    ///
    /// An error from `parse` fails that request, as [`Decode`](ErrorKind::Decode) unless it is an
    /// [`Error`] already. So does a panic.
    ///
    /// ```
    /// # use reqflow_core::testing::*;
    /// # let sim = Sim::new();
    /// # let mock = Mock::new().on("https://a.example", [Reply::ok("[1, 2]")]).on("https://b.example", [Reply::ok("<html>")]);
    /// # let client = sim.client(&mock);
    /// # sim.run(async {
    /// let batch = client.batch(["https://a.example/numbers", "https://b.example/page"]);
    /// let outcomes = batch.parse(|reply| reply.json::<Vec<u8>>()).all().await;
    ///
    /// assert_eq!(outcomes[0].result.as_ref().unwrap(), &[1, 2]);
    /// assert_eq!(outcomes[1].result.as_ref().unwrap_err().kind(), reqflow_core::ErrorKind::Decode);
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// # }).unwrap();
    /// ```
    pub fn parse<T, E: Into<BoxError>>(
        self,
        mut parse: impl FnMut(Response) -> Result<T, E> + Send + 'a,
    ) -> Batch<'a, T> {
        self.with_parser(Box::new(move |replies| {
            let parse_one =
                move |outcome: Outcome| outcome.map_result(|reply| run_parser(&mut parse, reply?));
            replies.map(parse_one).boxed()
        }))
    }

    /// Like [`parse`](Self::parse), for a parser that blocks or is heavy: it runs on `pool`.
    #[cfg(feature = "blocking-pool")]
    pub fn parse_blocking<T: Send + 'static, E: Into<BoxError>>(
        self,
        pool: &crate::BlockingPool,
        parse: impl Fn(Response) -> Result<T, E> + Send + Sync + 'static,
    ) -> Batch<'a, T> {
        let (pool, parse) = (pool.clone(), Arc::new(parse));
        self.with_parser(Box::new(move |replies| {
            // Twice the pool, so that one slow reply does not leave its other threads idle.
            let ahead = pool.size().saturating_mul(2);
            let parse_one = move |outcome: Outcome| {
                let (pool, parse) = (pool.clone(), parse.clone());
                async move {
                    let parsed = match outcome.result.clone() {
                        Ok(reply) => pool.run(move || run_parser(&*parse, reply)).await,
                        Err(error) => Ok(Err(error)),
                    };
                    outcome.map_result(|_| parsed.map_err(|error| error.ran_if(true))?)
                }
            };
            replies.map(parse_one).buffered(ahead).boxed()
        }))
    }

    pub(crate) fn slots(&self) -> usize {
        self.options
            .limits
            .concurrency
            .unwrap_or(DEFAULT_CONCURRENCY)
    }

    fn with_parser<T>(self, parser: Parser<'a, T>) -> Batch<'a, T> {
        Batch {
            client: self.client,
            source: self.source,
            options: self.options,
            parser,
        }
    }
}

/// Runs a caller's parser, whose error or panic fails a request that has run.
pub(crate) fn run_parser<T, E: Into<BoxError>>(
    parse: impl FnOnce(Response) -> Result<T, E>,
    reply: Response,
) -> Result<T, Error> {
    let error = match catch_unwind(AssertUnwindSafe(|| parse(reply))) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => match error.into().downcast::<Error>() {
            Ok(error) => *error,
            Err(other) => Error::new(ErrorKind::Decode, other.to_string()).with_source(other),
        },
        Err(panic) => Error::panicked("the parser", &*panic),
    };
    Err(error.ran_if(true))
}

impl<'a, T: 'a> Batch<'a, T> {
    /// At most this many of its attempts in flight. The default is 64.
    pub fn concurrency(self, slots: usize) -> Self {
        self.limits(Limits::new().concurrency(slots))
    }

    /// Limits this batch, within the client's limits. A limit of zero fails each request at once.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.options.limits.update(&limits);
        self
    }

    /// Gives all its requests one [deadline](Request::deadline), this long from now.
    ///
    /// Those that the source yields after that fail unsent, so each still has its outcome. The
    /// deadline does not end a source: [stop](Outcomes::stop) one that is endless.
    pub fn deadline(mut self, within: Duration) -> Self {
        self.options.deadline = Some(later(self.client.spawner().now(), within));
        self
    }

    /// Adds an observer of this batch alone.
    pub fn observe(mut self, observer: impl Observer) -> Self {
        self.options.observers.push(Arc::new(observer));
        self
    }

    /// Calls `hook` before each attempt and each hop of a redirect, once the limits have let it
    /// through. It replaces any earlier hook.
    ///
    /// If the hook returns a future, the attempt keeps its slot and waits for that, with its
    /// timeout stopped. An error from the future fails the request unsent, and so does a stop. This
    /// is the place to write down, durably, that a request is about to go. Like an [`Observer`],
    /// the hook itself must be quick and must not block.
    pub fn before_send<F>(
        mut self,
        hook: impl Fn(&Request) -> Option<F> + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        self.options.before_send = Some(Box::new(move |request| hook(request).map(F::boxed)));
        self
    }

    /// [Stops](Outcomes::stop) the batch at its first failure, before that request's slot can go
    /// to another.
    pub fn fail_fast(mut self) -> Self {
        self.options.fail_fast = true;
        self
    }

    /// Gives `value` in place of each failure, so that the modes yield plain values.
    pub fn fallback(self, value: T) -> FallbackBatch<'a, T>
    where
        T: Clone + Send,
    {
        self.fallback_with(move |_, _| value.clone())
    }

    /// Gives what `fallback` makes of each failure, so that the modes yield plain values. It is
    /// called as failures happen, except in an ordered stream.
    pub fn fallback_with(
        self,
        fallback: impl FnMut(Request, Error) -> T + Send + 'a,
    ) -> FallbackBatch<'a, T> {
        FallbackBatch::new(self, Box::new(fallback))
    }

    /// Every outcome, in input order.
    ///
    /// ```
    /// # use reqflow_core::testing::*;
    /// # let sim = Sim::new();
    /// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
    /// # let client = sim.client(&mock);
    /// # sim.run(async {
    /// let outcomes = client.batch(["https://example.com/", "not a URL"]).all().await;
    /// assert!(outcomes[0].result.is_ok() && outcomes[1].result.is_err());
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// # }).unwrap();
    /// ```
    pub async fn all(self) -> Vec<Outcome<T>> {
        in_input_order(self.stream(), |outcome| outcome).await
    }

    /// Every value in input order, or the first failure to happen.
    ///
    /// After a failure it starts nothing new, cancels the idempotent requests in flight, and waits
    /// for the others. The error holds the outcomes of all that had been taken.
    ///
    /// ```
    /// # use reqflow_core::testing::*;
    /// # let sim = Sim::new();
    /// # let mock = Mock::new().on("https://", [Reply::ok("")]).on("https://example.com/gone", [Reply::status(410)]);
    /// # let client = sim.client(&mock);
    /// # sim.run(async {
    /// let replies = client.batch(["https://example.com/1", "https://example.com/2"]).try_all().await?;
    /// assert_eq!(replies.len(), 2);
    ///
    /// let urls = ["https://example.com/1", "https://example.com/gone"];
    /// let failure = client.batch(urls).try_all().await.unwrap_err();
    /// assert_eq!((failure.index, failure.others.len()), (1, 1));
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// # }).unwrap();
    /// ```
    pub async fn try_all(self) -> Result<Vec<T>, BatchError<T>> {
        let mut first = None;
        let note_failure = |outcome: Outcome<T>| {
            first = first.or(outcome.result.is_err().then_some(outcome.index));
            outcome
        };
        let mut outcomes = in_input_order(self.fail_fast().stream(), note_failure).await;
        match first.map(|index| outcomes.remove(index)) {
            Some(Outcome {
                index,
                request,
                result: Err(error),
                ..
            }) => Err(BatchError {
                index,
                request,
                error,
                others: outcomes,
            }),
            _ => Ok(outcomes
                .into_iter()
                .filter_map(|outcome| outcome.result.ok())
                .collect()),
        }
    }

    /// The outcomes, as they finish.
    ///
    /// ```
    /// # use reqflow_core::testing::*;
    /// # let sim = Sim::new();
    /// # use std::time::Duration;
    /// use reqflow_core::StreamExt;
    ///
    /// # let slow = Reply::ok("").delay(Duration::from_secs(5));
    /// # let mock = Mock::new().on("https://slow.example", [slow]).on("https://fast.example", [Reply::ok("")]);
    /// # let client = sim.client(&mock);
    /// # sim.run(async {
    /// let outcomes = client.batch(["https://slow.example/", "https://fast.example/"]).stream();
    /// let order: Vec<_> = outcomes.map(|outcome| outcome.index).collect().await;
    /// assert_eq!(order, [1, 0]);
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// # }).unwrap();
    /// ```
    pub fn stream(self) -> Outcomes<'a, Outcome<T>> {
        let fail_fast = self.options.fail_fast;
        let driver = Driver::start(self.client, self.source, self.options);
        let handle = driver.handle().clone();
        let mut outcomes = (self.parser)(driver.boxed());
        if fail_fast {
            // The engine stops at the failures that it sees. These are the parser's.
            let handle = handle.clone();
            let stop_at_failure = move |outcome: &Outcome<T>| {
                if outcome.result.is_err() {
                    handle.stop();
                }
            };
            outcomes = outcomes.inspect(stop_at_failure).boxed();
        }
        Outcomes::new(outcomes, handle)
    }

    /// The outcomes, in input order. Later requests go on while an earlier one is slow, until the
    /// outcomes held back reach 32,768 or 64 MiB.
    ///
    /// ```
    /// # use reqflow_core::testing::*;
    /// # let sim = Sim::new();
    /// # use std::time::Duration;
    /// use reqflow_core::StreamExt;
    ///
    /// # let slow = Reply::ok("").delay(Duration::from_secs(5));
    /// # let mock = Mock::new().on("https://slow.example", [slow]).on("https://fast.example", [Reply::ok("")]);
    /// # let client = sim.client(&mock);
    /// # sim.run(async {
    /// let outcomes = client.batch(["https://slow.example/", "https://fast.example/"]).stream_ordered();
    /// let order: Vec<_> = outcomes.map(|outcome| outcome.index).collect().await;
    /// assert_eq!(order, [0, 1]);
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// # }).unwrap();
    /// ```
    pub fn stream_ordered(mut self) -> Outcomes<'a, Outcome<T>> {
        self.options.ordered = true;
        self.stream()
    }
}

/// What `keep` makes of each outcome as it arrives, in input order.
async fn in_input_order<T, U>(
    mut outcomes: Outcomes<'_, Outcome<T>>,
    mut keep: impl FnMut(Outcome<T>) -> U,
) -> Vec<U> {
    let mut slots = Vec::new();
    while let Some(outcome) = outcomes.next().await {
        let index = outcome.index;
        slots.resize_with(slots.len().max(index + 1), || None);
        slots[index] = Some(keep(outcome));
    }
    slots
        .into_iter()
        .map(|slot| slot.expect("every index gets an outcome"))
        .collect()
}

impl<T> fmt::Debug for Batch<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("limits", &self.options.limits)
            .finish_non_exhaustive()
    }
}
