//! A batch whose failures are replaced by values.

use std::fmt;

use super::{Batch, Outcomes, in_input_order};
use crate::values::{Error, Outcome, Request};

type Fallback<'a, T> = Box<dyn FnMut(Request, Error) -> T + Send + 'a>;

/// A [`Batch`] whose modes yield a plain value for every request, failed or not.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// let texts = client
///     .batch(["https://example.com/", "not a URL"])
///     .parse(|reply| reply.text())
///     .fallback_with(|request, error| format!("{}: {}", request.url(), error.kind()));
/// assert_eq!(texts.all().await, ["hello", "not a URL: invalid_request"]);
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[must_use = "a batch does nothing until `all` or one of its streams is polled"]
pub struct FallbackBatch<'a, T> {
    batch: Batch<'a, T>,
    fallback: Fallback<'a, T>,
}

impl<'a, T: 'a> FallbackBatch<'a, T> {
    pub(super) fn new(batch: Batch<'a, T>, fallback: Fallback<'a, T>) -> Self {
        Self { batch, fallback }
    }

    /// Every value, in input order. Nothing else of an outcome is kept.
    pub async fn all(self) -> Vec<T> {
        in_input_order(self.batch.stream(), value_or(self.fallback)).await
    }

    /// The values, as they finish.
    pub fn stream(self) -> Outcomes<'a, T> {
        self.batch.stream().map_items(value_or(self.fallback))
    }

    /// The values, in input order.
    pub fn stream_ordered(self) -> Outcomes<'a, T> {
        self.batch
            .stream_ordered()
            .map_items(value_or(self.fallback))
    }
}

fn value_or<'a, T: 'a>(mut fallback: Fallback<'a, T>) -> impl FnMut(Outcome<T>) -> T + Send + 'a {
    move |outcome| {
        outcome
            .result
            .unwrap_or_else(|error| fallback(outcome.request, error))
    }
}

impl<T> fmt::Debug for FallbackBatch<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FallbackBatch").field(&self.batch).finish()
    }
}
