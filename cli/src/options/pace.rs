//! The options that limit how fast requests go, as they were typed.

use std::num::NonZero;

use clap::Args;
use reqflow::Rate;

use super::values::{self, NamedLimit, PerHost};

#[derive(Args, Clone)]
pub(crate) struct PaceOptions {
    /// Requests in flight at once [default: 256]
    #[arg(short, long, value_name = "N", value_parser = values::count)]
    pub concurrency: Option<NonZero<usize>>,
    /// Requests in flight to one host, or `auto` to follow its latency, up to -c [default: 16; -c or a rate lifts it for a single host]
    #[arg(long, value_name = "N|auto")]
    pub per_host: Option<PerHost>,
    /// Requests overall, as in 5/s or 600/m
    #[arg(long, value_name = "RATE")]
    pub rate: Vec<Rate>,
    /// Requests to each host
    #[arg(long, value_name = "RATE")]
    pub host_rate: Vec<Rate>,
    /// Let a rate save up this many requests while idle
    #[arg(long, value_name = "N", value_parser = values::count)]
    pub burst: Option<NonZero<usize>>,
    /// What a request takes from --cost-rate, as in {{tokens}}
    #[arg(long, value_name = "TEMPLATE")]
    pub cost: Option<String>,
    /// Cost overall, as in 90000/m
    #[arg(long, value_name = "RATE")]
    pub cost_rate: Vec<Rate>,
    /// The key that a request counts against, as in {{account}}
    #[arg(long, value_name = "TEMPLATE")]
    pub limit_key: Option<String>,
    /// Limit one host or key: NAME=8 in flight, or NAME=5/s
    #[arg(long, value_name = "NAME=LIMIT")]
    pub limit: Vec<NamedLimit>,
    /// Send the rows in random order
    #[arg(long)]
    pub shuffle: bool,
}
