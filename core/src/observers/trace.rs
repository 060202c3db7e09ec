//! A `tracing` event for each attempt.

use crate::seams::{Attempt, Observer};
use crate::values::redact;

/// Emits an event at level `DEBUG`, with target `reqflow`, for each attempt.
pub(crate) struct Tracer;

impl Observer for Tracer {
    fn attempt(&self, attempt: &Attempt<'_>) {
        tracing::debug!(
            target: "reqflow",
            tag = attempt.request.tag_str(),
            method = attempt.method.as_str(),
            url = redact(attempt.url),
            attempt = attempt.number,
            status = attempt.status.map(|status| status.as_u16()),
            error = attempt.error.map(|error| error.kind().as_str()),
            ms = attempt.duration.as_secs_f64() * 1e3,
            bytes = attempt.bytes_received,
            "attempt ended",
        );
    }
}
