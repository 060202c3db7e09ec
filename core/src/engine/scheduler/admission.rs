//! Moving queues between gates, and letting their requests through.

use std::time::Instant;

use super::gate::Rule;
use super::ids::{GateId, QueueId};
use super::queue::{Path, Queue, Rank};
use super::workers::{Admission, Assignment, Flight};
use super::{Scheduler, Timer};
use crate::engine::call::Call;
use crate::policy::{Blame, Obstacle, Ticket};
use crate::values::{Bottleneck, Error, ErrorKind};

/// How far into a queue the search for a request that has not failed goes.
const FEW: usize = 10;

impl Scheduler {
    /// Admits every request that can go now, best first.
    pub(super) fn dispatch(&mut self) {
        while let Some((_, id)) = self.gates[self.client].parked.first() {
            let queue = &self.queues[id];
            let (path, next) = (queue.path, self.next_position(queue));
            match self.first_obstacle(id, &queue.calls[next]) {
                None => self.admit(id, next),
                Some((_, Obstacle::Refusal(error))) => {
                    let mut call = self.take_queued(id, next);
                    let error = match call.last_error.take() {
                        Some(own) if error.is_postponed() => error.with_reply_of(own),
                        // What happened to the request says more than what happened to its host.
                        Some(own) if error.kind() != ErrorKind::InvalidRequest => own,
                        _ => error,
                    };
                    self.effects.failed.push((call, error));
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

    fn first_obstacle(&self, id: QueueId, call: &Call) -> Option<(GateId, Obstacle)> {
        let queue = &self.queues[id];
        if let Some(error) = self.pointless(id, call) {
            return Some((self.client, Obstacle::Refusal(error)));
        }
        let gates = queue.path.all().iter();
        let mut doubtful = gates.filter(|&&gate| !self.gates[gate].is_wide_open(call, self.now));
        doubtful.find_map(|&gate| {
            let obstacle = self.gates[gate].obstacle(call, queue.rank(), &self.headers, self.now);
            Some((gate, obstacle?))
        })
    }

    /// The error of a call that there is no use in sending any more.
    #[inline]
    fn pointless(&self, id: QueueId, call: &Call) -> Option<Error> {
        let path = self.queues[id].path;
        if (call.is_witness && self.hold_on(path).is_none())
            || (call.appeal.is_some() && self.blame(id, call, 0) < Blame::Undecided)
        {
            return Some(Error::stopped());
        }
        let deadline = call.deadline?;
        // One that has hardly waited always goes, or a host could never show that it is faster now.
        let reply_time = self.gates[path.health()].health().reply_time();
        let needed = reply_time.min((deadline - call.taken).mul_f64(0.9));
        (self.now + needed > deadline).then(|| {
            let why = "not sent, because the host's replies take longer than its deadline had left";
            Error::new(ErrorKind::Timeout, why)
        })
    }

    /// The oldest request goes next, unless its host is failing or has denied its key.
    pub(super) fn next_position(&self, queue: &Queue) -> usize {
        let health = self.gates[queue.path.health()].health();
        let allowance = self.gates[queue.path.allowance()].allowance();
        let failed_at = |&position: &usize| queue.calls[position].setback.map(|(_, at)| at);
        let positions = 0..queue.calls.len();
        let position = if health.probing_since().is_some() || allowance.is_probing() {
            // Those that have failed, and their neighbours, may be all that is wrong with the host.
            positions.rev().take(FEW).min_by_key(failed_at)
        } else if health.is_in_doubt() || allowance.is_in_doubt() {
            // Or one request would bear it all, and be taken for the cause.
            positions.take(FEW).min_by_key(|position| {
                let keeps_place = keeps_place(&queue.calls[*position], health.worked());
                failed_at(position).filter(|_| !keeps_place)
            })
        } else {
            return 0;
        };
        let position = position.unwrap_or(0);
        // An ordered consumer at its bound lets only the oldest go.
        let call = &queue.calls[position];
        if call.mailbox.has_room_for(call.index) {
            position
        } else {
            0
        }
    }

    fn admit(&mut self, id: QueueId, position: usize) {
        let mut call = self.take_queued(id, position);
        if call.setback.is_some() && self.blame(id, &call, 0) == Blame::Trouble {
            call.setbacks.forgive();
        }
        call.appeal = None;
        self.sequence += 1;
        let queue = &mut self.queues[id];
        queue.in_flight += 1;
        queue.sequence = self.sequence;
        let (path, cost, now) = (queue.path, call.cost(), self.now);
        self.bottlenecks
            .admit(queue.held_by.take(), call.taken, now);

        let has_rates = |&gate: &GateId| self.gates[gate].limiter().has_rates();
        let is_rated = path.limits().iter().any(has_rates);
        for &gate in path.limits() {
            let limiter = self.gates[gate].limiter_mut();
            limiter.admit(cost, now);
            if !is_rated {
                limiter.write(cost, now, now);
            }
        }
        let allowance = self.gates[path.allowance()].allowance_mut();
        let ticket = Ticket {
            allowance: allowance.admit(cost, call.credentials(&self.headers), now),
            health: (self.gates[path.health()].health_mut()).admit(call.hop_is_idempotent(), now),
            probes_network: self.gates[self.network].network_mut().admit(now),
        };
        let admission = Admission {
            admitted: now,
            is_rated,
            is_probe: ticket.is_probe(),
            wants_witness: self.wants_witness(path),
        };
        let flight = Flight {
            queue: id,
            batch: call.mailbox.batch,
            call: call.id,
            cost,
            admitted: now,
            written: (!is_rated).then_some(now),
            ticket,
        };
        self.workers
            .assign(Assignment { call, admission }, flight, &mut self.effects);
        self.park(id, self.client);
    }

    /// Gives back the slots of an attempt that has ended.
    pub(super) fn release(&mut self, flight: &Flight) {
        let queue = &mut self.queues[flight.queue];
        queue.in_flight -= 1;
        for &gate in queue.path.limits() {
            self.gates[gate].limiter_mut().release();
        }
        self.batches.touch(flight.batch);
        self.requeue(flight.queue);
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
        if let Some((_, id)) = self.gates[gate].parked.first() {
            match self.obstacle_to_best(gate) {
                None | Some(Obstacle::Refusal(_)) => self.park(id, self.client),
                Some(Obstacle::Until(ready, _)) => self.wake_gate_at(gate, ready),
                Some(Obstacle::Busy(_)) => {}
            }
        }
    }

    pub(super) fn obstacle_to_best(&self, gate: GateId) -> Option<Obstacle> {
        let (rank, id) = self.gates[gate].parked.first()?;
        let queue = &self.queues[id];
        let call = &queue.calls[self.next_position(queue)];
        self.gates[gate].obstacle(call, rank, &self.headers, self.now)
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
        let place = queue
            .calls
            .front()
            .map(|first| match self.gates[gate].rule {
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
        self.bottlenecks.latest = Some(why);
    }
}

/// Whether a call that was refused goes in its turn, though its host is in doubt and last `worked` then.
///
/// A limit that lets in only a few at a time can run out just as each doubt passes. A call that
/// always waited for that would always be refused, and so be blamed. So every other time it does not.
fn keeps_place(call: &Call, worked: Option<Instant>) -> bool {
    let has_worked_since = call.setback.map(|(_, at)| at) < worked;
    has_worked_since && call.setbacks.passed_over > 1 && call.attempts % 2 == 1
}
