//! Requests while they wait: arriving, backing off, missing a deadline, being cancelled.

use std::time::Instant;

use super::ids::{BatchId, GateId, QueueId};
use super::queue::{Path, Route};
use super::{Scheduler, Timer};
use crate::engine::call::{Appeal, Call, CallId};
use crate::policy::Blame;
use crate::values::{Error, ErrorKind};

impl Scheduler {
    /// Takes a call that may be sent from `ready` on.
    pub(super) fn enqueue(&mut self, mut call: Box<Call>, ready: Instant) {
        if self.closed || !call.may_start() {
            let why = if self.closed {
                Error::shut_down()
            } else {
                Error::stopped()
            };
            return self.fail(call, why);
        }
        if call.deadline.is_some_and(|deadline| deadline <= ready) {
            let error = call.last_error.take().unwrap_or_else(deadline_passed);
            return self.effects.failed.push((call, error));
        }
        let id = self.queue_for(&call);
        self.batches.add_waiting(&call);
        if call.mailbox.batch == BatchId::SINGLES {
            self.singles.insert(call.id, id);
        }
        if ready > self.now {
            self.set_timer(ready, Timer::Rested(id, call.id));
            self.queues[id].resting.insert(call.id, (call, ready));
        } else {
            self.line_up(id, call);
        }
    }

    pub(super) fn end_rest(&mut self, id: QueueId, call: CallId) {
        let Some((call, _)) = self.queues[id].resting.remove(&call) else {
            return;
        };
        let queue = &self.queues[id];
        let others_probe = queue.in_flight > 0 || !queue.calls.is_empty();
        let waits_on = match call.appeal.map(|appeal| (appeal, self.blame(id, &call, 0))) {
            Some((_, Blame::Request)) => false,
            Some((_, Blame::Suspected)) => true,
            Some((Appeal::OnlyWaits, Blame::Undecided)) => others_probe,
            // It waits out the hold with the others.
            _ => return self.line_up(id, call),
        };
        self.forget(&call);
        if waits_on {
            self.enqueue(call, self.now + Appeal::INTERVAL);
        } else {
            self.fail(call, Error::stopped());
        }
        self.requeue(id);
    }

    fn line_up(&mut self, id: QueueId, call: Box<Call>) {
        let path = self.queues[id].path;
        let (call_id, hopeless) = (call.id, self.hopeless(path, &call));
        if let Some(deadline) = call.deadline {
            self.set_timer(deadline, Timer::Deadline(id, call_id));
            self.gates[path.allowance()]
                .deadlines
                .insert((deadline, id, call_id));
        }
        let queue = &mut self.queues[id];
        if queue.calls.is_empty() {
            self.sequence += 1;
            queue.sequence = self.sequence;
        }
        let is_first = queue.insert(call);
        match hopeless {
            Some(error) => self.fail_waiting(id, call_id, error),
            None if is_first || self.next_position(&self.queues[id]) > 0 => self.requeue(id),
            None => {}
        }
    }

    /// The error of a call that would only wait in order to fail.
    fn hopeless(&self, path: Path, call: &Call) -> Option<Error> {
        if call.deadline.is_some() && call.deadline <= self.paused_until(path) {
            return Some(paused_past_deadline());
        }
        let cost = call.request.details().cost?;
        path.limits()
            .iter()
            .find_map(|&gate| self.gates[gate].limiter().refusal(cost))
    }

    fn queue_for(&mut self, call: &Call) -> QueueId {
        self.peers.sweep(&mut self.gates, self.now);
        let host = self
            .peers
            .host(call.hop.url().host(), &mut self.gates, self.now);
        let key = call.request.details().key.as_ref();
        let key = key.map(|key| self.peers.key(key, &mut self.gates, self.now));
        let route = Route {
            batch: call.mailbox.batch,
            host: host.peer.limits,
            key: key.map(|key| key.limits),
            priority: call.priority(),
        };
        if let Some(&id) = self.batches.queues_mut(route.batch).get(&route) {
            return id;
        }
        let (batch, unread) = self.batches.gates(route.batch);
        let path = Path::new(host, key, [unread, self.network, batch, self.client]);
        for &gate in path.own() {
            self.gates[gate].users += 1;
        }
        let id = self.queues.add(route, path);
        self.batches.queues_mut(route.batch).insert(route, id);
        id
    }

    /// Takes a call out of line. The caller must park or requeue the queue afterwards.
    pub(super) fn take_queued(&mut self, id: QueueId, position: usize) -> Box<Call> {
        let call = self.queues[id]
            .calls
            .remove(position)
            .expect("a position in the queue");
        if let Some(deadline) = call.deadline {
            self.timers
                .remove(&(deadline, Timer::Deadline(id, call.id)));
            let allowance = self.queues[id].path.allowance();
            self.gates[allowance]
                .deadlines
                .remove(&(deadline, id, call.id));
        }
        self.forget(&call);
        call
    }

    fn forget(&mut self, call: &Call) {
        self.batches.remove_waiting(call);
        if call.mailbox.batch == BatchId::SINGLES {
            self.singles.remove(&call.id);
            if let Some(due) = self.overdue_at(call) {
                self.timers.remove(&(due, Timer::Overdue(call.id)));
            }
        }
    }

    /// Fails a call that is in line or backing off.
    pub(super) fn fail_waiting(&mut self, id: QueueId, call: CallId, error: Error) {
        if let Some(position) = self.queues[id].position(call) {
            let call = self.take_queued(id, position);
            self.fail(call, error);
        } else if let Some((call, ready)) = self.queues[id].resting.remove(&call) {
            self.timers.remove(&(ready, Timer::Rested(id, call.id)));
            self.forget(&call);
            self.fail(call, error);
        }
        self.requeue(id);
    }

    pub(super) fn miss_deadline(&mut self, id: QueueId, call: CallId) {
        self.fail_waiting(id, call, deadline_passed());
    }

    pub(super) fn fail_deadlines_within_pause(&mut self, allowance: GateId) {
        let until = self.gates[allowance].allowance().paused_until();
        while let Some(&(deadline, id, call)) = self.gates[allowance].deadlines.first()
            && Some(deadline) <= until
        {
            self.fail_waiting(id, call, paused_past_deadline());
        }
    }

    /// Fails the calls that wait in `queues` and that `chosen` picks, oldest first.
    pub(super) fn cancel_waiting(
        &mut self,
        queues: &[QueueId],
        chosen: impl Fn(&Call) -> bool,
        error: &Error,
    ) {
        let mut doomed = Vec::new();
        for &id in queues {
            let calls = self.queues[id].waiting().filter(|call| chosen(call));
            doomed.extend(calls.map(|call| (call.id, id)));
        }
        doomed.sort_unstable();
        for (call, id) in doomed {
            self.fail_waiting(id, call, error.clone());
        }
    }

    /// Fails a call that was about to be retried with its last failure as the cause, and one that
    /// was appealing with that failure itself.
    fn fail(&mut self, mut call: Box<Call>, error: Error) {
        let error = match call.last_error.take() {
            Some(own) if call.appeal.is_some() => own,
            Some(cause) => error.with_source(cause),
            None => error,
        };
        self.effects.failed.push((call, error));
    }
}

fn deadline_passed() -> Error {
    Error::new(
        ErrorKind::Timeout,
        "the deadline passed while the request waited",
    )
}

fn paused_past_deadline() -> Error {
    Error::new(
        ErrorKind::Timeout,
        "the host asked for a pause that ends after the deadline",
    )
}
