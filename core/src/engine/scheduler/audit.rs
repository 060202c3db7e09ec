//! The scheduler's invariants. In tests, a client on the virtual clock checks them after every event, so that
//! a forgotten wake fails a test instead of hanging a user.

use super::gate::{Gate, Rule};
use super::ids::GateId;
use super::{Clock, Scheduler, Timer};
use crate::policy::Obstacle;

/// A check looks at every gate and queue, so with many of them it comes round less often.
const PARTS_PER_EVENT: usize = 64;

impl Scheduler {
    pub(in crate::engine) fn audit(&mut self) {
        let Some(credit) = &mut self.audit_credit else {
            return;
        };
        *credit += PARTS_PER_EVENT;
        if *credit >= self.gates.capacity() + self.queues.len() && !std::thread::panicking() {
            *credit = 0;
            self.audit_accounts();
            self.audit_wakes();
        }
    }

    fn audit_accounts(&self) {
        let mut uses = vec![(0, 0); self.gates.capacity()];
        let (mut waiting, mut parked) = (0, 0);
        for (id, queue) in self.queues.iter() {
            assert!(!queue.is_unused(), "an unused queue was kept");
            assert_eq!(queue.parked.is_some(), !queue.calls.is_empty());
            if let Some((gate, rank)) = queue.parked {
                assert!(queue.path.all().contains(&gate));
                assert!(self.gates[gate].parked.contains((rank, id)));
                parked += 1;
            }
            for &gate in queue.path.all() {
                let (users, in_flight) = &mut uses[gate.0 as usize];
                *users += 1;
                *in_flight += queue.in_flight as usize;
            }
            waiting += queue.calls.len() + queue.resting.len();
            for (&call, (_, ready)) in queue.resting.iter().take(2) {
                assert!(self.timers.contains(&(*ready, Timer::Rested(id, call))));
            }
        }
        assert_eq!(waiting, self.batches.waiting());
        for (id, gate) in self.gates.iter() {
            let (users, in_flight) = uses[id.0 as usize];
            assert!(gate.users == users || id == self.client);
            if let Rule::Limits(limiter) = &gate.rule {
                assert_eq!(limiter.in_flight(), in_flight);
            }
            parked -= gate.parked.len();
        }
        assert_eq!(parked, 0, "a gate holds a queue that is not parked on it");
    }

    /// Whatever waits is truly blocked, by something whose end will wake it.
    fn audit_wakes(&self) {
        let mut in_use = vec![false; self.gates.capacity()];
        let mut to_be_opened = in_use.clone();
        let mark = |marks: &mut [bool], gates: &[GateId]| {
            gates.iter().for_each(|gate| marks[gate.0 as usize] = true);
        };
        for (_, queue) in self.queues.iter() {
            if queue.in_flight > 0 {
                mark(&mut in_use, queue.path.all());
            }
            // Its own gates are asked for their next once it has moved on.
            if queue.parked.is_some_and(|(gate, _)| gate == self.client) {
                mark(&mut to_be_opened, queue.path.own());
            }
        }
        for (id, gate) in self.gates.iter() {
            if !gate.parked.is_empty() && !to_be_opened[id.0 as usize] {
                self.audit_wake(id, gate, in_use[id.0 as usize]);
            }
        }
        if let (Clock::Asleep { until, .. }, Some(&(due, _))) = (&self.clock, self.timers.first()) {
            assert!(
                until.is_some_and(|until| until <= due),
                "the clock oversleeps"
            );
        }
    }

    fn audit_wake(&self, id: GateId, gate: &Gate, is_in_use: bool) {
        let timer = gate.timer;
        let timer = timer.filter(|&due| self.timers.contains(&(due, Timer::Gate(id))));
        let is_woken = match self.obstacle_to_best(id) {
            _ if timer.is_some_and(|due| due <= self.now) => true,
            None | Some(Obstacle::Refusal(_)) => false,
            Some(Obstacle::Until(ready, _)) => timer.is_some_and(|due| due <= ready),
            Some(Obstacle::Busy(_)) => is_in_use || matches!(gate.rule, Rule::Unread),
        };
        let obstacle = self.obstacle_to_best(id);
        assert!(
            is_woken,
            "nothing will wake a queue that waits for {obstacle:?}"
        );
    }
}
