//! The options that split a job between machines, as they were typed.

use clap::Args;
use reqflow::job::{Shard, ShardBy};

use super::values::one_of;

#[derive(Args, Clone)]
pub(crate) struct FleetOptions {
    /// Do part I of N (I from 0), at this part's share of the rates
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// What decides a row's shard
    #[arg(long, value_name = "WHAT", default_value = "host")]
    #[arg(value_parser = one_of([("host", ShardBy::Host), ("row", ShardBy::Row)]))]
    pub shard_by: ShardBy,
}
