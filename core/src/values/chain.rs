//! How far a chain of pages has come, and where it may not go next.

use std::collections::HashSet;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Error, ErrorKind, Request, redact};

/// A repeat of any of this many latest requests is caught before it is sent.
const REMEMBERED: usize = 10_000;

/// The current request of a chain of pages, and the rules for the next.
///
/// [`Client::pages`](crate::Client::pages) keeps one. Keep your own to page inside a batch.
///
/// ```
/// use reqflow_core::{Chain, ErrorKind, Request};
///
/// let page = |n| Request::get(format!("https://api.example/issues?page={n}"));
/// let mut chain = Chain::new(page(1));
///
/// chain.advance(page(2))?;
/// assert_eq!(chain.advance(page(1)).unwrap_err().kind(), ErrorKind::Redirect);
/// # Ok::<(), reqflow_core::Error>(())
/// ```
pub struct Chain {
    request: Request,
    page: u64,
    /// Fingerprints of the latest requests. When `recent` is full, it takes the place of `older`.
    recent: HashSet<u64>,
    older: HashSet<u64>,
    /// That of the latest page whose number is a power of two. A loop that is too long for the sets
    /// comes back to it in the end, as in Brent's algorithm.
    landmark: u64,
}

impl Chain {
    /// A chain at its first page.
    pub fn new(first: Request) -> Self {
        let landmark = fingerprint(&first);
        Self {
            request: first,
            page: 1,
            recent: HashSet::from([landmark]),
            older: HashSet::new(),
            landmark,
        }
    }

    /// The request for the current page.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Makes `next` the current request. If it goes to another origin, or the chain has been to
    /// one, it [leaves the origin](Request::leave_origin).
    ///
    /// It fails if `next` is invalid, and as [`Redirect`](ErrorKind::Redirect) if it has the
    /// method, URL, headers and body of an earlier one. Only a loop of more than 10,000 pages can
    /// repeat some before that, since the chain's memory is bounded.
    pub fn advance(&mut self, next: Request) -> Result<(), Error> {
        next.check()?;
        let print = fingerprint(&next);
        if print == self.landmark || self.older.contains(&print) || !self.recent.insert(print) {
            let message = format!(
                "the next page repeats an earlier one: {}",
                redact(next.url())
            );
            return Err(Error::new(ErrorKind::Redirect, message));
        }
        if self.recent.len() == REMEMBERED {
            self.older = std::mem::take(&mut self.recent);
        }
        self.page += 1;
        if self.page.is_power_of_two() {
            self.landmark = print;
        }
        let stays = next.shares_origin(&self.request) && !self.request.has_left_origin();
        self.request = if stays { next } else { next.leave_origin() };
        Ok(())
    }
}

/// Leaves out `Idempotency-Key`, which differs between requests that ask for the same.
fn fingerprint(request: &Request) -> u64 {
    let mut hasher = DefaultHasher::new();
    (request.method(), request.url(), request.body_bytes()).hash(&mut hasher);
    let headers = request.header_map().iter();
    headers
        .filter(|&(name, _)| name != "idempotency-key")
        .for_each(|header| header.hash(&mut hasher));
    hasher.finish()
}

impl fmt::Debug for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chain")
            .field("request", &self.request)
            .finish_non_exhaustive()
    }
}
