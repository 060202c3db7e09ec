//! The names by which the pool's parts refer to each other.

/// Names a host for as long as it has a socket or a waiter.
pub(super) type HostId = usize;

/// Names an HTTP/2 connection. Never used twice.
pub(super) type LinkId = u64;

/// Names an idle connection until it is removed.
pub(super) type Slot = u32;

/// A waiting request's place in line. Never used twice.
pub(super) type WaiterId = u64;
