//! A `tracing` span for each attempt, with the names of OpenTelemetry's HTTP conventions.

use http::Method;
use tracing::field::Empty;

use crate::seams::Attempt;
use crate::values::{ErrorKind, Url, redact};

/// A caller's span, or an attempt's. With no subscriber it is empty, and allocates nothing.
pub(crate) struct Span(tracing::Span);

impl Span {
    pub(crate) fn none() -> Self {
        Self(tracing::Span::none())
    }

    pub(crate) fn current() -> Self {
        Self(tracing::Span::current())
    }

    /// Starts an attempt's span under this one. `resends` counts retries and redirects alike.
    pub(crate) fn attempt(&self, method: &Method, url: &Url, resends: u32) -> Self {
        let start = || {
            tracing::info_span!(
                target: "reqflow",
                parent: &self.0,
                "attempt",
                otel.name = method.as_str(),
                otel.kind = "client",
                otel.status_code = Empty,
                http.request.method = method.as_str(),
                http.request.resend_count = (resends > 0).then_some(i64::from(resends)),
                http.response.status_code = Empty,
                url.full = redact(url.as_str()),
                server.address = url.host().name.trim_matches(['[', ']']),
                server.port = i64::from(url.host().port),
                "error.type" = Empty,
            )
        };
        // The parent means nothing to any subscriber but its own, which a worker may not have.
        let under_parent = |(_, own): (&tracing::Id, &tracing::Dispatch)| {
            tracing::dispatcher::with_default(own, start)
        };
        Self(self.0.with_subscriber(under_parent).unwrap_or_else(start))
    }

    pub(crate) fn in_scope<T>(&self, work: impl FnOnce() -> T) -> T {
        self.0.in_scope(work)
    }

    /// Notes how the attempt ended.
    pub(crate) fn record(&self, attempt: &Attempt<'_>) {
        if self.0.is_disabled() {
            return;
        }
        let status = attempt.status.map(|status| i64::from(status.as_u16()));
        self.0.record("http.response.status_code", status);
        // A request that its caller gave up is no failure.
        if let Some(error) = attempt
            .error
            .filter(|error| error.kind() != ErrorKind::Cancelled)
        {
            let failing = attempt.status.filter(|status| status.as_u16() >= 400);
            let cause = failing
                .as_ref()
                .map_or(error.kind().as_str(), |status| status.as_str());
            self.0
                .record("error.type", cause)
                .record("otel.status_code", "ERROR");
        }
    }
}
