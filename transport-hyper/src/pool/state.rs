//! Who gets which connection. No lock, clock or await: time is an argument.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use hashbrown::HashMap;
use slab::Slab;

use super::host::{Host, Protocol};
use super::idle::{Idle, IdleList, Kept};
use super::ids::{HostId, LinkId, Slot, WaiterId};
use super::link::{Ending, Link};
use crate::connection::{Capacity, Http1, Http2};
use crate::origin::Address;

/// What a request is given. A reused connection comes with the time it fell idle.
pub(super) enum Grant {
    Http1(Box<Http1>, Instant),
    Stream(LinkId, Arc<Http2>, Option<Instant>),
    Dial,
    /// The dial that it was waiting on ran out of time.
    TimedOut,
}

/// How a dial ended without a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Miss {
    Abandoned,
    Failed,
    TimedOut,
}

/// Work that must wait until the pool is unlocked.
pub(super) enum Chore {
    Close(Box<dyn Send>),
    Wake(Waker),
    StartExpiry,
}

#[derive(Default)]
pub(super) struct State {
    max_sockets: usize,
    http1_only: bool,
    sockets: usize,
    hosts: Slab<Host>,
    /// Hosts by authority, for http and for https.
    names: [HashMap<String, HostId>; 2],
    idle: IdleList,
    /// The hosts that want a socket. They take turns.
    line: VecDeque<HostId>,
    /// What waiters have been given, and have not yet come for.
    granted: HashMap<WaiterId, Grant>,
    last_id: u64,
    expiring: bool,
    closed: bool,
    pub(super) chores: Vec<Chore>,
}

impl State {
    pub(super) fn new(max_sockets: usize, http1_only: bool) -> Self {
        Self {
            max_sockets,
            http1_only,
            ..Self::default()
        }
    }

    /// Gives a request an open connection, or else a place in line.
    pub(super) fn request(&mut self, address: Address<'_>) -> (HostId, Result<Grant, WaiterId>) {
        let id = self.host_id(address);
        let grant = self.reuse(id).ok_or_else(|| {
            let waiter_id = self.next_id();
            self.hosts[id]
                .waiters
                .insert(waiter_id, Waker::noop().clone());
            self.settle(id);
            waiter_id
        });
        (id, grant)
    }

    /// Takes what a waiter was given. If that is nothing yet, `waker` hears when it is.
    pub(super) fn collect(
        &mut self,
        id: HostId,
        waiter_id: WaiterId,
        waker: &Waker,
    ) -> Option<Grant> {
        self.granted.remove(&waiter_id).or_else(|| {
            self.hosts[id].waiters.insert(waiter_id, waker.clone());
            None
        })
    }

    /// Takes a waiter out of line. What it had been given is the caller's to return.
    pub(super) fn leave(&mut self, id: HostId, waiter_id: WaiterId) -> Option<Grant> {
        self.granted.remove(&waiter_id).or_else(|| {
            self.hosts[id].waiters.remove(&waiter_id);
            self.settle(id);
            None
        })
    }

    pub(super) fn opened_http1(&mut self, id: HostId) {
        self.end_dial(id, false).protocol = Protocol::Http1;
        self.settle(id);
    }

    /// Adds a connection, and gives its first stream to the caller.
    pub(super) fn opened_http2(&mut self, id: HostId, connection: Arc<Http2>) -> LinkId {
        let link = self.next_id();
        let host = self.end_dial(id, false);
        let streams = match host.protocol {
            Protocol::Http2 { streams } => streams,
            // The others wait until the server has stated its limit.
            Protocol::Http1 | Protocol::Unknown => {
                host.protocol = Protocol::Unknown;
                1
            }
        };
        host.links.push(Link::new(link, connection, streams));
        self.settle(id);
        link
    }

    pub(super) fn missed(&mut self, id: HostId, miss: Miss) {
        let host = self.end_dial(id, miss == Miss::Failed);
        if miss == Miss::TimedOut && host.dials == 0 && host.waits_on_dials() {
            while !self.hosts[id].waiters.is_empty() {
                self.grant(id, Grant::TimedOut);
            }
        }
        self.closed_socket(id);
    }

    pub(super) fn put_back(&mut self, id: HostId, connection: Box<Http1>, now: Instant) {
        if self.must_yield(id) {
            self.chores.push(Chore::Close(connection));
            return self.closed_socket(id);
        }
        let slot = self.park(id, Kept::Http1(connection), now);
        self.hosts[id].idle.push_back(slot);
        self.settle(id);
    }

    pub(super) fn closed_socket(&mut self, id: HostId) {
        self.hosts[id].sockets -= 1;
        self.sockets -= 1;
        self.settle(id);
    }

    pub(super) fn end_stream(
        &mut self,
        (id, link): (HostId, LinkId),
        ending: Ending,
        now: impl FnOnce() -> Instant,
    ) {
        let must_yield = self.must_yield(id);
        let host = &mut self.hosts[id];
        let at = host.position_of(link).expect("a link outlives its streams");
        host.links[at].end_stream(ending, &mut host.quota);
        if must_yield {
            host.links[at].retire();
        }
        if host.links[at].is_idle() && host.links[at].is_usable() {
            let slot = self.park(id, Kept::Http2(link), now());
            self.hosts[id].links[at].idle_slot = Some(slot);
        }
        self.review_link(id, at);
    }

    pub(super) fn report(&mut self, (id, link): (HostId, LinkId), capacity: Capacity) {
        let Some(at) = self.hosts.get(id).and_then(|host| host.position_of(link)) else {
            return;
        };
        let host = &mut self.hosts[id];
        match capacity {
            Capacity::Streams(streams) => {
                host.protocol = Protocol::Http2 { streams };
                host.links[at].heard(streams);
            }
            Capacity::NoMore => host.links[at].retire(),
        }
        self.review_link(id, at);
    }

    pub(super) fn in_use(&self) -> usize {
        self.sockets - self.idle.len()
    }

    pub(super) fn load(&self) -> usize {
        let of = |host: &Host| {
            let streams: usize = host.links.iter().map(Link::active).sum();
            streams + host.dials + host.waiters.len()
        };
        self.hosts.iter().map(|(_, host)| of(host)).sum()
    }

    /// Takes a socket that belongs to no host, unless that would jump the line.
    pub(super) fn take_extra_socket(&mut self) -> bool {
        self.line.is_empty() && self.take_socket()
    }

    pub(super) fn return_extra_socket(&mut self) {
        self.sockets -= 1;
        self.serve_line();
    }

    /// Closes the connections that have been idle too long, and says when the next one will be.
    pub(super) fn expire(&mut self, now: Instant) -> Option<Instant> {
        while let Some(expiry) = self.idle.next_expiry() {
            if expiry > now {
                return Some(expiry);
            }
            self.evict();
        }
        self.expiring = false;
        None
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
        self.close_idle();
    }

    /// Closes every idle connection, and says whether there were any.
    pub(super) fn close_idle(&mut self) -> bool {
        let any = self.idle.len() > 0;
        while self.evict() {}
        any
    }

    fn host_id(&mut self, Address { secure, authority }: Address<'_>) -> HostId {
        let names = &mut self.names[usize::from(secure)];
        *names.entry_ref(authority).or_insert_with(|| {
            let protocol = if secure && !self.http1_only {
                Protocol::Unknown
            } else {
                Protocol::Http1
            };
            self.hosts.insert(Host::new(secure, authority, protocol))
        })
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn end_dial(&mut self, id: HostId, failed: bool) -> &mut Host {
        let host = &mut self.hosts[id];
        host.dials -= 1;
        host.last_dial_failed = failed;
        host
    }

    fn take_idle(&mut self, id: HostId) -> Option<(Box<Http1>, Instant)> {
        let idle = self.idle.remove(self.hosts[id].idle.pop_back()?);
        let Kept::Http1(connection) = idle.connection else {
            unreachable!("a host's idle slots hold HTTP/1 connections");
        };
        Some((connection, idle.since))
    }

    /// Prefers the newest idle connection and the oldest link, so that any surplus expires.
    fn reuse(&mut self, id: HostId) -> Option<Grant> {
        if let Some((connection, since)) = self.take_idle(id) {
            return Some(Grant::Http1(connection, since));
        }
        let host = &mut self.hosts[id];
        let quota = host.quota;
        let link = host.links.iter_mut().find(|link| link.has_room(quota))?;
        if link.calls_for_successor(quota) && self.sockets < self.max_sockets {
            self.sockets += 1;
            host.start_dial();
            return Some(Grant::Dial);
        }
        link.start_stream(quota);
        let since = link.idle_slot.take().map(|at| self.idle.remove(at).since);
        Some(Grant::Stream(link.id, link.connection.clone(), since))
    }

    /// Serves whoever can be served after a change to a host.
    fn settle(&mut self, id: HostId) {
        while !self.hosts[id].waiters.is_empty()
            && let Some(grant) = self.reuse(id)
        {
            self.grant(id, grant);
        }
        let host = &mut self.hosts[id];
        if !host.in_line && host.wants_dial() {
            host.in_line = true;
            self.line.push_back(id);
        }
        self.forget_if_empty(id);
        self.serve_line();
        while self.idle.is_overfull() {
            self.evict();
        }
    }

    fn serve_line(&mut self) {
        while let Some(&id) = self.line.front() {
            if !self.hosts[id].wants_dial() {
                self.line.pop_front();
                self.hosts[id].in_line = false;
                self.forget_if_empty(id);
            } else if self.take_socket() {
                self.line.rotate_left(1);
                self.hosts[id].start_dial();
                self.grant(id, Grant::Dial);
            } else {
                break;
            }
        }
    }

    /// Gives `grant` to the host's longest waiter, which must exist.
    fn grant(&mut self, id: HostId, grant: Grant) {
        let (waiter_id, waker) = self.hosts[id].waiters.pop_first().expect("someone waits");
        self.granted.insert(waiter_id, grant);
        self.chores.push(Chore::Wake(waker));
    }

    fn take_socket(&mut self) -> bool {
        let free = self.sockets < self.max_sockets || self.evict();
        self.sockets += usize::from(free);
        self.idle.note_sockets(self.sockets);
        free
    }

    /// Whether a host should give up a connection that it could use again.
    ///
    /// Reconnecting is dear, so it does only for a host that has no socket, or far fewer.
    fn must_yield(&mut self, id: HostId) -> bool {
        let Some(&next) = self.line.front() else {
            return self.closed;
        };
        let theirs = self.hosts[next].sockets;
        let owed = theirs == 0 || theirs + 1 < self.hosts[id].sockets;
        if !owed {
            self.line.rotate_left(1);
        }
        owed
    }

    fn park(&mut self, host: HostId, connection: Kept, since: Instant) -> Slot {
        if !std::mem::replace(&mut self.expiring, true) {
            self.chores.push(Chore::StartExpiry);
        }
        self.idle.insert(Idle {
            host,
            secure: self.hosts[host].secure,
            since,
            connection,
        })
    }

    /// Closes the connection that has been idle longest, if there is one.
    fn evict(&mut self) -> bool {
        let Some(idle) = self.idle.remove_oldest() else {
            return false;
        };
        let host = &mut self.hosts[idle.host];
        self.chores.push(Chore::Close(match idle.connection {
            Kept::Http1(connection) => {
                host.idle.pop_front();
                connection
            }
            Kept::Http2(link) => {
                let at = host.position_of(link).expect("an idle link is listed");
                Box::new(host.links.remove(at))
            }
        }));
        host.sockets -= 1;
        self.sockets -= 1;
        self.forget_if_empty(idle.host);
        true
    }

    /// Closes a link that has changed, if it is of no more use.
    fn review_link(&mut self, id: HostId, at: usize) {
        let links = &mut self.hosts[id].links;
        if links[at].is_usable() || !links[at].is_idle() {
            return self.settle(id);
        }
        let link = links.remove(at);
        if let Some(slot) = link.idle_slot {
            self.idle.remove(slot);
        }
        self.chores.push(Chore::Close(Box::new(link)));
        self.closed_socket(id);
    }

    fn forget_if_empty(&mut self, id: HostId) {
        if self.hosts[id].is_empty() {
            let host = self.hosts.remove(id);
            self.names[usize::from(host.secure)].remove(&host.authority);
        }
    }
}
