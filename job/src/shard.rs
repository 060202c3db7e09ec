//! Splitting one job between machines.
//!
//! Which shard a row belongs to must never change: another machine, or a later release resuming
//! the job, would send it again.

use std::fmt;
use std::str::FromStr;

use reqflow_core::{Host, Rate};
use xxhash_rust::xxh3::xxh3_64;

/// One part of a job, written `I/N` with `I` from 0.
///
/// ```
/// use reqflow_core::Rate;
/// use reqflow_job::Shard;
///
/// let shard: Shard = "0/4".parse()?;
/// assert_eq!(shard.divide(Rate::per_minute(600)), Rate::per_minute(150));
/// # Ok::<(), &str>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

/// What decides a row's shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ShardBy {
    /// Its host's name and port, so that each host hears from one shard.
    #[default]
    Host,
    /// Its line number, or its id if rows have those.
    Row,
}

impl Default for Shard {
    fn default() -> Self {
        Self::WHOLE
    }
}

impl Shard {
    /// The only part of a job that is not split.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// How many parts there are.
    pub fn count(self) -> u64 {
        self.count.into()
    }

    pub(crate) fn has_line(self, line: u32) -> bool {
        (line - 1) % self.count == self.index
    }

    pub(crate) fn has_id(self, id: &[u8]) -> bool {
        xxh3_64(id) % self.count() == u64::from(self.index)
    }

    pub(crate) fn has_host(self, host: Host<'_>) -> bool {
        self == Self::WHOLE || self.has_id(host.to_string().as_bytes())
    }

    /// This shard's part of `total`. The parts add up to it.
    pub fn share(self, total: u64) -> u64 {
        total / self.count() + u64::from(u64::from(self.index) < total % self.count())
    }

    /// This shard's part of `rate`. A quota too small to go round is stretched over time instead.
    pub fn divide(self, rate: Rate) -> Rate {
        if rate.quota() >= self.count() {
            Rate::new(self.share(rate.quota()), rate.period())
        } else {
            Rate::new(
                1,
                rate.period()
                    .mul_f64(self.count as f64 / rate.quota() as f64),
            )
        }
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |(index, count): (&str, &str)| {
            let (index, count) = (index.trim().parse().ok()?, count.trim().parse().ok()?);
            (index < count).then_some(Self { index, count })
        };
        let shard = text.split_once('/').and_then(read);
        shard.ok_or("write I/N with I from 0, so four shards are 0/4 to 3/4")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
