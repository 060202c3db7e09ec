//! A long-lived task that runs one attempt after another.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use futures_util::task::AtomicWaker;

use super::Engine;
use super::attempt::{Ending, Next, Runner};
use super::call::Call;
use super::scheduler::{Assignment, Completion, WorkerId};
use super::turns::yield_now;
use crate::policy::Sign;
use crate::values::{Error, later};

/// A transport that is always ready must not keep other tasks off the thread.
const ATTEMPTS_PER_TURN: u32 = 64;

pub(super) struct Worker {
    engine: Arc<Engine>,
    id: WorkerId,
    runner: Runner,
    /// Held here rather than in the future, so that it still gets its outcome if that is dropped.
    current: Option<Assignment>,
}

impl Worker {
    pub(super) fn new(engine: Arc<Engine>, id: WorkerId, waker: Arc<AtomicWaker>) -> Self {
        Self {
            runner: Runner::new(engine.clone(), id, waker),
            engine,
            id,
            current: None,
        }
    }

    pub(super) async fn run(mut self) {
        loop {
            for _ in 0..ATTEMPTS_PER_TURN {
                if self.current.is_none() {
                    self.current = self.next_assignment().await;
                }
                let Some(Assignment { call, admission }) = &mut self.current else {
                    return;
                };
                let ending = if call.may_start() {
                    Some(self.runner.run(call, *admission).await)
                } else {
                    None
                };
                match self.runner.straggler() {
                    None => self.finish(ending),
                    Some(straggler) => self.finish_after(straggler, ending).await,
                }
            }
            yield_now().await;
        }
    }

    /// `None` once the engine has closed.
    async fn next_assignment(&mut self) -> Option<Assignment> {
        let waker = self.runner.waker();
        poll_fn(|cx| {
            waker.register(cx.waker());
            self.engine.scheduler.lock().poll_assignment(self.id)
        })
        .await
    }

    /// Settles the current attempt, gives up its slot and takes the next, under one lock.
    fn finish(&mut self, ending: Option<Ending>) {
        let now = self.engine.spawner.now();
        let (completion, again) = self.conclude(ending, now);
        self.current = self
            .engine
            .with_time(now, |s| s.finish(self.id, completion, again));
    }

    /// The request moves on at once, but the slot stays taken until `straggler` has ended.
    async fn finish_after(&mut self, straggler: impl Future, ending: Option<Ending>) {
        let (completion, again) = self.conclude(ending, self.engine.spawner.now());
        if let Some((call, ready)) = again {
            self.engine.with(|s| s.take_back(call, ready));
        }
        straggler.await;
        self.current = self.engine.with(|s| s.finish(self.id, completion, None));
    }

    /// Delivers the current call's outcome, or returns the call and when it may go again.
    fn conclude(
        &mut self,
        ending: Option<Ending>,
        now: Instant,
    ) -> (Completion, Option<(Box<Call>, Instant)>) {
        let Assignment { mut call, .. } = self.current.take().expect("an attempt was assigned");
        let (next, report) = match ending {
            Some(ending) => self.runner.review(&mut call, ending, now),
            None => {
                let why = match call.may_start() {
                    true => Error::shut_down(),
                    false => Error::stopped(),
                };
                (
                    Next::Done(Err(why)),
                    Some(self.runner.report(&call, Sign::Nothing)),
                )
            }
        };
        let completion = Completion {
            report,
            witness: self.runner.take_witness(),
        };
        let again = match next {
            // Before the slot is free, so that a failure can stop its batch in time.
            Next::Done(result) => {
                self.engine.conclude(*call, result, now);
                None
            }
            Next::Again(wait) => {
                call.drop_large_reply();
                Some((call, later(now, wait)))
            }
        };
        (completion, again)
    }
}

/// A worker ends when the engine closes, or is dropped by a runtime that shuts down.
impl Drop for Worker {
    fn drop(&mut self) {
        self.engine.close();
        if self.current.is_none()
            && let Poll::Ready(assignment) = self.engine.scheduler.lock().poll_assignment(self.id)
        {
            self.current = assignment;
        }
        if self.current.is_some() {
            let ending = self.runner.interrupted(Error::shut_down());
            self.finish(ending);
        }
    }
}
