//! Counts and timings of everything that a client has done.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;

#[cfg(feature = "latency")]
use super::Latency;
use super::hosts::{HostStats, Hosts};
use crate::seams::{Attempt, Observer};
use crate::values::{Bottleneck, ErrorKind, Outcome};

/// What a client has done so far, and what it is waiting for.
///
/// It is [`Serialize`](serde::Serialize), with its times in milliseconds.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// let mock = Mock::new().on("https://", [Reply::status(500), Reply::ok("at last")]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// client.send("https://example.com/").await?;
///
/// let stats = client.stats();
/// assert_eq!((stats.succeeded, stats.attempts, stats.retries), (1, 2, 1));
/// assert_eq!(stats.hosts["example.com:443"].failed, 1);
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Requests that ended in success, before any parser saw them.
    pub succeeded: u64,
    /// Requests that ended in an error.
    pub failed: u64,
    /// The failed requests, by kind of error.
    pub errors: BTreeMap<ErrorKind, u64>,
    /// Attempts that have ended, counting each hop of a redirect.
    pub attempts: u64,
    /// Tries after the first, of the requests that have ended.
    pub retries: u64,
    /// Attempts that were pushed back.
    pub throttled: u64,
    /// The attempts that got a reply, by status.
    pub statuses: BTreeMap<StatusCode, u64>,
    /// Bytes of request bodies.
    pub bytes_sent: u64,
    /// Bytes of reply bodies, after decompression.
    pub bytes_received: u64,
    /// How long opening a connection took.
    #[cfg(feature = "latency")]
    pub connect_time: Latency,
    /// How long a whole reply took, without the time to connect.
    #[cfg(feature = "latency")]
    pub reply_time: Latency,
    /// By `name:port`, at least the 500 hosts that were used last, and at most 1,000. One that was
    /// forgotten starts again from zero.
    pub hosts: BTreeMap<String, HostStats>,
    /// Attempts in flight now.
    pub in_flight: usize,
    /// Requests that are queued or backing off now.
    pub waiting: usize,
    /// What holds the waiting requests back now.
    pub bottleneck: Option<Bottleneck>,
    /// For how long each limit was the one that the next request waited on.
    pub held_back: BTreeMap<Bottleneck, Duration>,
}

impl Stats {
    /// The share of attempts that were pushed back, from 0 to 1.
    pub fn throttled_share(&self) -> f64 {
        self.throttled as f64 / self.attempts.max(1) as f64
    }

    /// The limit that held the work back for longest, so the one to lift first.
    pub fn main_bottleneck(&self) -> Option<Bottleneck> {
        self.held_back
            .iter()
            .max_by_key(|&(_, time)| time)
            .map(|(&bottleneck, _)| bottleneck)
    }
}

/// Keeps the part of [`Stats`] that can be observed. The scheduler knows the rest.
#[derive(Default)]
pub(crate) struct Counters(Mutex<(Stats, Hosts)>);

impl Counters {
    pub(crate) fn snapshot(&self) -> Stats {
        let (stats, hosts) = &*self.0.lock();
        Stats {
            hosts: hosts.snapshot(),
            ..stats.clone()
        }
    }
}

impl Observer for Counters {
    fn attempt(&self, attempt: &Attempt<'_>) {
        let (stats, hosts) = &mut *self.0.lock();
        hosts.count(attempt);
        stats.attempts += 1;
        stats.throttled += u64::from(
            attempt
                .error
                .is_some_and(|e| e.kind() == ErrorKind::Throttled),
        );
        stats.bytes_sent += attempt.bytes_sent;
        stats.bytes_received += attempt.bytes_received;
        #[cfg(feature = "latency")]
        if let Some(connect) = attempt.connect {
            stats.connect_time.record(connect);
        }
        if let Some(status) = attempt.status {
            *stats.statuses.entry(status).or_default() += 1;
            #[cfg(feature = "latency")]
            stats.reply_time.record(
                attempt
                    .duration
                    .saturating_sub(attempt.connect.unwrap_or_default()),
            );
        }
    }

    fn outcome(&self, outcome: &Outcome) {
        let (stats, _) = &mut *self.0.lock();
        stats.retries += u64::from(outcome.attempts.saturating_sub(1));
        match &outcome.result {
            Ok(_) => stats.succeeded += 1,
            Err(error) => {
                stats.failed += 1;
                *stats.errors.entry(error.kind()).or_default() += 1;
            }
        }
    }
}
