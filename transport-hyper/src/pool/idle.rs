//! The idle connections of all hosts, oldest first, and how many are worth their memory.

use std::time::{Duration, Instant};

use lru_slab::LruSlab;

use super::ids::{HostId, LinkId, Slot};
use crate::connection::Http1;

/// Servers and firewalls drop idle connections, the latter without a word.
const TIMEOUT: Duration = Duration::from_secs(30);

/// How many keep their buffers. Any more are shrunk, and cost a little time to use again.
const MAX_FULL_SIZE: usize = 256;

/// The most plain connections kept.
const MAX_WEIGHT: usize = 16_384;

/// How many plain connections an encrypted one counts for, since TLS cannot shrink.
const TLS_WEIGHT: usize = 8;

pub(super) struct Idle {
    pub(super) host: HostId,
    pub(super) secure: bool,
    pub(super) since: Instant,
    pub(super) connection: Kept,
}

pub(super) enum Kept {
    Http1(Box<Http1>),
    Http2(LinkId),
}

#[derive(Default)]
pub(super) struct IdleList {
    slots: LruSlab<Idle>,
    weight: usize,
    /// As many as have been in use at once are kept at full size, whatever the limits above.
    most_in_use: usize,
}

impl IdleList {
    pub(super) fn insert(&mut self, mut idle: Idle) -> Slot {
        if self.len() >= MAX_FULL_SIZE.max(self.most_in_use)
            && let Kept::Http1(connection) = &mut idle.connection
        {
            connection.shrink();
        }
        self.weight += idle.weight();
        self.slots.insert(idle)
    }

    pub(super) fn remove(&mut self, slot: Slot) -> Idle {
        let idle = self.slots.remove(slot);
        self.weight -= idle.weight();
        idle
    }

    pub(super) fn remove_oldest(&mut self) -> Option<Idle> {
        self.slots.lru().map(|slot| self.remove(slot))
    }

    pub(super) fn next_expiry(&self) -> Option<Instant> {
        Some(self.slots.peek(self.slots.lru()?).since + TIMEOUT)
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len() as usize
    }

    /// Notes how many `sockets` the pool has, these included.
    pub(super) fn note_sockets(&mut self, sockets: usize) {
        self.most_in_use = self.most_in_use.max(sockets - self.len());
    }

    pub(super) fn is_overfull(&self) -> bool {
        self.weight > MAX_WEIGHT && self.len() > self.most_in_use
    }
}

impl Idle {
    fn weight(&self) -> usize {
        if self.secure { TLS_WEIGHT } else { 1 }
    }
}
