//! Sending rows that may take several requests: for retries of the job's own, or for pages.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, ready};

use futures_util::{Stream, StreamExt, stream};
use reqflow_core::{Error, Outcome, Outcomes, Request};

use super::feed::Feed;
use super::handle::Cause;
use super::recorder::Recorder;
use super::ruling::{Reviewer, Ruling};
use super::sequence::Sequence;
use crate::output::Record;
use crate::pages::Page;

/// A row's place in the order in which this run began them.
#[derive(Clone, Copy)]
struct Position(usize);

/// A request that will not go again.
struct Finished {
    outcome: Outcome,
    fault: Option<Error>,
    page: Option<Page>,
    /// The request for the next page, until it is sent.
    next: Option<Request>,
}

pub(super) struct Rounds {
    reviewer: Arc<Reviewer>,
    feed: Arc<Feed>,
    /// Only if records are written in order.
    sequence: Option<Sequence<Finished>>,
    /// The most rows that have begun and not ended.
    most_open: usize,
    ended: usize,
    /// How many rows may have begun.
    allowed: Arc<AtomicUsize>,
}

impl Rounds {
    pub(super) fn new(
        reviewer: Arc<Reviewer>,
        feed: Arc<Feed>,
        ordered: bool,
        most_open: usize,
    ) -> Self {
        let rounds = Self {
            reviewer,
            feed,
            sequence: ordered.then(Sequence::new),
            most_open,
            ended: 0,
            allowed: Arc::default(),
        };
        rounds.allow_more();
        rounds
    }

    /// Gives each of `rows` its position, and pauses them while too many are open. Only an outcome
    /// ends a pause, and the task that takes that polls them next, so it needs no waking.
    pub(super) fn pace<S>(&self, mut rows: S) -> impl Stream<Item = Request> + use<S>
    where
        S: Stream<Item = Request> + Unpin,
    {
        let (allowed, mut begun) = (self.allowed.clone(), 0);
        stream::poll_fn(move |cx| {
            if begun >= allowed.load(Relaxed) {
                return Poll::Pending;
            }
            let row = ready!(rows.poll_next_unpin(cx)).map(|row| row.data(Position(begun)));
            begun += 1;
            Poll::Ready(row)
        })
    }

    /// Sees each row of a batch of [paced](Self::pace) rows to its end.
    pub(super) async fn run(
        mut self,
        mut outcomes: Outcomes<'static, Outcome>,
        recorder: &mut Recorder,
    ) {
        while let Some(outcome) = outcomes.next().await {
            let Position(position) = *outcome.request.data_ref().expect("the rows are paced");
            let mut finished = match self.reviewer.take_ruling(&outcome) {
                Ruling::Over(fault) => self.finish(outcome, fault, Position(position)),
                Ruling::Again(request) => {
                    outcomes.push(request);
                    continue;
                }
            };
            let is_last = finished.next.is_none();
            self.ended += usize::from(is_last);
            if let Some(sequence) = &mut self.sequence {
                // While too much is held back, a chain waits until its pages are written.
                if let Some(next) = finished.next.take_if(|_| !sequence.is_full()) {
                    outcomes.push(next);
                }
                let bytes = finished.size();
                sequence.add(position, finished, bytes, is_last);
                while let Some(finished) = sequence.take() {
                    if let Some(next) = finished.record(recorder).await {
                        outcomes.push(next);
                    }
                }
            } else if let Some(next) = finished.record(recorder).await {
                outcomes.push(next);
            }
            self.allow_more();
        }
    }

    fn finish(&self, outcome: Outcome, mut fault: Option<Error>, position: Position) -> Finished {
        let (mut page, mut next) = (None, None);
        match fault.is_none().then(|| self.feed.read_page(&outcome)) {
            Some(Ok(Some((read, request)))) => {
                (page, next) = (Some(read), request.map(|request| request.data(position)));
            }
            Some(Err(error)) => {
                fault = Some(error);
                if self.reviewer.settings.fail_fast {
                    self.reviewer.handle.stop_because(Cause::RowFailed);
                }
            }
            _ => {}
        }
        Finished {
            outcome,
            fault,
            page,
            next,
        }
    }

    fn allow_more(&self) {
        let in_order = self.sequence.as_ref().map_or(usize::MAX, Sequence::allowed);
        let allowed = self.ended.saturating_add(self.most_open).min(in_order);
        self.allowed.store(allowed, Relaxed);
    }
}

impl Finished {
    /// About how many bytes it holds.
    fn size(&self) -> usize {
        let reply = self.outcome.response();
        let items = self.page.as_ref().and_then(|page| page.items.as_ref());
        reply.map_or(0, |reply| reply.body().len()) + items.map_or(0, |items| items.get().len())
    }

    /// Returns the request for the next page, if that has not been sent.
    async fn record(self, recorder: &mut Recorder) -> Option<Request> {
        let record = Record::in_full(&self.outcome).with_fault(self.fault.as_ref());
        recorder.record(record, self.page.as_ref()).await;
        self.next
    }
}
