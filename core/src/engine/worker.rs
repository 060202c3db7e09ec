//! A long-lived task that runs one attempt after another.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::task::AtomicWaker;

use super::Engine;
use super::attempt::{Ending, Failure, Remedy, Runner};
use super::job::Job;
use super::scheduler::{Assignment, WorkerId};
use crate::policy::{Signal, Ticket};
use crate::seams::Attempt;
use crate::values::{Error, Response, later};

/// A transport that is always ready must not keep other tasks off the thread.
const ATTEMPTS_PER_TURN: u32 = 64;

pub(super) struct Worker {
    engine: Arc<Engine>,
    id: WorkerId,
    runner: Runner,
    /// Held here rather than in the future, so that it still gets its outcome if that is dropped.
    current: Option<Assignment>,
}

/// What becomes of a request after an attempt.
enum Next {
    Done(Result<Response, Error>),
    /// It goes back to the scheduler, with the failure that it is to recover from, if any.
    Again(Duration, Option<Error>),
}

impl Worker {
    pub(super) fn new(engine: Arc<Engine>, id: WorkerId, bell: Arc<AtomicWaker>) -> Self {
        Self {
            runner: Runner::new(engine.clone(), bell),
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
                let Some(Assignment { job, ticket }) = &mut self.current else {
                    return;
                };
                let ending = if job.may_start() {
                    Some(self.runner.run(job, ticket.admitted).await)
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
        let bell = self.runner.bell();
        poll_fn(|cx| {
            bell.register(cx.waker());
            self.engine.scheduler.lock().poll_assignment(self.id)
        })
        .await
    }

    /// Settles the current attempt, gives up its slot and takes the next, under one lock.
    fn finish(&mut self, ending: Option<Ending>) {
        let now = self.engine.spawner.now();
        let (signal, again) = self.conclude(ending, now);
        self.current = self
            .engine
            .with_time(now, |s| s.finish(self.id, signal, again));
    }

    /// The request moves on at once, but the slot stays taken until `straggler` has ended.
    async fn finish_after(&mut self, straggler: impl Future, ending: Option<Ending>) {
        let (signal, again) = self.conclude(ending, self.engine.spawner.now());
        if let Some((job, ready)) = again {
            self.engine.with(|s| s.take_back(job, ready));
        }
        straggler.await;
        self.current = self.engine.with(|s| s.finish(self.id, signal, None));
    }

    /// Delivers the current job's outcome, or returns the job and when it may go again.
    fn conclude(
        &mut self,
        ending: Option<Ending>,
        now: Instant,
    ) -> (Signal, Option<(Box<Job>, Instant)>) {
        let (next, signal, mut job) = self.settle(ending, now);
        let again = match next {
            Next::Done(result) => {
                // Before the slot is free, so that a failure can stop its batch in time.
                let (mailbox, outcome) = job.finish(result, now);
                self.engine.deliver(&mailbox, outcome);
                None
            }
            Next::Again(wait, error) => {
                job.last_error = error;
                Some((job, later(now, wait)))
            }
        };
        (signal, again)
    }

    fn settle(&mut self, ending: Option<Ending>, now: Instant) -> (Next, Signal, Box<Job>) {
        let Assignment { mut job, ticket } = self.current.take().expect("an attempt was assigned");
        let Some(ending) = ending else {
            let why = if job.may_start() {
                Error::shut_down()
            } else {
                Error::stopped()
            };
            return (Next::Done(Err(why)), Signal::Nothing, job);
        };
        let signal = signal(&ending, &job, self.runner.got_reply());
        self.record(&mut job, &ending, ticket, now);
        let next = match ending {
            Ending::Accepted(response) => Next::Done(Ok(response)),
            Ending::Redirected { .. } => Next::Again(Duration::ZERO, None),
            Ending::Failed(failure) => {
                let excused = ticket.excused && matches!(signal, Signal::Silent(_));
                let wait = || self.wait_after(&failure, &mut job, excused, now);
                match catch_unwind(AssertUnwindSafe(wait)) {
                    Ok(Some(wait)) => Next::Again(wait, Some(failure.error)),
                    Ok(None) => Next::Done(Err(failure.error)),
                    Err(panic) => Next::Done(Err(Error::panicked("the retry policy", &*panic))),
                }
            }
        };
        (next, signal, job)
    }

    /// Adds an attempt to its job's history, and tells the observers.
    fn record(&self, job: &mut Job, ending: &Ending, ticket: Ticket, now: Instant) {
        let duration = now.saturating_duration_since(ticket.admitted);
        let (error, may_have_run) = match ending {
            Ending::Failed(failure) => (Some(&failure.error), failure.error.may_have_run()),
            _ => (None, true),
        };
        job.in_flight += duration;
        job.may_have_run |= may_have_run;
        let (method, url) = match ending {
            Ending::Redirected { method, from } => (method, from),
            _ => (job.hop.method(&job.request), job.hop.url()),
        };
        let seen = self.runner.seen();
        let attempt = Attempt {
            request: &job.request,
            method,
            url: url.as_str(),
            number: job.attempts,
            status: seen.status,
            error,
            may_have_run,
            duration,
            connect: self
                .runner
                .connected_at()
                .map(|at| at.saturating_duration_since(ticket.admitted)),
            bytes_sent: seen.bytes_sent,
            bytes_received: seen.bytes_received,
        };
        self.engine
            .tell(&job.mailbox, |observer| observer.attempt(&attempt));
    }

    /// How long to wait before trying again, or `None` if the failure is final.
    fn wait_after(
        &self,
        failure: &Failure,
        job: &mut Job,
        excused: bool,
        now: Instant,
    ) -> Option<Duration> {
        let Failure { error, remedy } = failure;
        // The rule that nothing runs twice by accident. No policy can overrule it.
        let ran = error.may_have_run() || job.hop.is_redirected();
        let safe = !ran || job.hop_is_idempotent() || *remedy == Remedy::RetryAnyway;
        if !safe || *remedy == Remedy::Stop {
            return None;
        }
        let settings = &self.engine.settings;
        let retry = job
            .request
            .details()
            .retry
            .as_ref()
            .unwrap_or(&settings.retry);
        // Drawn from the clock, so that it is the same in every run on a virtual one.
        let seed = (now - self.engine.started).as_nanos() as u64 ^ job.id.0.rotate_left(32);
        let jitter = fastrand::Rng::with_seed(seed).f64();
        match remedy {
            Remedy::SlowDown => {
                let asked = error.retry_after().unwrap_or_default();
                job.setbacks.refuse(retry, asked, settings.patience, jitter)
            }
            _ if excused && retry.retries > 0 => Some(Duration::ZERO),
            _ => job
                .setbacks
                .fail(retry, error, *remedy != Remedy::None, jitter),
        }
    }
}

/// What an attempt showed about its host.
fn signal(ending: &Ending, job: &Job, got_reply: bool) -> Signal {
    match ending {
        Ending::Failed(Failure {
            error,
            remedy: Remedy::SlowDown,
        }) => Signal::Refused {
            request: job.id.0,
            earlier: job.setbacks.refusals(),
            asked: error.retry_after(),
        },
        _ if got_reply => Signal::Answered,
        Ending::Failed(Failure {
            error,
            remedy: Remedy::Retry,
        }) => Signal::Silent(error.kind()),
        _ => Signal::Nothing,
    }
}

async fn yield_now() {
    let mut yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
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
