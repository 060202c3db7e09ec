//! Splitting one job between machines.
//!
//! Which shard a row belongs to must never change: another machine, or a later release resuming
//! the job, would send it again.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use reqflow::{Host, Rate};
use xxhash_rust::xxh3::xxh3_64;

/// One part of a job, written `I/N` with `I` from 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shard {
    index: u32,
    count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum ShardBy {
    Host,
    Row,
}

impl Shard {
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };

    pub(crate) fn count(self) -> u64 {
        self.count.into()
    }

    pub(crate) fn has_line(self, line: u32) -> bool {
        (line - 1) % self.count == self.index
    }

    pub(crate) fn has_host(self, host: Host<'_>) -> bool {
        self == Self::WHOLE
            || xxh3_64(host.to_string().as_bytes()) % self.count() == u64::from(self.index)
    }

    /// This shard's part of `total`. The parts add up to it.
    pub(crate) fn share(self, total: u64) -> u64 {
        total / self.count() + u64::from(u64::from(self.index) < total % self.count())
    }

    /// This shard's part of `rate`. A quota too small to go round is stretched over time instead.
    pub(crate) fn divide(self, rate: Rate) -> Rate {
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
