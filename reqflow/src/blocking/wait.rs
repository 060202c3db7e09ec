//! Futures and streams, driven from blocking code.

use std::ops::{Deref, DerefMut};

use crate::{Stream, StreamExt};

/// `.await` for blocking code.
pub trait Wait: IntoFuture + Sized {
    /// Blocks this thread until the future is done.
    ///
    /// It suits any future that needs no runtime of the caller's, as is true of all of reqflow's.
    /// Do not wait for a client from its own observer, classifier or transport: those run on the
    /// thread that would have to do the work.
    fn wait(self) -> Self::Output {
        let future = self.into_future();
        // Inside a tokio task that has used up its budget, a timer would wait for a yield that
        // never comes.
        #[cfg(feature = "tokio")]
        let future = tokio::task::coop::unconstrained(future);
        futures_lite::future::block_on(future)
    }
}

impl<F: IntoFuture> Wait for F {}

/// Makes an iterator of a stream.
pub trait Iterate: Stream + Unpin + Sized {
    /// An iterator that [waits](Wait::wait) for each item.
    fn iterate(self) -> Iter<Self> {
        Iter(self)
    }
}

impl<S: Stream + Unpin> Iterate for S {}

/// A stream as an iterator. It dereferences to the stream, so that a batch can still be steered.
///
/// ```
/// # use reqflow::testing::{Mock, Reply};
/// use reqflow::blocking::Iterate;
///
/// # let first = Reply::ok("").header("next", "https://example.com/2");
/// # let mock = Mock::new().on("https://", [first, Reply::ok("")]);
/// # let client = reqflow::blocking::Client::with(reqflow::Backend::new(), |builder| builder.wrap(|_| mock))?;
/// let mut pages = client.batch(["https://example.com/1"]).stream().iterate();
/// while let Some(outcome) = pages.next() {
///     if let Some(next) = outcome.result?.headers().get("next") {
///         pages.push(next.to_str()?);
///     }
/// }
/// assert_eq!(client.stats().succeeded, 2);
/// # Ok::<(), reqflow::BoxError>(())
/// ```
#[derive(Debug)]
#[must_use = "an iterator does nothing unless it is consumed"]
pub struct Iter<S>(S);

impl<S: Stream + Unpin> Iterator for Iter<S> {
    type Item = S::Item;

    fn next(&mut self) -> Option<S::Item> {
        self.0.next().wait()
    }
}

impl<S> Deref for Iter<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0
    }
}

impl<S> DerefMut for Iter<S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.0
    }
}
