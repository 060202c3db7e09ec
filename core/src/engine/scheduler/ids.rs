//! The names by which the scheduler's parts refer to each other. Each is a place in a slab.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct GateId(pub(super) u32);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueueId(pub(super) u32);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::engine) struct BatchId(pub(super) usize);

impl BatchId {
    /// Requests that are sent on their own share one batch without limits.
    pub(in crate::engine) const SINGLES: Self = Self(0);
}
