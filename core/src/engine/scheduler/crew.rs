//! The workers: who is free, who runs what, and when to start another.

use std::sync::Arc;
use std::task::Waker;

use futures_util::task::AtomicWaker;

use super::Effects;
use super::ids::{BatchId, QueueId};
use crate::engine::job::{Job, JobId};
use crate::policy::Ticket;

#[derive(Clone, Copy)]
pub(in crate::engine) struct WorkerId(usize);

/// A job that has been admitted for one attempt.
pub(in crate::engine) struct Assignment {
    pub(in crate::engine) job: Box<Job>,
    pub(in crate::engine) ticket: Ticket,
}

/// The scheduler's record of an attempt that holds slots.
pub(super) struct Flight {
    pub(super) queue: QueueId,
    pub(super) batch: BatchId,
    pub(super) job: JobId,
    pub(super) ticket: Ticket,
}

/// There are as many workers as there have ever been attempts in flight at once.
#[derive(Default)]
pub(super) struct Crew {
    desks: Vec<Desk>,
    /// A stack, so that a worker that has just finished gets the next job and needs no waking.
    free: Vec<WorkerId>,
}

#[derive(Default)]
struct Desk {
    bell: Arc<AtomicWaker>,
    asleep: bool,
    flight: Option<Flight>,
    /// The job of that flight, until the worker picks it up.
    job: Option<Box<Job>>,
}

impl Crew {
    pub(super) fn assign(&mut self, job: Box<Job>, flight: Flight, effects: &mut Effects) {
        let worker = self.free.pop().unwrap_or_else(|| {
            let (worker, desk) = (WorkerId(self.desks.len()), Desk::default());
            effects.hired.push((worker, desk.bell.clone()));
            self.desks.push(desk);
            worker
        });
        let desk = &mut self.desks[worker.0];
        (desk.job, desk.flight) = (Some(job), Some(flight));
        if std::mem::take(&mut desk.asleep) {
            effects.wakers.extend(desk.bell.take());
        }
    }

    pub(super) fn take(&mut self, worker: WorkerId) -> Option<Assignment> {
        let desk = &mut self.desks[worker.0];
        Some(Assignment {
            job: desk.job.take()?,
            ticket: desk.flight.as_ref()?.ticket,
        })
    }

    pub(super) fn sleep(&mut self, worker: WorkerId) {
        self.desks[worker.0].asleep = true;
    }

    /// Ends a worker's flight, which frees the worker.
    pub(super) fn land(&mut self, worker: WorkerId) -> Flight {
        self.free.push(worker);
        self.desks[worker.0]
            .flight
            .take()
            .expect("the worker was assigned a flight")
    }

    /// The wakers of the workers whose flight, or lack of one, is `chosen`.
    pub(super) fn ring(
        &self,
        chosen: impl Fn(Option<&Flight>) -> bool,
    ) -> impl Iterator<Item = Waker> {
        let desks = self
            .desks
            .iter()
            .filter(move |desk| chosen(desk.flight.as_ref()));
        desks.filter_map(|desk| desk.bell.take())
    }
}
