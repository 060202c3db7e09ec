//! Which limit holds work back.

/// The four kinds of scope that a request counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// The client and all its clones.
    Client,
    /// One batch.
    Batch,
    /// One name and port.
    Host,
    /// The requests that share a key.
    Key,
}

/// What keeps a waiting request from being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Bottleneck {
    /// Every slot of a scope is taken.
    Concurrency(Level),
    /// A scope's rate of requests.
    Rate(Level),
    /// A scope's weighted rate.
    CostRate(Level),
    /// The caller has [paused](super::Limits::pause_until) a scope.
    Paused,
    /// The server pushed back or stated a quota, so it is held or paced.
    Pushback,
    /// The server or the network is down, and is being probed.
    HostDown,
    /// Too many outcomes wait to be read.
    Consumer,
}
