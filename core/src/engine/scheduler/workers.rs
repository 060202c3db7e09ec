//! The workers: who is free, who runs what, and when to start another.

use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use futures_util::task::AtomicWaker;

use super::Effects;
use super::ids::{BatchId, QueueId};
use crate::engine::call::{Call, CallId, Witness};
use crate::policy::{Report, Ticket};

#[derive(Clone, Copy)]
pub(in crate::engine) struct WorkerId(usize);

/// A call that has been admitted for one attempt.
pub(in crate::engine) struct Assignment {
    pub(in crate::engine) call: Box<Call>,
    pub(in crate::engine) admission: Admission,
}

/// What the scheduler wants to hear of an attempt, besides how it ends.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Admission {
    pub(in crate::engine) admitted: Instant,
    /// When it is written, since a rate counts it.
    pub(in crate::engine) is_rated: bool,
    /// When the head of its reply is in, since others wait for that.
    pub(in crate::engine) is_probe: bool,
    /// The request itself, if it is answered.
    pub(in crate::engine) wants_witness: bool,
}

impl Admission {
    pub(in crate::engine) fn plain(admitted: Instant) -> Self {
        Self {
            admitted,
            is_rated: false,
            is_probe: false,
            wants_witness: false,
        }
    }
}

/// What a worker brings back from an attempt.
pub(in crate::engine) struct Completion {
    /// `None` if it has been made already.
    pub(in crate::engine) report: Option<Report>,
    pub(in crate::engine) witness: Option<Box<Witness>>,
}

/// The scheduler's record of an attempt that holds slots.
#[derive(Clone, Copy)]
pub(super) struct Flight {
    pub(super) queue: QueueId,
    pub(super) batch: BatchId,
    pub(super) call: CallId,
    pub(super) cost: u32,
    pub(super) admitted: Instant,
    /// When the rates counted it.
    pub(super) written: Option<Instant>,
    pub(super) ticket: Ticket,
}

/// There are as many workers as there have ever been attempts in flight at once.
#[derive(Default)]
pub(super) struct Workers {
    states: Vec<WorkerState>,
    /// A stack, so that a worker that has just finished gets the next call and needs no waking.
    free: Vec<WorkerId>,
}

#[derive(Default)]
struct WorkerState {
    waker: Arc<AtomicWaker>,
    asleep: bool,
    flight: Option<Flight>,
    /// The call of that flight, until the worker picks it up.
    assignment: Option<Assignment>,
}

impl Workers {
    pub(super) fn assign(&mut self, work: Assignment, flight: Flight, effects: &mut Effects) {
        let worker = self.free.pop().unwrap_or_else(|| {
            let (worker, state) = (WorkerId(self.states.len()), WorkerState::default());
            effects.new_workers.push((worker, state.waker.clone()));
            self.states.push(state);
            worker
        });
        let state = &mut self.states[worker.0];
        (state.assignment, state.flight) = (Some(work), Some(flight));
        if std::mem::take(&mut state.asleep) {
            effects.wakers.extend(state.waker.take());
        }
    }

    pub(super) fn take(&mut self, worker: WorkerId) -> Option<Assignment> {
        self.states[worker.0].assignment.take()
    }

    pub(super) fn flight_mut(&mut self, worker: WorkerId) -> &mut Flight {
        let flight = self.states[worker.0].flight.as_mut();
        flight.expect("the worker was assigned a flight")
    }

    pub(super) fn sleep(&mut self, worker: WorkerId) {
        self.states[worker.0].asleep = true;
    }

    /// Ends a worker's flight, which frees the worker.
    pub(super) fn complete(&mut self, worker: WorkerId) -> Flight {
        self.free.push(worker);
        self.states[worker.0]
            .flight
            .take()
            .expect("the worker was assigned a flight")
    }

    /// The wakers of the workers whose flight, or lack of one, is `chosen`.
    pub(super) fn wakers_where(
        &self,
        chosen: impl Fn(Option<&Flight>) -> bool,
    ) -> impl Iterator<Item = Waker> {
        let states = self
            .states
            .iter()
            .filter(move |state| chosen(state.flight.as_ref()));
        states.filter_map(|state| state.waker.take())
    }
}
