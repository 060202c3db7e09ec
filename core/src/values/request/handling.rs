//! Setting how a request is scheduled and retried, and how its reply is read.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::{Destination, Priority, Request};
use crate::values::{Response, Retry, Sink, Verdict};

/// How it is scheduled, retried and read.
impl Request {
    /// Limits each attempt, from admission to the last byte. For an [upload](Self::upload) or a
    /// streamed reply, it limits the longest silence.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|details| details.timeout = Some(timeout))
    }

    /// Limits everything, waits and retries included, from when the client takes the request.
    pub fn deadline(self, within: Duration) -> Self {
        self.with(|details| details.deadline = Some(within))
    }

    /// Waits this long, holding no slot, before the first attempt.
    pub fn delay(self, wait: Duration) -> Self {
        self.with(|details| details.delay = Some(wait))
    }

    /// Counts the request against [`Scope::key`](crate::Scope::key) too. Refusals, stated quotas
    /// and denials then hold back that key instead of the host.
    pub fn key(self, key: impl Into<Arc<str>>) -> Self {
        self.with(|details| details.key = Some(key.into()))
    }

    /// What each attempt takes from [weighted](crate::Rate::weighted) rates. The default is 1.
    pub fn cost(self, cost: u32) -> Self {
        self.with(|details| details.cost = Some(cost))
    }

    /// Reads the true cost from a reply. It replaces the estimate that [`cost`](Self::cost) gave,
    /// at once, in weighted rates and in the token quotas that the server states.
    ///
    /// ```
    /// # use reqflow_core::testing::*;
    /// # let sim = Sim::new();
    /// use reqflow_core::{Limits, Rate, Request};
    ///
    /// # let mock = Mock::new().on("https://", [Reply::ok(r#"{"usage":{"total_tokens":40}}"#)]);
    /// # let builder = sim.builder(&mock);
    /// # sim.run(async {
    /// let client = builder.limits(Limits::new().rate(Rate::per_minute(5000).weighted())).build()?;
    /// let call = Request::post("https://llm.example/chat").cost(4096).cost_from(|reply| {
    ///     let body: serde_json::Value = reply.json().ok()?;
    ///     body.pointer("/usage/total_tokens")?.as_u64()?.try_into().ok()
    /// });
    ///
    /// // The first has used only 40 tokens, so the second need not wait for the next minute.
    /// client.batch([&call; 2]).try_all().await?;
    /// assert!(sim.elapsed().as_secs() < 2);
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// # }).unwrap();
    /// ```
    pub fn cost_from(
        self,
        read: impl Fn(&Response) -> Option<u32> + Send + Sync + 'static,
    ) -> Self {
        self.with(|details| details.true_cost = Some(Arc::new(read)))
    }

    /// Sets its place among the waiting requests.
    pub fn priority(self, priority: Priority) -> Self {
        self.with(|details| details.priority = priority)
    }

    /// Says whether running twice is harmless, overruling the method and `Idempotency-Key`.
    pub fn idempotent(self, idempotent: bool) -> Self {
        self.with(|details| details.idempotent = Some(idempotent))
    }

    /// Replaces the client's retry policy.
    pub fn retry(self, retry: Retry) -> Self {
        self.with(|details| details.retry = Some(retry))
    }

    /// Replaces the client's limit on redirects. With 0, a 3xx is a final reply.
    pub fn max_redirects(self, redirects: u32) -> Self {
        self.with(|details| details.max_redirects = Some(redirects))
    }

    /// Whether a compressed body is decompressed, as it is by default. If not, the server may still
    /// compress it, and it comes as it was sent, with its `Content-Encoding`.
    pub fn decompress(self, decompress: bool) -> Self {
        self.with(|details| details.stays_encoded = !decompress)
    }

    /// Rules on the final reply. `None` leaves it to the client's classifier, then the status.
    pub fn classify(
        self,
        classifier: impl Fn(&Response) -> Option<Verdict> + Send + Sync + 'static,
    ) -> Self {
        self.with(|details| details.classifier = Some(Arc::new(classifier)))
    }

    /// Keeps only the status and headers. A large body is not downloaded.
    pub fn discard_body(mut self) -> Self {
        self.0.destination = Destination::Nowhere;
        self
    }

    /// Like [`discard_body`](Self::discard_body), but the headers are dropped too, once redirects,
    /// `Retry-After` and the classifiers have had them. It is the cheapest way to check a URL.
    pub fn status_only(mut self) -> Self {
        self.0.destination = Destination::StatusOnly;
        self
    }

    /// Streams the body to `sink` instead of memory, if the reply [carries one](Self::sinks). Any
    /// other reply leaves the sink alone, even if a classifier accepts it.
    pub fn sink(mut self, sink: impl Sink) -> Self {
        self.0.destination = Destination::Sink(Arc::new(sink));
        self
    }

    /// Labels the request in logs and traces.
    pub fn tag(self, tag: impl Into<Arc<str>>) -> Self {
        self.with(|details| details.tag = Some(tag.into()))
    }

    /// Attaches a value of the caller's own, which comes back with the outcome. A request holds
    /// one value of each type.
    pub fn data(mut self, data: impl Any + Send + Sync) -> Self {
        self.0.data.insert(data);
        self
    }
}
