//! A running bulk: items into packs, packs into a batch, and replies back into items.
//!
//! ```text
//! source → packer → batch → answers → outcomes
//!            ↑                 │
//!            └──── retries ────┘
//! ```
//!
//! An item is in exactly one of those places at a time, which is why it has exactly one outcome.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::stream::{BoxStream, Stream, StreamExt};

use super::backlog::Backlog;
use super::item::{ITEM_WEIGHT, ItemOutcome, PendingItem};
use super::pack::Pack;
use super::packer::Packer;
use super::{Answer, Bulk, BulkEndpoint, Inspector, ItemInspector, guarded};
use crate::batch::{BatchHandle, Outcomes};
use crate::engine::Alarm;
use crate::seams::Spawner;
use crate::values::{Error, ErrorKind, Outcome, Response, Retry, later};

/// No more packs than this are out at once, however high the concurrency.
const MAX_PACKS: usize = 32_768;

pub(super) struct Run<'a, E: BulkEndpoint> {
    endpoint: E,
    retry: Retry,
    linger: Duration,
    fail_fast: bool,
    inspector: Option<Inspector<'a, E>>,
    on_repeatable: Option<ItemInspector<'a, E>>,
    concurrency: usize,
    clock: Arc<dyn Spawner>,
    alarm: Alarm,

    /// `None` once it has ended.
    source: Option<BoxStream<'a, E::Item>>,
    leftovers: Option<mpsc::Receiver<E::Item>>,
    taken: usize,
    packer: Packer<E>,
    batch: Outcomes<'static, Outcome>,
    handle: BatchHandle,
    /// The packs that the batch has, by the index that their outcome will bear.
    out: HashMap<usize, Pack<E>>,
    pushed: usize,
    backlog: Backlog<E::Item, E::Value>,
}

// Nothing in it is ever pinned.
impl<E: BulkEndpoint> Unpin for Run<'_, E> {}

impl<'a, E: BulkEndpoint> Run<'a, E> {
    pub(super) fn start(bulk: Bulk<'a, E>, ordered: bool) -> Self {
        let concurrency = bulk.batch.slots().clamp(1, MAX_PACKS);
        let batch = bulk.batch.stream();
        Self {
            packer: Packer::new(bulk.endpoint.pack_size()),
            endpoint: bulk.endpoint,
            retry: bulk.retry,
            linger: bulk.linger,
            fail_fast: bulk.fail_fast,
            inspector: bulk.inspector,
            on_repeatable: bulk.on_repeatable,
            concurrency,
            clock: bulk.clock,
            alarm: Alarm::default(),
            source: Some(bulk.source),
            leftovers: bulk.leftovers,
            taken: 0,
            handle: batch.handle(),
            batch,
            out: HashMap::new(),
            pushed: 0,
            backlog: Backlog::new(ordered),
        }
    }

    pub(super) fn handle(&self) -> &BatchHandle {
        &self.handle
    }

    /// Does all that can be done without waiting.
    fn advance(&mut self, cx: &mut Context<'_>) {
        loop {
            while let Poll::Ready(Some(carrier)) = self.batch.poll_next_unpin(cx) {
                self.unpack(carrier);
            }
            if self.handle.is_stopped() {
                return self.cancel_unsent();
            }
            let pushed = self.pushed;
            let next = self.fill(cx);
            // The batch takes what was pushed only when it is polled.
            let is_idle = self.pushed == pushed && !self.handle.is_stopped();
            let is_far =
                |at| at > self.clock.now() && self.alarm.poll(cx, &*self.clock, at).is_pending();
            if is_idle && next.is_none_or(is_far) {
                return;
            }
        }
    }

    /// Sends a pack, if there is room for one. Returns when to try again, unless something happens first.
    fn fill(&mut self, cx: &mut Context<'_>) -> Option<Instant> {
        let now = self.clock.now();
        // A second pack for each slot keeps it busy until its reply is read. But only reading
        // shows that an item failed, and then that pack must not have gone.
        let most = self.concurrency * if self.fail_fast { 1 } else { 2 };
        loop {
            if self.out.len() >= most || !self.handle.wants_more() || self.handle.is_stopped() {
                return None;
            }
            let Some(item) = self.next_item(cx, now) else {
                break;
            };
            match self.packer.find_placement(&self.endpoint, &item.item) {
                Ok(placement) => {
                    if let Some(pack) = self.packer.place(item, placement, now) {
                        self.send(pack);
                        return Some(now);
                    }
                }
                Err(error) => self.fail_unsent(item, error),
            }
        }
        let lingering = self.send_partial_packs(now);
        let retry = self.backlog.next_retry_due();
        lingering.into_iter().chain(retry).min()
    }

    /// Retries go first, and whatever the backlog weighs, so that its bound cannot deadlock.
    fn next_item(&mut self, cx: &mut Context<'_>, now: Instant) -> Option<PendingItem<E::Item>> {
        if self.backlog.next_retry_due().is_some_and(|due| due <= now) {
            return self.backlog.take_retry();
        }
        let source = self.source.as_mut().filter(|_| !self.backlog.is_full())?;
        match source.poll_next_unpin(cx) {
            Poll::Ready(Some(item)) => return Some(self.take_on(item, now)),
            Poll::Ready(None) => self.source = None,
            Poll::Pending => {}
        }
        None
    }

    fn take_on(&mut self, item: E::Item, now: Instant) -> PendingItem<E::Item> {
        self.taken += 1;
        PendingItem::new(self.taken - 1, item, now)
    }

    /// No item is at hand, so a pack goes as it is, if a slot is free for it. Returns when the
    /// next one will have lingered enough.
    fn send_partial_packs(&mut self, now: Instant) -> Option<Instant> {
        let may_fill = self.source.is_some() && !self.backlog.is_full();
        while self.out.len() < self.concurrency {
            let due = later(self.packer.waiting_since()?, self.linger);
            if may_fill && due > now {
                return Some(due);
            }
            let pack = self.packer.take_oldest()?;
            self.send(pack);
        }
        None
    }

    fn send(&mut self, pack: Pack<E>) {
        match pack.request(&self.endpoint) {
            Ok(request) => {
                self.out.insert(self.pushed, pack);
                self.pushed += 1;
                self.batch.push(request);
            }
            Err(error) => self.fail_pack(pack, &error),
        }
    }

    fn unpack(&mut self, carrier: Outcome) {
        let (now, carrier) = (self.clock.now(), Arc::new(carrier));
        let pack = self.out.remove(&carrier.index);
        let pack = pack.expect("the batch has no source but the packs");
        let answers = carrier.result.as_ref().map_err(Error::clone);
        let mut answers = answers
            .and_then(|reply| pack.answers(&self.endpoint, reply))
            .map(Vec::into_iter);
        let reply_bytes = carrier.response().map_or(0, Response::weight);
        let weight = (carrier.request.weight() + reply_bytes) / pack.items.len();
        // The same for all of them, so that items that failed together go again together.
        let jitter = fastrand::Rng::with_seed(carrier.index as u64).f64();

        for mut item in pack.items {
            item.add_carrier(&carrier);
            let next = match &mut answers {
                Ok(answers) => {
                    let answer = answers.next().expect("every item has an answer");
                    self.judge(&mut item, answer, jitter)
                }
                Err(error) => Next::Done(Err(error.clone())),
            };
            match next {
                Next::Again(wait) => self.backlog.put_retry(item, later(now, wait), weight),
                Next::Done(result) => {
                    self.finish(item.finish(result, Some(carrier.clone()), now), weight);
                }
            }
        }
    }

    fn judge(
        &mut self,
        item: &mut PendingItem<E::Item>,
        answer: Answer<E::Value>,
        jitter: f64,
    ) -> Next<E::Value> {
        let (cause, transient, asked) = match answer {
            Answer::Done(value) => return Next::Done(Ok(value)),
            Answer::Fail(cause) => (cause, false, None),
            Answer::Retry(cause) => (cause, true, None),
            Answer::RetryAfter(wait, cause) => (cause, true, Some(wait)),
        };
        let error = Error::new(ErrorKind::Item, cause.to_string())
            .with_source(cause)
            .with_retry_after(asked)
            .ran_if(true);
        // Only the endpoint knows what is safe to repeat, so a policy is not asked about the rest.
        if !transient {
            return Next::Done(Err(error));
        }
        if let Some(inspect) = &mut self.on_repeatable {
            show(inspect, &item.item);
        }
        match guarded(|| Ok(item.setbacks.fail_item(&self.retry, &error, jitter))) {
            Ok(Some(wait)) => Next::Again(asked.unwrap_or(wait)),
            Ok(None) => Next::Done(Err(error)),
            Err(panic) => Next::Done(Err(panic)),
        }
    }

    fn cancel_unsent(&mut self) {
        self.source = None;
        for item in self
            .leftovers
            .take()
            .iter()
            .flat_map(mpsc::Receiver::try_iter)
        {
            let item = self.take_on(item, self.clock.now());
            self.fail_unsent(item, Error::stopped());
        }
        while let Some(pack) = self.packer.take_oldest() {
            self.fail_pack(pack, &Error::stopped());
        }
        while let Some(item) = self.backlog.take_retry() {
            self.fail_unsent(item, Error::stopped());
        }
    }

    fn fail_pack(&mut self, pack: Pack<E>, error: &Error) {
        for item in pack.items {
            self.fail_unsent(item, error.clone());
        }
    }

    fn fail_unsent(&mut self, item: PendingItem<E::Item>, error: Error) {
        self.finish(item.finish(Err(error), None, self.clock.now()), ITEM_WEIGHT);
    }

    fn finish(&mut self, outcome: ItemOutcome<E::Item, E::Value>, weight: usize) {
        if self.fail_fast && outcome.result.is_err() {
            self.handle.stop();
        }
        if let Some(inspect) = &mut self.inspector {
            show(inspect, &outcome);
        }
        self.backlog.put_outcome(outcome, weight);
    }
}

/// The panic hook has reported a panic already, and the item must still get its outcome.
fn show<T>(inspect: &mut dyn FnMut(&T), value: &T) {
    let _ = guarded(|| {
        inspect(value);
        Ok(())
    });
}

/// What becomes of an item after a request that carried it.
enum Next<T> {
    Done(Result<T, Error>),
    Again(Duration),
}

impl<E: BulkEndpoint> Stream for Run<'_, E> {
    type Item = ItemOutcome<E::Item, E::Value>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.advance(cx);
        match self.backlog.take_outcome() {
            None if self.source.is_some() || self.backlog.read() < self.taken => Poll::Pending,
            next => Poll::Ready(next),
        }
    }
}
