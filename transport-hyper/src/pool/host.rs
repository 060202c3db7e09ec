//! The pool's account of one origin: its connections, who waits for one, and whether to open more.

use std::collections::{BTreeMap, VecDeque};
use std::task::Waker;

use super::ids::{LinkId, Slot, WaiterId};
use super::link::Link;

/// What the origin's newest connection turned out to speak.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Unknown,
    Http1,
    Http2 { streams: usize },
}

pub(super) struct Host {
    pub(super) secure: bool,
    pub(super) authority: String,
    pub(super) protocol: Protocol,
    /// How many streams the server takes on a connection before it sends GOAWAY.
    pub(super) quota: usize,
    /// Its sockets: in use, idle and being opened.
    pub(super) sockets: usize,
    pub(super) dials: usize,
    pub(super) last_dial_failed: bool,
    /// The slots of its idle HTTP/1 connections, oldest first.
    pub(super) idle: VecDeque<Slot>,
    pub(super) links: Vec<Link>,
    pub(super) waiters: BTreeMap<WaiterId, Waker>,
    /// Whether it is in the line for a socket.
    pub(super) in_line: bool,
}

impl Host {
    pub(super) fn new(secure: bool, authority: &str, protocol: Protocol) -> Self {
        Self {
            secure,
            authority: authority.into(),
            protocol,
            quota: usize::MAX,
            sockets: 0,
            dials: 0,
            last_dial_failed: false,
            idle: VecDeque::new(),
            links: Vec::new(),
            waiters: BTreeMap::new(),
            in_line: false,
        }
    }

    /// Whether more requests wait than the connections being opened can be expected to take.
    pub(super) fn wants_dial(&self) -> bool {
        if self.waiters.is_empty() {
            return false;
        }
        match self.protocol {
            // Taking turns to fail would be slow.
            _ if self.last_dial_failed && !self.has_usable_link() => true,
            Protocol::Http1 => true,
            // One connection finds out, at the cost to HTTP/1 of one handshake's wait.
            Protocol::Unknown => self.dials == 0 && !self.has_usable_link(),
            Protocol::Http2 { streams } => {
                let passengers = streams.min(self.quota) - 1;
                self.waiters.len() > self.dials * passengers
            }
        }
    }

    pub(super) fn start_dial(&mut self) {
        self.sockets += 1;
        self.dials += 1;
    }

    /// Whether those who wait have nothing to hope for but another request's dial.
    pub(super) fn waits_on_dials(&self) -> bool {
        self.protocol != Protocol::Http1 && !self.in_line && !self.has_usable_link()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sockets == 0 && self.waiters.is_empty() && !self.in_line
    }

    pub(super) fn position_of(&self, link: LinkId) -> Option<usize> {
        self.links.iter().position(|other| other.id == link)
    }

    fn has_usable_link(&self) -> bool {
        self.links.iter().any(Link::is_usable)
    }
}
