//! A caller's ruling on a reply.

use std::sync::Arc;
use std::time::Duration;

use super::Response;

/// A classifier's ruling on a final reply, which overrules what its status would mean.
///
/// | verdict | may have run | the request | the server |
/// |---|---|---|---|
/// | `Accept` | yes | succeeds | is fine |
/// | `Fail` | as its status | fails | is fine |
/// | `Reject` | no | fails | is fine |
/// | `Retry`, `RetryAfter` | as its status | goes again, even a POST | is failing, if its status says so |
/// | `Unavailable` | yes | goes again if idempotent | is failing |
/// | `Pushback`, `PushbackFor` | no | goes again, using no retry | is refusing |
/// | `Deny` | no | is [postponed](super::Error::is_postponed) | has denied these credentials |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// A success.
    Accept,
    /// A failure, and not worth a retry.
    Fail,
    /// Like `Fail`, and the server did not act, as with 400.
    Reject,
    /// Worth a retry, and safe to repeat even if the request is not idempotent.
    Retry,
    /// Like `Retry`, after at least this long. Only this request waits.
    RetryAfter(Duration),
    /// The server is failing, as with 502.
    Unavailable,
    /// The server refused without acting, as with 429: slow down and send it again.
    Pushback,
    /// Like `Pushback`, and the request's key or host gets nothing for this long.
    PushbackFor(Duration),
    /// The credentials or their quota are no good any more, so waiting will not help.
    Deny,
}

pub(crate) type Classifier = Arc<dyn Fn(&Response) -> Option<Verdict> + Send + Sync>;
