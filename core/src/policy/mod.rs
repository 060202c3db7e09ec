//! The policies: plain state machines with no lock, no clock and no await. Time is an argument.

mod health;
mod hop;
mod limiter;
mod pacer;
mod retry;
mod retry_after;

use std::time::Instant;

pub(crate) use health::{Health, HealthRules, MISSES, Signal, Ticket};
pub(crate) use hop::{Hop, is_redirect, merge_headers};
pub(crate) use limiter::Limiter;
pub(crate) use retry::{Setbacks, is_pushback, is_transient};
pub(crate) use retry_after::retry_after;

use crate::values::{Bottleneck, Error};

/// Why a policy does not let a request through now.
#[derive(Debug)]
pub(crate) enum Obstacle {
    /// Something has to finish first.
    Busy(Bottleneck),
    /// It can go at this moment, unless something changes.
    Until(Instant, Bottleneck),
    /// It will not be let through, and fails with this error.
    Refusal(Error),
}
