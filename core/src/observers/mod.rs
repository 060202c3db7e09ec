//! The observers that come with the client.

mod stats;
mod trace;

pub use stats::{Latency, Stats};

pub(crate) use stats::Counters;
pub(crate) use trace::Tracer;
