//! What attempts show about their servers: passing it to the gates, and asking whose fault it was.

use std::time::{Duration, Instant};

use super::Scheduler;
use super::ids::{BatchId, QueueId};
use super::queue::Path;
use super::workers::{Flight, WorkerId};
use crate::engine::call::Call;
use crate::policy::{Blame, Report, Sign};

/// How long a failure may wait for other requests to show that it was the first of a run. Silence
/// shows soon, while a key may be used only now and then.
const SILENCE_SHOWS_WITHIN: Duration = Duration::from_secs(2);
const DENIAL_SHOWS_WITHIN: Duration = Duration::from_secs(60);

impl Scheduler {
    /// A worker's request has been written, which is when rates count it.
    pub(in crate::engine) fn written(&mut self, worker: WorkerId) {
        let flight = self.workers.flight_mut(worker);
        let (queue, cost, admitted) = (flight.queue, flight.cost, flight.admitted);
        flight.written = Some(self.now);
        for &gate in self.queues[queue].path.limits() {
            self.gates[gate]
                .limiter_mut()
                .write(cost, admitted, self.now);
        }
        self.requeue(queue);
        self.dispatch();
    }

    /// The head of a good reply to a probe is in. Nobody needs to wait for its body.
    pub(in crate::engine) fn probe_answered(&mut self, worker: WorkerId) {
        let flight = *self.workers.flight_mut(worker);
        let path = self.queues[flight.queue].path;
        self.gates[self.network].network_mut().succeed(
            flight.admitted,
            flight.ticket.probes_network,
            self.now,
        );
        let allowance = self.gates[path.allowance()].allowance_mut();
        allowance.succeed(flight.ticket.allowance, flight.admitted, self.now);
        self.gates[path.health()].health_mut().succeed(
            flight.ticket.health,
            flight.admitted,
            self.now,
        );
        self.requeue(flight.queue);
        self.dispatch();
    }

    /// Takes the report of a worker's attempt that failed, ahead of its [`finish`](Self::finish).
    pub(in crate::engine) fn report_failure(
        &mut self,
        worker: WorkerId,
        report: &Report,
        call: &Call,
    ) -> Blame {
        let flight = *self.workers.flight_mut(worker);
        let queue = &self.queues[flight.queue];
        let (path, waiting) = (queue.path, queue.calls.len() + queue.resting.len());
        self.gates[path.health()].health_mut().note_backlog(waiting);
        let blame = self.report(&flight, report);
        let blame = blame.max(self.blame(flight.queue, call, 1));
        self.call_witness(path, call);
        if report.sign == Sign::Refusing {
            self.fail_deadlines_within_pause(path.allowance());
        }
        self.requeue(flight.queue);
        self.dispatch();
        blame
    }

    /// Returns [`Blame::Trouble`] if the attempt met a limit.
    pub(super) fn report(&mut self, flight: &Flight, report: &Report) -> Blame {
        let path = self.queues[flight.queue].path;
        let (ticket, patience, now) = (flight.ticket, self.patience, self.now);

        let network = self.gates[self.network].network_mut();
        network.report(
            report,
            path.health().0,
            ticket.probes_network,
            patience,
            now,
        );
        let is_networks = report.sign.is_silence() && network.is_holding();

        let health = self.gates[path.health()].health_mut();
        let is_queueing = report.sign == Sign::TimedOut && health.is_queueing(report, now);
        let mut blame = Blame::Request;
        if is_networks {
            health.withdraw(ticket.health, now);
        } else {
            blame = health.report(report, ticket.health, patience, now);
        }
        let allowance = self.gates[path.allowance()].allowance_mut();
        blame = blame.max(allowance.report(report, ticket.allowance, patience, now));

        let host = self.gates[path.host()].limiter_mut();
        if is_queueing && host.time_out(flight.admitted, now) {
            blame = Blame::Trouble;
        }
        let written = flight.written.unwrap_or(now);
        for &gate in path.limits() {
            let limiter = self.gates[gate].limiter_mut();
            if flight.written.is_none() {
                limiter.write(flight.cost, now, now);
            }
            if report.sign == Sign::Fine {
                limiter.reply(flight.admitted, now);
            }
            if let Some(cost) = report.cost {
                limiter.correct(written, flight.cost, cost, now);
            }
        }
        blame
    }

    /// Whose doing a call's latest setback was, by what is known now. `own` of its queue's attempts
    /// in flight are the call's.
    pub(super) fn blame(&self, queue: QueueId, call: &Call, own: u32) -> Blame {
        let Some((sign, failed)) = call.setback else {
            return Blame::Request;
        };
        let queue = &self.queues[queue];
        let health = self.gates[queue.path.health()].health();
        let allowance = self.gates[queue.path.allowance()].allowance();
        let blame = (self.gates[self.network].network().blame(sign, failed))
            .max(health.blame(sign, call.hop_is_idempotent(), failed))
            .max(allowance.blame(sign, call.credentials(&self.headers), failed));

        // A batch may read its next request only once this one's slot is free.
        let may_read = own > 0 && queue.route.batch != BatchId::SINGLES;
        let may_show = || {
            if sign.is_denial() {
                let has_others = may_read || queue.in_flight > own || !queue.calls.is_empty();
                return has_others && self.now < failed + DENIAL_SHOWS_WITHIN;
            }
            let in_flight = self.gates[self.client].limiter().in_flight();
            let mut lines = queue
                .path
                .limits()
                .iter()
                .map(|&gate| &self.gates[gate].parked);
            let has_others =
                may_read || in_flight > own as usize || lines.any(|line| !line.is_empty());
            has_others && self.now < failed + SILENCE_SHOWS_WITHIN
        };
        match blame {
            Blame::Suspected if !may_show() => Blame::Request,
            blame => blame,
        }
    }

    /// Nothing of this path will be sent before then.
    pub(super) fn paused_until(&self, path: Path) -> Option<Instant> {
        self.gates[path.allowance()].allowance().paused_until()
    }
}
