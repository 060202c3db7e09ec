//! Cutting an attempt short: its timeout, its request's deadline, or a cancellation.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::task::AtomicWaker;

use super::{Failure, Remedy};
use crate::engine::alarm::Alarm;
use crate::engine::call::Call;
use crate::seams::{Outgoing, Spawner};
use crate::values::{Error, ErrorKind, later};

/// The most that an attempt gets back when its deadline's timer is late.
const MAX_DEADLINE_GRACE: Duration = Duration::from_secs(1);

/// Runs the steps of one attempt against its clock and its cancellation.
pub(super) struct Watch {
    clock: Arc<dyn Spawner>,
    waker: Arc<AtomicWaker>,
    alarm: Alarm,
    timeout: Duration,
    expires: Instant,
    /// When the attempt's timer went off, if it was late.
    woke: Option<Instant>,
    /// The attempt's streamed body. Each chunk of it starts the timeout again.
    pub(super) upload: Option<Arc<Outgoing>>,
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
    pub(super) fn new(clock: Arc<dyn Spawner>, waker: Arc<AtomicWaker>, now: Instant) -> Self {
        Self {
            clock,
            waker,
            alarm: Alarm::default(),
            timeout: Duration::ZERO,
            expires: now,
            woke: None,
            upload: None,
        }
    }

    pub(super) fn waker(&self) -> &AtomicWaker {
        &self.waker
    }

    pub(super) fn start(&mut self, timeout: Duration, now: Instant) {
        (self.timeout, self.expires) = (timeout, later(now, timeout));
        self.woke = None;
    }

    /// Gives the attempt its whole timeout again.
    pub(super) fn restart(&mut self) {
        self.expires = later(self.clock.now(), self.timeout);
    }

    /// Waits for `work`, unless the attempt has to end first.
    pub(super) async fn guard<T>(
        &mut self,
        call: &Call,
        work: impl Future<Output = T>,
    ) -> Result<T, Interrupt> {
        let mut work = pin!(work);
        poll_fn(|cx| {
            if call.must_abort() {
                return Poll::Ready(Err(Interrupt::Cancelled));
            }
            // Before the clock: a reply that is here is never a timeout, however late we look.
            if let Poll::Ready(value) = work.as_mut().poll(cx) {
                return Poll::Ready(Ok(value));
            }
            self.waker.register(cx.waker());
            if call.must_abort() {
                return Poll::Ready(Err(Interrupt::Cancelled));
            }
            self.poll_time_up(cx, call).map(Err)
        })
        .await
    }

    /// A timer that goes off late shows that the process was suspended or starved, and a runtime
    /// may then run its timers before it reads its sockets. So the attempt gets that time back.
    fn poll_time_up(&mut self, cx: &mut Context<'_>, call: &Call) -> Poll<Interrupt> {
        if let Some(moved) = self
            .upload
            .as_ref()
            .and_then(|upload| upload.progress().moved)
        {
            self.expires = self.expires.max(later(moved, self.timeout));
        }
        loop {
            let (mut expires, mut deadline) = (self.expires, call.deadline);
            if let Some(woke) = self.woke {
                let stretch = |end: Instant, most| match woke.checked_duration_since(end) {
                    Some(lateness) => woke + lateness.min(most),
                    None => end,
                };
                expires = stretch(expires, self.timeout);
                deadline = deadline.map(|deadline| stretch(deadline, MAX_DEADLINE_GRACE));
            }
            let (end, interrupt) = match deadline {
                Some(deadline) if deadline <= expires => (deadline, Interrupt::Deadline),
                _ => (expires, Interrupt::Timeout(self.timeout)),
            };
            ready!(self.alarm.poll(cx, &*self.clock, end));
            let now = self.clock.now();
            if self.woke.is_some() || now <= end {
                return Poll::Ready(interrupt);
            }
            self.woke = Some(now);
        }
    }

    /// Like [`guard`](Self::guard), with the timeout's clock stopped: the wait is not the server's.
    pub(super) async fn guard_untimed<T>(
        &mut self,
        call: &Call,
        work: impl Future<Output = T>,
    ) -> Result<T, Interrupt> {
        let now = self.clock.now();
        let left = self.expires.saturating_duration_since(now);
        self.expires = later(now, Duration::MAX);
        let value = self.guard(call, work).await;
        self.expires = self.clock.now() + left;
        value
    }

    /// Like [`guard_untimed`](Self::guard_untimed), before anything is sent. A stop then cancels
    /// even a request that is not idempotent.
    pub(super) async fn guard_unsent<T>(
        &mut self,
        call: &Call,
        work: impl Future<Output = T>,
    ) -> Result<T, Interrupt> {
        let (waker, mut work) = (self.waker.clone(), pin!(work));
        let unless_stopped = poll_fn(|cx| {
            waker.register(cx.waker());
            match call.may_start() {
                true => work.as_mut().poll(cx).map(Ok),
                false => Poll::Ready(Err(Interrupt::Cancelled)),
            }
        });
        self.guard_untimed(call, unless_stopped).await?
    }
}
