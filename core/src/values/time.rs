//! Arithmetic on time that cannot overflow.

use std::time::{Duration, Instant};

/// Longer than any run, and short enough for every platform's `Instant`.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 86_400);

/// `start + wait`, for a wait that a caller or a server chose.
pub(crate) fn later(start: Instant, wait: Duration) -> Instant {
    start + wait.min(FOREVER)
}
