//! Decides which request goes next.
//!
//! Requests that share their batch, host, key and priority share a [`Queue`], and pass the same
//! [`Gate`]s. A queue with a request to send is parked on exactly one of them:
//!
//! - on the client's gate, if nothing else is known to block it;
//! - or else on the gate that blocked it, where it costs nothing until that gate opens.
//!
//! A gate that opens moves only its best queue to the client's gate. Once that queue has been
//! admitted or parked again, the gate is asked for its next. So each event costs a few operations
//! on ordered sets, however many hosts are waiting.

mod admission;
mod audit;
mod batches;
mod bottlenecks;
mod gate;
mod ids;
mod line;
mod overload;
mod peers;
mod queue;
mod trouble;
mod waiting;
mod witness;
mod workers;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use futures_util::task::AtomicWaker;
use hashbrown::HashMap;
use http::HeaderMap;
use smallvec::SmallVec;

pub(super) use ids::BatchId;
pub(super) use workers::{Admission, Assignment, Completion, WorkerId};

use super::call::{Call, CallId};
use super::settings::WaitBounds;
use super::{BatchOptions, LookAhead, Mailbox, Settings};
use crate::observers::Stats;
use crate::policy::{Limiter, Network, Patience};
use crate::values::{Error, Level, Limits, Scope, later};
use batches::Batches;
use bottlenecks::Bottlenecks;
use gate::{Gates, Rule};
use ids::{GateId, QueueId};
use peers::Peers;
use queue::Queues;
use workers::Workers;

pub(super) struct Scheduler {
    now: Instant,
    last_call: CallId,
    /// Counts admissions and arrivals, so that equal queues take turns.
    sequence: u64,
    closed: bool,
    patience: Patience,
    look_ahead: LookAhead,
    wait_bounds: WaitBounds,
    /// The client's, which may hold credentials.
    headers: HeaderMap,
    client: GateId,
    network: GateId,
    gates: Gates,
    queues: Queues,
    peers: Peers,
    batches: Batches,
    workers: Workers,
    /// Where each request that was sent on its own waits, so that it can be found to cancel it.
    singles: HashMap<CallId, QueueId>,
    timers: BTreeSet<(Instant, Timer)>,
    clock: Clock,
    bottlenecks: Bottlenecks,
    effects: Effects,
    /// How much the next [`audit`](Self::audit) may look at, if there are any.
    audit_credit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// A gate may open.
    Gate(GateId),
    /// A call's backoff ends.
    Rested(QueueId, CallId),
    /// A queued call's deadline passes.
    Deadline(QueueId, CallId),
    /// A call has waited too long for its first attempt.
    Overdue(CallId),
}

/// The task that runs the timers.
enum Clock {
    NotStarted,
    Awake,
    Asleep {
        until: Option<Instant>,
        waker: Waker,
    },
}

/// What the scheduler wants done once its lock is released.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) failed: Vec<(Box<Call>, Error)>,
    pub(super) wakers: SmallVec<[Waker; 2]>,
    pub(super) new_workers: Vec<(WorkerId, Arc<AtomicWaker>)>,
    pub(super) start_clock: bool,
    /// To be dropped, which may drop a caller's observers.
    pub(super) retired: Vec<Arc<Mailbox>>,
}

impl Scheduler {
    pub(super) fn new(settings: &Settings, now: Instant) -> Self {
        let mut gates = Gates::default();
        let client = gates.add(Rule::Limits(Limiter::new(
            Level::Client,
            &Limits::new(),
            now,
        )));
        let mut scheduler = Self {
            now,
            last_call: CallId::default(),
            sequence: 0,
            closed: false,
            patience: settings.patience(),
            look_ahead: settings.look_ahead,
            wait_bounds: settings.wait_bounds,
            headers: settings.headers.clone(),
            client,
            network: gates.add(Rule::Network(Network::default())),
            gates,
            queues: Queues::default(),
            peers: Peers::default(),
            batches: Batches::default(),
            workers: Workers::default(),
            singles: HashMap::new(),
            timers: BTreeSet::new(),
            clock: Clock::NotStarted,
            bottlenecks: Bottlenecks::new(now),
            effects: Effects::default(),
            audit_credit: settings.audit.then_some(0),
        };
        let singles = scheduler.open_batch(BatchOptions::default());
        debug_assert!(singles.batch == BatchId::SINGLES);
        scheduler
    }

    /// Threads read the clock before they get the lock, so their times can arrive out of order.
    pub(super) fn advance(&mut self, now: Instant) {
        self.now = self.now.max(now);
    }

    pub(super) fn take_effects(&mut self) -> Option<Effects> {
        let Effects {
            failed,
            wakers,
            new_workers,
            start_clock,
            retired,
        } = &self.effects;
        let nothing = failed.is_empty()
            && wakers.is_empty()
            && new_workers.is_empty()
            && !start_clock
            && retired.is_empty();
        (!nothing).then(|| std::mem::take(&mut self.effects))
    }

    pub(super) fn submit(&mut self, call: Box<Call>) -> CallId {
        let overdue = self.overdue_at(&call);
        self.accept(call);
        let id = self.last_call;
        self.dispatch();
        self.bound_wait(id, overdue);
        id
    }

    fn accept(&mut self, mut call: Box<Call>) {
        self.last_call.0 += 1;
        call.id = self.last_call;
        let ready = call
            .request
            .details()
            .delay
            .map_or(self.now, |delay| later(call.taken, delay));
        self.enqueue(call, ready);
    }

    /// Ends a worker's attempt, takes its call back if that goes `again`, and gives it the next.
    pub(super) fn finish(
        &mut self,
        worker: WorkerId,
        completion: Completion,
        again: Option<(Box<Call>, Instant)>,
    ) -> Option<Assignment> {
        let flight = self.workers.complete(worker);
        if let Some(report) = &completion.report {
            self.report(&flight, report);
        }
        if let Some(witness) = completion.witness {
            self.keep_witness(self.queues[flight.queue].path, witness);
        }
        if let Some((call, ready)) = again {
            self.enqueue(call, ready);
        }
        self.release(&flight);
        self.dispatch();
        self.workers.take(worker)
    }

    /// Takes back a call that goes again, ahead of the [`finish`](Self::finish) of its attempt.
    pub(super) fn take_back(&mut self, call: Box<Call>, ready: Instant) {
        self.enqueue(call, ready);
        self.dispatch();
    }

    /// A worker's next call, or `None` once the engine has closed.
    pub(super) fn poll_assignment(&mut self, worker: WorkerId) -> Poll<Option<Assignment>> {
        match self.workers.take(worker) {
            None if !self.closed => {
                self.workers.sleep(worker);
                Poll::Pending
            }
            assignment => Poll::Ready(assignment),
        }
    }

    /// Runs the timers that are due. Gives the time of the next, or `None` once the engine has
    /// closed. `waker` is woken if a sooner one is set.
    pub(super) fn poll_timers(&mut self, waker: &Waker) -> Poll<Option<Instant>> {
        if self.closed {
            return Poll::Ready(None);
        }
        self.clock = Clock::Awake;
        while let Some(&(due, timer)) = self.timers.first().filter(|(due, _)| *due <= self.now) {
            self.timers.pop_first();
            match timer {
                Timer::Gate(gate) => self.gate_timer_fired(gate, due),
                Timer::Rested(queue, call) => self.end_rest(queue, call),
                Timer::Deadline(queue, call) => self.miss_deadline(queue, call),
                Timer::Overdue(call) => self.shed(call, "it waited too long for its turn"),
            }
        }
        self.dispatch();
        let until = self.timers.first().map(|&(due, _)| due);
        self.clock = Clock::Asleep {
            until,
            waker: waker.clone(),
        };
        until.map_or(Poll::Pending, |until| Poll::Ready(Some(until)))
    }

    /// Makes changes to a scope's limits, or with none forgets them.
    pub(super) fn set_limits(
        &mut self,
        scope: &Scope,
        limits: Option<&Limits>,
    ) -> Result<(), Error> {
        if *scope == Scope::Client {
            self.gates[self.client]
                .limiter_mut()
                .update(limits.unwrap_or(&Limits::unlimited(self.now)), self.now);
            self.batches.touch_all();
        } else {
            for gate in self
                .peers
                .set_limits(scope, limits, &mut self.gates, self.now)?
            {
                self.open(gate);
            }
        }
        self.dispatch();
        Ok(())
    }

    pub(super) fn close(&mut self) {
        if std::mem::replace(&mut self.closed, true) {
            return;
        }
        self.cancel_waiting(&self.queues.ids(), |_| true, &Error::shut_down());
        self.effects
            .wakers
            .extend(self.workers.wakers_where(|_| true));
        self.wake_clock();
        self.batches.touch_all();
        self.dispatch();
    }

    /// Fills in what only the scheduler knows.
    pub(super) fn describe(&self, stats: &mut Stats) {
        stats.in_flight = self.gates[self.client].limiter().in_flight();
        stats.waiting = self.batches.waiting();
        stats.bottleneck = self.bottlenecks.latest.filter(|_| stats.waiting > 0);
        stats.held_back = self.bottlenecks.totals();
    }

    fn set_timer(&mut self, due: Instant, timer: Timer) {
        self.timers.insert((due, timer));
        match self.clock {
            Clock::NotStarted => (self.clock, self.effects.start_clock) = (Clock::Awake, true),
            Clock::Asleep { until, .. } if until.is_none_or(|until| due < until) => {
                self.wake_clock()
            }
            _ => {}
        }
    }

    fn wake_clock(&mut self) {
        if let Clock::Asleep { waker, .. } = std::mem::replace(&mut self.clock, Clock::Awake) {
            self.effects.wakers.push(waker);
        }
    }
}
