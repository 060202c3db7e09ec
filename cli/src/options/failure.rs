//! The options for retries, timeouts and what counts as a failure, as they were typed.

use std::time::Duration;

use clap::Args;
use reqflow::job::parse::{self, timeout};

use super::values::Statuses;

#[derive(Args, Clone)]
pub(crate) struct FailureOptions {
    /// The statuses that count as success, as in 200-299,404 [default: 200-299]
    #[arg(long, value_name = "CODES")]
    pub accept: Option<Statuses>,
    /// Retries after a transient failure
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub retries: u32,
    /// Retry these statuses too, even for a POST
    #[arg(long, value_name = "CODES")]
    pub retry_on: Option<Statuses>,
    /// Treat these statuses like 429: slow down and send again
    #[arg(long, value_name = "CODES")]
    pub pushback_on: Option<Statuses>,
    /// The time for one attempt [default: 60s; 10m if it is not idempotent]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    pub timeout: Option<Duration>,
    /// The time to open a connection [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    pub connect_timeout: Option<Duration>,
    /// How long to wait for a host that pushes back or is down [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    pub patience: Option<Duration>,
    /// Keep sending to a host that has stopped answering
    #[arg(long)]
    pub no_breaker: bool,
    /// Sending a request twice is harmless, whatever its method
    #[arg(long, overrides_with = "no_idempotent")]
    pub idempotent: bool,
    /// Never send a request twice, even a GET
    #[arg(long)]
    pub no_idempotent: bool,
    /// Start nothing new after the first failure
    #[arg(long)]
    pub fail_fast: bool,
    /// The body of failed records
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    pub fallback: Option<String>,
}
