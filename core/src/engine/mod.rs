//! The engine: the scheduler decides who goes next, and workers run one attempt at a time.
//!
//! The [`Scheduler`] is a state machine behind one lock. It calls nothing: what it wants done
//! comes out as [`Effects`], which [`Engine::with`] carries out once the lock is released. So no
//! caller's code ever runs under that lock.

mod alarm;
mod attempt;
mod budget;
mod call;
mod mailbox;
mod scheduler;
mod settings;
mod turns;
mod worker;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

pub(crate) use alarm::Alarm;
pub(crate) use attempt::Piece;
pub(crate) use call::CallId;
#[cfg(feature = "testing")]
pub(crate) use mailbox::FailedTest;
pub(crate) use mailbox::Mailbox;
pub(crate) use settings::{BatchOptions, LookAhead, Settings};

use crate::observers::{Counters, Span, Stats};
use crate::seams::{Observer, Spawner, Transport};
use crate::values::{Error, Limits, Outcome, Request, Response, Scope};
use attempt::SharedBufferPool;
use budget::Budget;
use call::Call;
use scheduler::{BatchId, Effects, Scheduler};
use turns::wake_after_others;
use worker::Worker;

pub(crate) struct Engine {
    transport: Arc<dyn Transport>,
    spawner: Arc<dyn Spawner>,
    settings: Settings,
    scheduler: Mutex<Scheduler>,
    counters: Counters,
    budget: Arc<Budget>,
    buffer_pool: SharedBufferPool,
    started: Instant,
}

impl Engine {
    /// Starts no task until there is work.
    pub(crate) fn new(
        transport: Arc<dyn Transport>,
        spawner: Arc<dyn Spawner>,
        settings: Settings,
    ) -> Arc<Self> {
        let started = spawner.now();
        let scheduler = Scheduler::new(&settings, started);
        Arc::new(Self {
            transport,
            spawner,
            settings,
            scheduler: Mutex::new(scheduler),
            counters: Counters::default(),
            budget: Arc::default(),
            buffer_pool: SharedBufferPool::default(),
            started,
        })
    }

    pub(crate) fn spawner(&self) -> &Arc<dyn Spawner> {
        &self.spawner
    }

    pub(crate) fn transport(&self) -> &Arc<dyn Transport> {
        &self.transport
    }

    pub(crate) fn open_batch(self: &Arc<Self>, options: BatchOptions) -> Arc<Mailbox> {
        self.with(|scheduler| scheduler.open_batch(options))
    }

    /// Takes a request on. Exactly one outcome for it will reach `mailbox`.
    pub(crate) fn submit(
        self: &Arc<Self>,
        mailbox: &Arc<Mailbox>,
        index: usize,
        request: Request,
        transport: Option<Arc<dyn Transport>>,
    ) -> Option<CallId> {
        match mailbox
            .check()
            .and_then(|()| request.target(&self.settings.headers).cloned())
        {
            Ok(url) => {
                let now = self.spawner.now();
                let mut call = Call::new(mailbox.clone(), index, request, url, now);
                (call.caller, call.transport) = (Span::current(), transport);
                call.deadline = call
                    .deadline
                    .into_iter()
                    .chain(mailbox.options().deadline)
                    .min();
                Some(self.with_time(now, |scheduler| scheduler.submit(call)))
            }
            Err(error) => {
                self.deliver(mailbox, Outcome::unsent(index, request, error));
                None
            }
        }
    }

    /// Starts nothing new for a batch, and cancels what is safe to cancel.
    pub(crate) fn stop(self: &Arc<Self>, mailbox: &Mailbox) {
        self.with(|scheduler| scheduler.stop(mailbox));
    }

    /// Cancels all of a batch's work, because nobody will read its outcomes.
    pub(crate) fn abandon(self: &Arc<Self>, mailbox: &Mailbox) {
        self.with(|scheduler| scheduler.abandon(mailbox));
        mailbox.clear();
        close_all(&mailbox.options().observers);
    }

    /// Cancels a request that was sent on its own.
    pub(crate) fn abandon_single(self: &Arc<Self>, mailbox: &Mailbox, call: CallId) {
        self.with(|scheduler| scheduler.abandon_single(mailbox, call));
    }

    /// Notes that `outcome` has been read, which may make room for more.
    pub(crate) fn consume(self: &Arc<Self>, mailbox: &Mailbox, outcome: &Outcome) {
        if mailbox.consume(outcome) {
            self.with(|scheduler| scheduler.outcomes_read(mailbox));
        }
        if mailbox.options().ordered {
            self.budget.reconsider();
        }
    }

    pub(crate) fn set_limits(
        self: &Arc<Self>,
        scope: &Scope,
        limits: &Limits,
    ) -> Result<(), Error> {
        limits.check()?;
        self.with(|scheduler| scheduler.set_limits(scope, Some(limits)))
    }

    pub(crate) fn clear_limits(self: &Arc<Self>, scope: &Scope) -> Result<(), Error> {
        self.with(|scheduler| scheduler.set_limits(scope, None))
    }

    pub(crate) fn set_batch_limits(
        self: &Arc<Self>,
        mailbox: &Mailbox,
        limits: &Limits,
    ) -> Result<(), Error> {
        limits.check()?;
        self.with(|scheduler| scheduler.set_batch_limits(mailbox, limits));
        Ok(())
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut stats = self.counters.snapshot();
        self.scheduler.lock().describe(&mut stats);
        stats
    }

    /// Fails whatever waits, and lets the tasks end. The last client is gone, or the runtime is.
    pub(crate) fn close(self: &Arc<Self>) {
        self.with(Scheduler::close);
    }

    /// Tells the client's observers that its last clone is gone.
    pub(crate) fn close_observers(&self) {
        close_all(&self.settings.observers);
    }

    /// Changes the scheduler under its lock, and then carries out what that calls for.
    fn with<T>(self: &Arc<Self>, change: impl FnOnce(&mut Scheduler) -> T) -> T {
        self.with_time(self.spawner.now(), change)
    }

    fn with_time<T>(self: &Arc<Self>, now: Instant, change: impl FnOnce(&mut Scheduler) -> T) -> T {
        let mut scheduler = self.scheduler.lock();
        scheduler.advance(now);
        let value = change(&mut scheduler);
        scheduler.audit();
        let effects = scheduler.take_effects();
        drop(scheduler);
        if let Some(effects) = effects {
            self.carry_out(effects, now);
        }
        value
    }

    fn carry_out(self: &Arc<Self>, effects: Effects, now: Instant) {
        for (call, error) in effects.failed {
            self.conclude(*call, Err(error), now);
        }
        effects.wakers.into_iter().for_each(std::task::Waker::wake);
        for (id, waker) in effects.new_workers {
            self.spawner
                .spawn(Box::pin(Worker::new(self.clone(), id, waker).run()));
        }
        if effects.start_clock {
            self.spawner.spawn(Box::pin(alarm::keep_time(self.clone())));
        }
    }

    fn conclude(self: &Arc<Self>, call: Call, result: Result<Response, Error>, now: Instant) {
        if !call.is_witness {
            let (mailbox, outcome) = call.finish(result, now);
            self.deliver(&mailbox, outcome);
        }
    }

    fn deliver(self: &Arc<Self>, mailbox: &Mailbox, outcome: Outcome) {
        self.tell(mailbox, |observer| observer.outcome(&outcome));
        let stop = mailbox.options().fail_fast && outcome.result.is_err() && !mailbox.is_stopped();
        mailbox.deliver(outcome);
        match mailbox.consumer.take() {
            Some(consumer) if mailbox.batch == BatchId::SINGLES => consumer.wake(),
            Some(consumer) => wake_after_others(consumer, &*self.spawner),
            None => {}
        }
        if stop {
            self.stop(mailbox);
        }
    }

    /// Gives `news` to every observer of the client and of the batch.
    fn tell(&self, mailbox: &Mailbox, news: impl Fn(&dyn Observer)) {
        news(&self.counters);
        // The panic hook has reported a panic already, and the request must still get its outcome.
        let tell = |observer| drop(catch_unwind(AssertUnwindSafe(|| news(observer))));
        #[cfg(feature = "tracing")]
        tell(&crate::observers::Tracer);
        for observer in self
            .settings
            .observers
            .iter()
            .chain(&mailbox.options().observers)
        {
            tell(&**observer);
        }
    }
}

fn close_all(observers: &[Arc<dyn Observer>]) {
    for observer in observers {
        drop(catch_unwind(AssertUnwindSafe(|| observer.close())));
    }
}
