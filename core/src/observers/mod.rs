//! The observers that come with the client.

mod log;
mod stats;
mod trace;

pub use log::{RequestLog, RequestLogBuilder};
pub use stats::{Latency, Stats};

pub(crate) use stats::Counters;
pub(crate) use trace::Tracer;
