//! Reading `Retry-After`.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, header};

/// The wait that a reply asks for, unless it is missing, negative, past or nonsense.
///
/// A date is measured from the reply's own `Date` if it has one, since the two clocks may differ.
pub(crate) fn retry_after(headers: &HeaderMap, wall_clock: SystemTime) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let asked = text(header::RETRY_AFTER)?;
    if asked
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        return Some(Duration::try_from_secs_f64(asked.parse().ok()?).unwrap_or(Duration::MAX));
    }
    let sent = text(header::DATE).and_then(|date| httpdate::parse_http_date(date).ok());
    httpdate::parse_http_date(asked)
        .ok()?
        .duration_since(sent.unwrap_or(wall_clock))
        .ok()
}
