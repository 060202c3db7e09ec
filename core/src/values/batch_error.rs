//! The failure that stopped a batch.

use std::error::Error as StdError;
use std::fmt;

use super::{Error, Outcome, Request, Response, redact};

/// The failure that stopped `try_all`, with everything else that the batch had taken on.
#[non_exhaustive]
pub struct BatchError<T = Response> {
    /// The failed request's position in the input.
    pub index: usize,
    /// The request that failed first.
    pub request: Request,
    /// Why it failed.
    pub error: Error,
    /// The outcome of every other request taken from the source, in input order: those that
    /// finished, and those that the failure cancelled.
    pub others: Vec<Outcome<T>>,
}

impl<T> fmt::Display for BatchError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (method, url) = (self.request.method(), redact(self.request.url()));
        write!(
            f,
            "request {} ({method} {url}) failed: {}",
            self.index, self.error
        )
    }
}

impl<T> fmt::Debug for BatchError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchError")
            .field("index", &self.index)
            .field("request", &self.request)
            .field("error", &self.error)
            .finish_non_exhaustive()
    }
}

impl<T> StdError for BatchError<T> {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.error.source()
    }
}

impl<T> From<BatchError<T>> for Error {
    fn from(failure: BatchError<T>) -> Self {
        let message = failure.to_string();
        failure.error.with_message(message)
    }
}
