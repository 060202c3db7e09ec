//! Batches: their gates, how far they read ahead, and how they end.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::HashMap;
use slab::Slab;

use super::Scheduler;
use super::gate::Rule;
use super::ids::{BatchId, GateId, QueueId};
use super::queue::Route;
use crate::engine::call::{Call, CallId};
use crate::engine::{BatchOptions, Mailbox};
use crate::policy::Limiter;
use crate::values::{Error, Level, Limits, Priority};

/// Even with every slot taken, a batch keeps a request ready for each, up to this many. A worker
/// then goes straight on to the next, though the consumer gets its turn only after all the workers.
const MAX_STANDBY: usize = 256;

struct BatchState {
    mailbox: Arc<Mailbox>,
    limits: GateId,
    unread: GateId,
    queues: HashMap<Route, QueueId>,
    waiting: usize,
    waiting_bytes: usize,
    /// Whether it is in the collection of that name.
    touched: bool,
    starved: bool,
}

#[derive(Default)]
pub(super) struct Batches {
    batches: Slab<BatchState>,
    /// Those whose appetite may have changed.
    touched: Vec<BatchId>,
    /// Those that would read ahead if the client had a slot.
    starved: BTreeSet<BatchId>,
}

impl Batches {
    /// A batch's gates for its limits and for its unread outcomes.
    pub(super) fn gates(&self, id: BatchId) -> (GateId, GateId) {
        (self.batches[id.0].limits, self.batches[id.0].unread)
    }

    pub(super) fn queues_mut(&mut self, id: BatchId) -> &mut HashMap<Route, QueueId> {
        &mut self.batches[id.0].queues
    }

    pub(super) fn waiting(&self) -> usize {
        self.batches.iter().map(|(_, batch)| batch.waiting).sum()
    }

    pub(super) fn add_waiting(&mut self, call: &Call) {
        let batch = self.touch_mut(call.mailbox.batch);
        batch.waiting += 1;
        batch.waiting_bytes += call.weight();
    }

    pub(super) fn remove_waiting(&mut self, call: &Call) {
        let batch = self.touch_mut(call.mailbox.batch);
        batch.waiting -= 1;
        batch.waiting_bytes -= call.weight();
    }

    pub(super) fn touch_all(&mut self) {
        let ids: Vec<_> = self.batches.iter().map(|(id, _)| BatchId(id)).collect();
        ids.into_iter().for_each(|id| self.touch(id));
    }

    pub(super) fn touch(&mut self, id: BatchId) {
        if !std::mem::replace(&mut self.batches[id.0].touched, true) {
            self.touched.push(id);
        }
    }

    fn touch_mut(&mut self, id: BatchId) -> &mut BatchState {
        self.touch(id);
        &mut self.batches[id.0]
    }
}

/// A mailbox that is abandoned no longer owns its batch's id, so these do nothing with one.
impl Scheduler {
    pub(in crate::engine) fn open_batch(&mut self, options: BatchOptions) -> Arc<Mailbox> {
        let entry = self.batches.batches.vacant_entry();
        // No request gets past limits that are unusable: the mailbox fails them first.
        let limits = self.gates.add(Rule::Limits(Limiter::new(
            Level::Batch,
            &options.limits,
            self.now,
        )));
        let mailbox = Mailbox::new(BatchId(entry.key()), options);
        entry.insert(BatchState {
            mailbox: mailbox.clone(),
            limits,
            unread: self.gates.add(Rule::Unread),
            queues: HashMap::new(),
            waiting: 0,
            waiting_bytes: 0,
            touched: false,
            starved: false,
        });
        mailbox
    }

    pub(in crate::engine) fn set_batch_limits(&mut self, mailbox: &Mailbox, limits: &Limits) {
        if !mailbox.is_abandoned() {
            let gate = self.batches.touch_mut(mailbox.batch).limits;
            self.gates[gate].limiter_mut().update(limits, self.now);
            self.open(gate);
            self.dispatch();
        }
    }

    pub(in crate::engine) fn outcomes_read(&mut self, mailbox: &Mailbox) {
        self.open(self.batches.gates(mailbox.batch).1);
        self.dispatch();
    }

    pub(in crate::engine) fn stop(&mut self, mailbox: &Mailbox) {
        if !mailbox.is_stopped() {
            mailbox.mark_stopped();
            self.effects.wakers.extend(mailbox.consumer.take());
            self.cancel_batch(mailbox.batch);
        }
    }

    pub(in crate::engine) fn abandon(&mut self, mailbox: &Mailbox) {
        mailbox.mark_abandoned();
        self.cancel_batch(mailbox.batch);
    }

    pub(in crate::engine) fn abandon_single(&mut self, mailbox: &Mailbox, call: CallId) {
        mailbox.mark_abandoned();
        match self.singles.get(&call) {
            Some(&queue) => self.fail_waiting(queue, call, Error::stopped()),
            None => self.effects.wakers.extend(
                self.workers
                    .wakers_where(|flight| flight.is_some_and(|f| f.call == call)),
            ),
        }
        self.dispatch();
    }

    fn cancel_batch(&mut self, id: BatchId) {
        let batch = self.batches.touch_mut(id);
        let queues: Vec<_> = batch.queues.values().copied().collect();
        let in_flight = self.gates[batch.limits].limiter().in_flight();
        self.cancel_waiting(&queues, |call| !call.may_start(), &Error::stopped());
        if in_flight > 0 {
            self.effects.wakers.extend(
                self.workers
                    .wakers_where(|flight| flight.is_some_and(|f| f.batch == id)),
            );
        }
        self.dispatch();
    }

    fn retire_batch(&mut self, id: BatchId) {
        let batch = self.batches.batches.remove(id.0);
        self.gates.remove(batch.limits);
        self.gates.remove(batch.unread);
        self.batches.starved.remove(&id);
        self.effects.retired.push(batch.mailbox);
    }

    /// Tells each batch that has changed whether to read its source, and drops those that are over.
    pub(super) fn feed_batches(&mut self) {
        let client = self.gates[self.client].limiter();
        let (client_slots, client_has_slot) =
            (client.concurrency(), client.has_slot(Priority::Normal));
        while client_has_slot && let Some(id) = self.batches.starved.pop_first() {
            self.batches.touch_mut(id).starved = false;
        }
        while let Some(id) = self.batches.touched.pop() {
            let batch = &mut self.batches.batches[id.0];
            batch.touched = false;
            let gate = &self.gates[batch.limits];
            if batch.queues.is_empty() && batch.mailbox.is_abandoned() {
                self.retire_batch(id);
                continue;
            }
            let slots = gate.limiter().concurrency().min(client_slots);
            let standby = slots.min(MAX_STANDBY);
            let has_slot = gate.limiter().has_slot(Priority::Normal);
            let fits = batch.waiting < self.look_ahead.requests
                && batch.waiting_bytes < self.look_ahead.bytes;
            let hungry = batch.waiting == 0
                || (fits && (batch.waiting < standby || (has_slot && client_has_slot)));
            if has_slot && !client_has_slot && !std::mem::replace(&mut batch.starved, true) {
                self.batches.starved.insert(id);
            }
            if batch.mailbox.set_hungry(hungry) {
                self.effects.wakers.extend(batch.mailbox.consumer.take());
            }
        }
    }
}
