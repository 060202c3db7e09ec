//! Moving queues between gates, and letting their requests through.

use std::time::Instant;

use super::crew::Flight;
use super::gate::Rule;
use super::ids::{GateId, QueueId};
use super::queue::{Path, Queue, Rank};
use super::{Scheduler, Timer};
use crate::engine::job::Job;
use crate::policy::{MISSES, Obstacle, Signal};
use crate::values::{Bottleneck, ErrorKind};

impl Scheduler {
    /// Admits every request that can go now, best first.
    pub(super) fn dispatch(&mut self) {
        while let Some((_, id)) = self.gates[self.client].parked.first() {
            let queue = &self.queues[id];
            let (path, next) = (queue.path, self.next_position(queue));
            match self.first_obstacle(queue, &queue.jobs[next]) {
                None => self.admit(id, next),
                Some((_, Obstacle::Refusal(error))) => {
                    let mut job = self.take_queued(id, next);
                    // What happened to the request itself says more than what happened to its host.
                    let own = job
                        .last_error
                        .take_if(|_| error.kind() != ErrorKind::InvalidRequest);
                    self.effects.failed.push((job, own.unwrap_or(error)));
                    self.requeue(id);
                    continue;
                }
                Some((gate, Obstacle::Busy(why) | Obstacle::Until(_, why)))
                    if gate != self.client =>
                {
                    self.hold(id, why);
                    self.park(id, gate);
                }
                // Every other queue has to pass the client's gate too, so none can go.
                Some((gate, Obstacle::Until(ready, why))) => {
                    self.wake_gate_at(gate, ready);
                    self.hold(id, why);
                    break;
                }
                Some((_, Obstacle::Busy(why))) => {
                    self.hold(id, why);
                    break;
                }
            }
            self.open_all(&path);
        }
        self.feed_batches();
    }

    fn first_obstacle(&self, queue: &Queue, job: &Job) -> Option<(GateId, Obstacle)> {
        let mut doubtful = queue
            .path
            .all()
            .iter()
            .filter(|&&gate| !self.gates[gate].is_wide_open(job));
        doubtful.find_map(|&gate| {
            Some((
                gate,
                self.gates[gate].obstacle(job, queue.rank(), self.now)?,
            ))
        })
    }

    /// The oldest request goes next, unless its host has stopped answering.
    fn next_position(&self, queue: &Queue) -> usize {
        let health = self.gates[queue.path.health()].health();
        let untried = |&position: &usize| queue.jobs[position].last_error.is_none();
        let (positions, few) = (0..queue.jobs.len(), MISSES as usize);
        let position = if health.is_probing() {
            // Those that have failed, and their neighbours, may be all that is wrong with the host.
            let newest = positions.end - 1;
            positions.rev().take(few).find(untried).unwrap_or(newest)
        } else if health.is_in_doubt() {
            // Or one request could use up its retries before the outage is recognised.
            positions.take(few).find(untried).unwrap_or(0)
        } else {
            return 0;
        };
        // An ordered consumer at its bound lets only the oldest go.
        let job = &queue.jobs[position];
        if job.mailbox.has_room_for(job.index) {
            position
        } else {
            0
        }
    }

    fn admit(&mut self, id: QueueId, position: usize) {
        let job = self.take_queued(id, position);
        self.turn += 1;
        let queue = &mut self.queues[id];
        queue.in_flight += 1;
        queue.turn = self.turn;
        for &gate in queue.path.limits() {
            self.gates[gate].limiter_mut().admit(job.cost(), self.now);
        }
        let ticket = self.gates[queue.path.health()].health_mut().admit(self.now);

        self.holdups
            .admit(queue.held_by.take(), job.taken, self.now);
        let flight = Flight {
            queue: id,
            batch: queue.route.batch,
            job: job.id,
            ticket,
        };
        self.crew.assign(job, flight, &mut self.effects);
        self.park(id, self.client);
    }

    /// Gives back the slots of an attempt that has ended.
    pub(super) fn release(&mut self, flight: Flight, signal: Signal) {
        let queue = &mut self.queues[flight.queue];
        queue.in_flight -= 1;
        let path = queue.path;
        for &gate in path.limits() {
            self.gates[gate].limiter_mut().release();
        }
        self.gates[path.health()].health_mut().report(
            flight.ticket,
            signal,
            self.health_rules,
            self.now,
        );
        self.batches.touch(flight.batch);
        self.requeue(flight.queue);
        if let Signal::Refused { .. } = signal {
            self.fail_deadlines_within_pause(path.health());
        }
    }

    /// Has a queue looked at afresh after any change to it, and drops it if it is done.
    pub(super) fn requeue(&mut self, id: QueueId) {
        self.park(id, self.client);
        let queue = &self.queues[id];
        let (path, unused) = (queue.path, queue.is_unused());
        self.open_all(&path);
        if unused {
            let route = self.queues.remove(id).route;
            self.batches.queues_mut(route.batch).remove(&route);
            path.own()
                .iter()
                .for_each(|&gate| self.gates[gate].users -= 1);
            self.batches.touch(route.batch);
        }
    }

    fn open_all(&mut self, path: &Path) {
        for &gate in path.own() {
            if self.gates[gate].parked.first().is_some() {
                self.open(gate);
            }
        }
    }

    /// Lets a gate's best queue try again, if the gate would let it through.
    pub(super) fn open(&mut self, gate: GateId) {
        if let Some((rank, id)) = self.gates[gate].parked.first() {
            let queue = &self.queues[id];
            match self.gates[gate].obstacle(&queue.jobs[self.next_position(queue)], rank, self.now)
            {
                None | Some(Obstacle::Refusal(_)) => self.park(id, self.client),
                Some(Obstacle::Until(ready, _)) => self.wake_gate_at(gate, ready),
                Some(Obstacle::Busy(_)) => {}
            }
        }
    }

    pub(super) fn gate_timer_fired(&mut self, id: GateId, due: Instant) {
        if let Some(gate) = self.gates.get_mut(id) {
            gate.timer.take_if(|timer| *timer == due);
            self.open(id);
        }
    }

    fn wake_gate_at(&mut self, gate: GateId, due: Instant) {
        if self.gates[gate].timer.is_none_or(|set| due < set) {
            if let Some(later) = self.gates[gate].timer.replace(due) {
                self.timers.remove(&(later, Timer::Gate(gate)));
            }
            self.set_timer(due, Timer::Gate(gate));
        }
    }

    /// Moves a queue to `gate` with its current rank, or off every gate if it has nothing to send.
    fn park(&mut self, id: QueueId, gate: GateId) {
        let queue = &mut self.queues[id];
        let place = queue.jobs.front().map(|first| match self.gates[gate].rule {
            Rule::Unread => (gate, Rank::by_age(first)),
            _ => (gate, queue.rank()),
        });
        if let Some((gate, rank)) = std::mem::replace(&mut queue.parked, place) {
            self.gates[gate].parked.remove((rank, id));
        }
        if let Some((gate, rank)) = place {
            self.gates[gate].parked.insert((rank, id));
        }
    }

    fn hold(&mut self, id: QueueId, why: Bottleneck) {
        self.queues[id].held_by = Some(why);
        self.holdups.latest = Some(why);
    }
}
