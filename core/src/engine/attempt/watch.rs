//! Cutting an attempt short: its timeout, its request's deadline, or a cancellation.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::task::AtomicWaker;

use super::{Failure, Remedy};
use crate::engine::alarm::Alarm;
use crate::engine::job::Job;
use crate::seams::Spawner;
use crate::values::{Error, ErrorKind, later};

pub(super) struct Watch {
    clock: Arc<dyn Spawner>,
    bell: Arc<AtomicWaker>,
    alarm: Alarm,
    timeout: Duration,
    expires: Instant,
}

pub(super) enum Interrupt {
    Cancelled,
    Deadline,
    Timeout(Duration),
}

impl Interrupt {
    /// `awaited` names what did not come in time.
    pub(super) fn failure(self, awaited: &str) -> Failure {
        let timeout = |message| Error::new(ErrorKind::Timeout, message);
        match self {
            Self::Cancelled => Failure::new(Error::stopped(), Remedy::Stop),
            Self::Deadline => {
                Failure::new(timeout(format!("{awaited} by the deadline")), Remedy::Stop)
            }
            Self::Timeout(limit) => {
                Failure::new(timeout(format!("{awaited} in {limit:?}")), Remedy::Retry)
            }
        }
    }
}

impl Watch {
    pub(super) fn new(clock: Arc<dyn Spawner>, bell: Arc<AtomicWaker>, now: Instant) -> Self {
        Self {
            clock,
            bell,
            alarm: Alarm::default(),
            timeout: Duration::ZERO,
            expires: now,
        }
    }

    pub(super) fn bell(&self) -> &AtomicWaker {
        &self.bell
    }

    pub(super) fn start(&mut self, timeout: Duration, now: Instant) {
        (self.timeout, self.expires) = (timeout, later(now, timeout));
    }

    /// Gives the attempt its whole timeout again.
    pub(super) fn restart(&mut self) {
        self.start(self.timeout, self.clock.now());
    }

    /// Waits for `work`, unless the attempt has to end first.
    pub(super) async fn guard<T>(
        &mut self,
        job: &Job,
        work: impl Future<Output = T>,
    ) -> Result<T, Interrupt> {
        let mut work = pin!(work);
        poll_fn(|cx| {
            if job.must_abort() {
                return Poll::Ready(Err(Interrupt::Cancelled));
            }
            // Before the clock: a reply that is here is never a timeout, however late we look.
            if let Poll::Ready(value) = work.as_mut().poll(cx) {
                return Poll::Ready(Ok(value));
            }
            self.bell.register(cx.waker());
            if job.must_abort() {
                return Poll::Ready(Err(Interrupt::Cancelled));
            }
            let (end, interrupt) = match job.deadline {
                Some(deadline) if deadline <= self.expires => (deadline, Interrupt::Deadline),
                _ => (self.expires, Interrupt::Timeout(self.timeout)),
            };
            self.alarm
                .poll(cx, &*self.clock, end)
                .map(|()| Err(interrupt))
        })
        .await
    }

    /// Like [`guard`](Self::guard), with the timeout's clock stopped: the wait is not the server's.
    pub(super) async fn guard_untimed<T>(
        &mut self,
        job: &Job,
        work: impl Future<Output = T>,
    ) -> Result<T, Interrupt> {
        let now = self.clock.now();
        let left = self.expires.saturating_duration_since(now);
        self.expires = later(now, Duration::MAX);
        let value = self.guard(job, work).await;
        self.expires = self.clock.now() + left;
        value
    }
}
