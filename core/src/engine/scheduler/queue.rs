//! Queues: the waiting requests that pass the same gates.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::ops::{Index, IndexMut};
use std::time::Instant;

use slab::Slab;

use super::ids::{BatchId, GateId, QueueId};
use super::peers::{HostGates, Peer};
use crate::engine::call::{Call, CallId};
use crate::values::{Bottleneck, Priority};

/// What the requests of one queue have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub(super) batch: BatchId,
    pub(super) host: GateId,
    pub(super) key: Option<GateId>,
    pub(super) priority: Priority,
}

/// The gates that a queue passes, narrowest first, so that it waits where it is in the fewest
/// others' way.
#[derive(Clone, Copy)]
pub(super) struct Path {
    gates: [GateId; 8],
    len: usize,
}

impl Path {
    /// `shared` are the gates of the batch's unread outcomes, the network, the batch and the client.
    pub(super) fn new(host: HostGates, key: Option<Peer>, shared: [GateId; 4]) -> Self {
        let [unread, network, batch, client] = shared;
        let (health, allowance) = (host.health, key.unwrap_or(host.peer).allowance);
        let limits = [
            key.map(|key| key.limits),
            Some(host.peer.limits),
            Some(batch),
        ];
        let mut gates = [
            unread, allowance, health, network, client, client, client, client,
        ];
        let own = gates[4..].iter_mut().zip(limits.into_iter().flatten());
        let len = 5 + own.map(|(place, gate)| *place = gate).count();
        Self { gates, len }
    }

    pub(super) fn allowance(&self) -> GateId {
        self.gates[1]
    }

    pub(super) fn health(&self) -> GateId {
        self.gates[2]
    }

    /// The host's limits.
    pub(super) fn host(&self) -> GateId {
        self.gates[self.len - 3]
    }

    pub(super) fn all(&self) -> &[GateId] {
        &self.gates[..self.len]
    }

    /// All but the client's.
    pub(super) fn own(&self) -> &[GateId] {
        &self.gates[..self.len - 1]
    }

    pub(super) fn limits(&self) -> &[GateId] {
        &self.gates[4..self.len]
    }
}

/// A queue's place in line. The least goes first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    priority: Reverse<Priority>,
    in_flight: u32,
    sequence: u64,
}

impl Rank {
    /// By age alone, which is how an ordered consumer needs them.
    pub(super) fn by_age(call: &Call) -> Self {
        Self {
            sequence: call.id.0,
            ..Self::default()
        }
    }
}

pub(super) struct Queue {
    pub(super) route: Route,
    pub(super) path: Path,
    /// Oldest first, so a call that comes back regains its place.
    pub(super) calls: VecDeque<Box<Call>>,
    /// The calls that are backing off, and until when.
    pub(super) resting: BTreeMap<CallId, (Box<Call>, Instant)>,
    pub(super) in_flight: u32,
    /// When it last went, or began to wait.
    pub(super) sequence: u64,
    /// Set exactly while `calls` is not empty.
    pub(super) parked: Option<(GateId, Rank)>,
    /// What it last had to wait for, since it last went.
    pub(super) held_by: Option<Bottleneck>,
}

impl Queue {
    pub(super) fn rank(&self) -> Rank {
        Rank {
            priority: Reverse(self.route.priority),
            in_flight: self.in_flight,
            sequence: self.sequence,
        }
    }

    /// Returns whether `call` is now first.
    pub(super) fn insert(&mut self, call: Box<Call>) -> bool {
        let at = match self.calls.back() {
            Some(last) if last.id > call.id => {
                self.calls.partition_point(|other| other.id < call.id)
            }
            _ => self.calls.len(),
        };
        self.calls.insert(at, call);
        at == 0
    }

    pub(super) fn position(&self, call: CallId) -> Option<usize> {
        self.calls.binary_search_by_key(&call, |call| call.id).ok()
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = &Call> {
        self.calls
            .iter()
            .chain(self.resting.values().map(|(call, _)| call))
            .map(|call| &**call)
    }

    pub(super) fn is_unused(&self) -> bool {
        self.in_flight == 0 && self.calls.is_empty() && self.resting.is_empty()
    }
}

#[derive(Default)]
pub(super) struct Queues(Slab<Queue>);

impl Queues {
    pub(super) fn add(&mut self, route: Route, path: Path) -> QueueId {
        QueueId(self.0.insert(Queue {
            route,
            path,
            calls: VecDeque::new(),
            resting: BTreeMap::new(),
            in_flight: 0,
            sequence: 0,
            parked: None,
            held_by: None,
        }) as u32)
    }

    pub(super) fn remove(&mut self, id: QueueId) -> Queue {
        self.0.remove(id.0 as usize)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (QueueId, &Queue)> {
        self.0.iter().map(|(id, queue)| (QueueId(id as u32), queue))
    }

    pub(super) fn ids(&self) -> Vec<QueueId> {
        self.iter().map(|(id, _)| id).collect()
    }
}

impl Index<QueueId> for Queues {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        &self.0[id.0 as usize]
    }
}

impl IndexMut<QueueId> for Queues {
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        &mut self.0[id.0 as usize]
    }
}
