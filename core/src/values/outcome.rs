//! What became of one request.

use std::time::Duration;

use super::{Error, Request, Response};

/// What became of one request. A batch gives exactly one for each request that it takes.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use reqflow_core::Request;
///
/// struct UserId(u32);
///
/// # let mock = Mock::new().on("https://", [Reply::status(500), Reply::ok("Ann")]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// let request = Request::get("https://flaky.example/users/7").data(UserId(7));
/// let outcome = client.batch([request]).all().await.remove(0);
///
/// assert_eq!((outcome.index, outcome.attempts), (0, 2));
/// assert!(matches!(outcome.request.data_ref(), Some(UserId(7))));
/// assert_eq!(outcome.result?.text()?, "Ann");
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome<T = Response> {
    /// The request's position in the order taken, from 0. Pushed requests count too.
    pub index: usize,
    /// The request as it was given, with the caller's own data.
    pub request: Request,
    /// How often it was tried: 0 if it was never sent. Following a redirect is not a new try.
    pub attempts: u32,
    /// The time from being taken to being done, waiting included.
    pub elapsed: Duration,
    /// The part of `elapsed` that its attempts took.
    pub in_flight: Duration,
    /// The reply, or what was parsed from it, or why there is none.
    pub result: Result<T, Error>,
}

impl<T> Outcome<T> {
    /// Replaces the result, keeping everything else.
    pub fn map_result<U>(self, f: impl FnOnce(Result<T, Error>) -> Result<U, Error>) -> Outcome<U> {
        Outcome {
            index: self.index,
            request: self.request,
            attempts: self.attempts,
            elapsed: self.elapsed,
            in_flight: self.in_flight,
            result: f(self.result),
        }
    }
}

impl Outcome {
    pub(crate) fn unsent(index: usize, request: Request, error: Error) -> Self {
        let (elapsed, in_flight) = (Duration::ZERO, Duration::ZERO);
        Self {
            index,
            request,
            attempts: 0,
            elapsed,
            in_flight,
            result: Err(error),
        }
    }

    /// The final reply, whether it counts as a success or not.
    pub fn response(&self) -> Option<&Response> {
        self.result.as_ref().map_or_else(Error::response, Some)
    }
}
