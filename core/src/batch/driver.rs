//! The consumer's side of a batch: feeding requests to the engine, and collecting their outcomes.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};

use futures_util::stream::{BoxStream, Stream, StreamExt};

use super::{BatchHandle, Source};
use crate::client::Client;
use crate::engine::BatchOptions;
use crate::values::{Outcome, Request};

/// How many requests are taken, or outcomes given, before other tasks get the thread.
const STEPS_PER_TURN: u32 = 512;

/// Runs a batch. Its source may borrow, so it is read here, by whoever polls, and not by a
/// spawned task.
pub(super) struct Driver<'a> {
    handle: BatchHandle,
    source: Option<BoxStream<'a, Request>>,
    taken: usize,
    steps: u32,
    /// In order only: the outcomes from `next_index` on, with gaps for those still to come.
    held: VecDeque<Option<Box<Outcome>>>,
    next_index: usize,
}

impl<'a> Driver<'a> {
    pub(super) fn start(client: Client, source: Source<'a>, options: BatchOptions) -> Self {
        let mailbox = client.engine().open_batch(options);
        let handle = BatchHandle::new(client, mailbox);
        Self {
            source: Some(source(&handle)),
            handle,
            taken: 0,
            steps: 0,
            held: VecDeque::new(),
            next_index: 0,
        }
    }

    pub(super) fn handle(&self) -> &BatchHandle {
        &self.handle
    }

    /// Submits what was pushed, and then the source's requests while the engine wants more.
    fn feed(&mut self, cx: &mut Context<'_>) {
        let shared = &*self.handle.0;
        let mut submit = |request| {
            shared.client.submit(&shared.mailbox, self.taken, request);
            self.taken += 1;
        };
        shared.take_pushed().into_iter().for_each(&mut submit);

        while let Some(source) = &mut self.source {
            let next = if shared.mailbox.is_stopped() {
                None
            } else if self.steps < STEPS_PER_TURN
                && shared.mailbox.wants_more()
                && let Poll::Ready(next) = source.poll_next_unpin(cx)
            {
                next
            } else {
                return;
            };
            if let Some(request) = next {
                self.steps += 1;
                shared.owed.fetch_add(1, SeqCst);
                submit(request);
            } else {
                self.source = None;
                shared.owed.fetch_sub(1, SeqCst);
            }
        }
    }

    fn next_outcome(&mut self) -> Option<Outcome> {
        let mailbox = &self.handle.0.mailbox;
        if !mailbox.options().ordered {
            return mailbox.take();
        }
        while !self.held.front().is_some_and(Option::is_some) {
            let outcome = mailbox.take()?;
            let at = outcome.index - self.next_index;
            self.held.resize_with(self.held.len().max(at + 1), || None);
            self.held[at] = Some(Box::new(outcome));
        }
        self.next_index += 1;
        self.held.pop_front().flatten().map(|outcome| *outcome)
    }

    fn step(&mut self, cx: &mut Context<'_>) -> Option<Outcome> {
        self.feed(cx);
        let outcome = self.next_outcome()?;
        let shared = &*self.handle.0;
        shared.client.engine().consume(&shared.mailbox, &outcome);
        self.steps += 1;
        Some(outcome)
    }
}

impl Stream for Driver<'_> {
    type Item = Outcome;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Outcome>> {
        if self.steps < STEPS_PER_TURN {
            // The waker is registered only when there is nothing to do, and then all is tried again.
            let outcome = self.step(cx).or_else(|| {
                self.handle.0.mailbox.consumer.register(cx.waker());
                self.step(cx)
            });
            if outcome.is_some() {
                return Poll::Ready(outcome);
            }
        }
        if std::mem::take(&mut self.steps) >= STEPS_PER_TURN {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        let shared = &*self.handle.0;
        shared.client.engine().abandon(&shared.mailbox);
        drop(shared.take_pushed());
    }
}
