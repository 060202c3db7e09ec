//! Reading a reply: may the request have run, should it go again, and what does it say of its server?

mod credentials;
mod dialects;
mod times;
mod words;

use std::time::Duration;

use http::HeaderMap;

pub(crate) use credentials::Credentials;
pub(crate) use dialects::{Quota, Statement};
pub(crate) use times::Reset;
pub(crate) use words::quote;

use crate::values::{ErrorKind, Response, Verdict};

/// What OpenAI's and Anthropic's error bodies say when waiting will not help.
const SPENT_QUOTA: [&str; 2] = ["insufficient_quota", "enforced_spend_limit_reached"];

/// The three answers, for one reply.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) may_have_run: bool,
    pub(crate) remedy: Remedy,
    pub(crate) sign: Sign,
    /// How long the server, or a classifier, asks to wait.
    pub(crate) wait: Option<Duration>,
}

/// Whether a request that failed should go again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// It was cancelled, or ruled final, so not even a caller's retry policy is asked.
    Stop,
    /// Only if a caller's own policy wants it.
    None,
    Retry,
    /// The server or a classifier vouches that a retry is safe.
    RetryAnyway,
    /// It was refused, so it goes again without using a retry.
    SlowDown,
    /// It was never delivered, so it goes again at once without using a retry.
    Resend,
    /// The client could not take the reply, for want of room or because it was not the range that
    /// was asked for. It goes again once there is room, and uses no retry.
    Refetch,
    /// A download was cut after it had got further, so it goes on at once with all its retries.
    Continue,
}

/// What an attempt says about its host, its key or the network.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sign {
    /// The server works, whatever it made of this request.
    Fine,
    /// "Not now."
    Refusing,
    /// A bare 503, which is how some servers refuse and others fail.
    Unavailable,
    /// A gateway could not reach the server behind it.
    Unreachable,
    /// The server failed, which one bad page is enough for.
    Broken,
    /// No reply came, for a reason that may pass.
    Silent,
    /// No reply came in time.
    TimedOut,
    /// The host's name does not resolve.
    NoSuchHost,
    /// The credentials were turned down, for this request at least.
    Denied,
    /// The quota is used up for good.
    Spent,
    /// The attempt ended for reasons of its own.
    Nothing,
}

impl Sign {
    /// The sign of an attempt that failed with no reply.
    pub(crate) fn without_reply(kind: ErrorKind, remedy: Remedy) -> Self {
        match (kind, remedy) {
            (ErrorKind::Timeout, Remedy::Retry) => Self::TimedOut,
            (_, Remedy::Retry) => Self::Silent,
            (ErrorKind::Dns, _) => Self::NoSuchHost,
            _ => Self::Nothing,
        }
    }

    pub(crate) fn is_silence(self) -> bool {
        matches!(self, Self::Silent | Self::TimedOut | Self::NoSuchHost)
    }

    pub(crate) fn is_denial(self) -> bool {
        matches!(self, Self::Denied | Self::Spent)
    }

    /// Whether a run of these would mean that the host is down.
    pub(crate) fn is_failure(self) -> bool {
        self.is_silence() || matches!(self, Self::Unavailable | Self::Unreachable | Self::Broken)
    }
}

impl Reading {
    /// Reads a reply that is no success, with or without its body. `sent` are the request's own
    /// headers, and `has_credentials` is asked only about a 401.
    pub(crate) fn of(
        reply: &Response,
        stated: &Statement,
        sent: &HeaderMap,
        has_credentials: impl FnOnce() -> bool,
    ) -> Self {
        let wait = times::retry_after(reply.headers());
        let is_spent = || {
            let body = String::from_utf8_lossy(reply.body());
            SPENT_QUOTA.iter().any(|code| body.contains(code))
        };
        let refusal = (false, Remedy::SlowDown, Sign::Refusing);
        let (may_have_run, remedy, sign) = match reply.status().as_u16() {
            429 if is_spent() => (false, Remedy::None, Sign::Spent),
            429 | 529 => refusal,
            503 | 403 if wait.is_some() => refusal,
            403 if stated.is_used_up() => refusal,
            503 => (true, Remedy::Retry, Sign::Unavailable),
            502 | 504 | 520..=524 => (true, Remedy::Retry, Sign::Unreachable),
            500 | 408 => (true, Remedy::Retry, Sign::Broken),
            402 => (false, Remedy::None, Sign::Denied),
            401 if has_credentials() => (false, Remedy::None, Sign::Denied),
            // The first request with that key is still being worked on.
            409 if sent.contains_key("idempotency-key") => (true, Remedy::Retry, Sign::Fine),
            // The transport has left that connection, so a new one may reach the right server.
            421 => (false, Remedy::Retry, Sign::Fine),
            409 | 424 | 499 => (true, Remedy::None, Sign::Fine),
            307 | 308 | 400..=499 => (false, Remedy::None, Sign::Fine),
            _ => (true, Remedy::None, Sign::Fine),
        };
        let advice = ["x-should-retry", "stripe-should-retry"]
            .into_iter()
            .find_map(|name| reply.headers().get(name)?.to_str().ok());
        let remedy = match advice {
            Some("false") => Remedy::Stop,
            Some("true") if remedy != Remedy::SlowDown => Remedy::RetryAnyway,
            _ => remedy,
        };
        Self {
            may_have_run,
            remedy,
            sign,
            wait,
        }
    }

    /// Takes a classifier's answers in place of those of the status.
    pub(crate) fn overruled(mut self, verdict: Verdict) -> Self {
        if let Verdict::RetryAfter(wait) | Verdict::PushbackFor(wait) = verdict {
            self.wait = Some(wait);
        }
        let ran = self.may_have_run;
        // A request that goes again for a reason of the caller's is no refusal.
        let own_sign = Some(self.sign).filter(|sign| sign.is_failure());
        (self.may_have_run, self.remedy, self.sign) = match verdict {
            Verdict::Accept | Verdict::Fail => (ran, Remedy::Stop, Sign::Fine),
            Verdict::Reject => (false, Remedy::Stop, Sign::Fine),
            Verdict::Retry | Verdict::RetryAfter(_) => {
                (ran, Remedy::RetryAnyway, own_sign.unwrap_or(Sign::Fine))
            }
            Verdict::Pushback | Verdict::PushbackFor(_) => {
                (false, Remedy::SlowDown, Sign::Refusing)
            }
            Verdict::Unavailable => (true, Remedy::Retry, Sign::Unreachable),
            Verdict::Deny => (false, Remedy::None, Sign::Spent),
        };
        self
    }
}
