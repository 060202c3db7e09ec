//! A client for programs that have no async runtime.
//!
//! [`Client`] runs the async client on a thread of its own. Everything that client offers is here,
//! through two words: [`wait`](Wait::wait) in place of `.await`, and [`iterate`](Iterate::iterate)
//! to make an iterator of a stream.
//!
//! ```
//! # use reqflow::testing::{Mock, Reply};
//! use reqflow::blocking::{Client, Iterate, Wait};
//!
//! let client = Client::new()?;
//! # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
//! # let client = reqflow::blocking::Client::with(reqflow::Backend::new(), |builder| builder.wrap(|_| mock))?;
//! assert_eq!(client.send("https://example.com/")?.status(), 200);
//!
//! let urls = (1..=100).map(|page| format!("https://example.com/{page}"));
//! let pages = client.batch(urls.clone()).concurrency(10).try_all().wait()?;
//! assert_eq!(pages.len(), 100);
//!
//! for outcome in client.batch(urls).stream().iterate() {
//!     assert_eq!(outcome.result?.url(), outcome.request.url());
//! }
//! # Ok::<(), reqflow::BoxError>(())
//! ```

mod runtime;
mod streaming;
mod wait;

use std::ops::Deref;
use std::thread::{self, ThreadId};

pub use streaming::StreamingResponse;
pub use wait::{Iter, Iterate, Wait};

use crate::{
    Backend, Batch, Bulk, BulkEndpoint, ClientBuilder, Error, ErrorKind, Pages, Request, Response,
};

/// A client whose calls block. It dereferences to the [async one](crate::Client).
///
/// It is cheap to clone, and can be shared between threads. It can be built, called and dropped
/// inside an async runtime too, though a call holds up the thread that makes it. Its own thread
/// ends once the last clone and the last of its batches are dropped.
///
/// ```
/// # use reqflow::testing::{Mock, Reply};
/// let client = reqflow::blocking::Client::new()?;
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// # let client = reqflow::blocking::Client::with(reqflow::Backend::new(), |builder| builder.wrap(|_| mock))?;
///
/// std::thread::scope(|scope| {
///     for page in 1..=4 {
///         let client = &client;
///         scope.spawn(move || client.send(format!("https://example.com/{page}")));
///     }
/// });
/// assert_eq!(client.stats().succeeded, 4);
/// # Ok::<(), reqflow::BoxError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Client {
    inner: crate::Client,
    thread: Option<ThreadId>,
}

impl Client {
    /// A client with the default backend and settings.
    pub fn new() -> Result<Self, Error> {
        Self::with(Backend::new(), |builder| builder)
    }

    /// A client on `backend`, with the settings that `configure` makes.
    ///
    /// It starts its own instance of the runtime that `backend` names; if that names none, of
    /// tokio if that feature is on, else of smol.
    ///
    /// ```
    /// # use reqflow::testing::{Mock, Reply};
    /// use reqflow::{Backend, Limits, blocking};
    ///
    /// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
    /// let client = blocking::Client::with(Backend::new(), |builder| {
    /// #   let builder = builder.wrap(|_| mock);
    ///     builder.per_host(Limits::new().concurrency(8))
    /// })?;
    /// assert_eq!(client.send("https://example.com/")?.status(), 200);
    /// # Ok::<(), reqflow::BoxError>(())
    /// ```
    pub fn with(
        backend: Backend,
        configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Result<Self, Error> {
        if backend.was_given_runtime() {
            return configure(backend.builder()).build().map(Self::from);
        }
        let (backend, keep_running) = runtime::start(backend)?;
        let thread = Some(keep_running.thread());
        let inner = configure(backend.builder().observe(keep_running)).build()?;
        Ok(Self { inner, thread })
    }

    /// Sends one request, as [the async client does](crate::Client::send), and waits for it.
    pub fn send(&self, request: impl Into<Request>) -> Result<Response, Error> {
        self.check_thread()?;
        self.inner.send(request).wait()
    }

    /// Sends one request, as [the async client does](crate::Client::send_streaming), and waits for
    /// the head of its reply.
    ///
    /// ```
    /// # use reqflow::testing::{Mock, Reply};
    /// use std::io::BufRead;
    ///
    /// # let mock = Mock::new().on("https://", [Reply::ok("started\nfinished\n")]);
    /// # let client = reqflow::blocking::Client::with(reqflow::Backend::new(), |builder| builder.wrap(|_| mock))?;
    /// let mut lines = client.send_streaming("https://example.com/log")?.lines();
    /// assert_eq!(lines.next().unwrap()?, "started");
    /// # Ok::<(), reqflow::BoxError>(())
    /// ```
    pub fn send_streaming(&self, request: impl Into<Request>) -> Result<StreamingResponse, Error> {
        self.check_thread()?;
        self.inner.send_streaming(request).wait().map(Into::into)
    }

    /// The pages of a chain, as [the async client gives them](crate::Client::pages).
    ///
    /// ```
    /// # use reqflow::testing::{Mock, Reply};
    /// # let replies = [Reply::ok("[1, 2]").header("link", "<?page=2>; rel=next"), Reply::ok("[3]")];
    /// # let mock = Mock::new().on("https://", replies);
    /// # let client = reqflow::blocking::Client::with(reqflow::Backend::new(), |builder| builder.wrap(|_| mock))?;
    /// let pages = client.pages("https://api.example/numbers", |request, reply| {
    ///     Ok(reply.link("next")?.map(|url| request.follow(reply, &url)))
    /// });
    /// let mut numbers = Vec::new();
    /// for page in pages {
    ///     numbers.extend(page?.json::<Vec<u32>>()?);
    /// }
    /// assert_eq!(numbers, [1, 2, 3]);
    /// # Ok::<(), reqflow::BoxError>(())
    /// ```
    pub fn pages<F>(&self, first: impl Into<Request>, next: F) -> Iter<Pages<F>>
    where
        F: FnMut(&Request, &Response) -> Result<Option<Request>, Error>,
    {
        self.inner.pages(first, next).iterate()
    }

    fn check_thread(&self) -> Result<(), Error> {
        if self.thread == Some(thread::current().id()) {
            let message = "an observer, classifier or transport cannot wait for its own client";
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        Ok(())
    }

    /// A batch of the requests, or URLs, that `requests` yields.
    ///
    /// The iterator may block, as a channel or standard input does: requests go as they come, and
    /// outcomes do not wait for more input. See [`batch_blocking`](crate::Client::batch_blocking).
    pub fn batch<I>(&self, requests: I) -> Batch<'static>
    where
        I: IntoIterator<Item: Into<Request>, IntoIter: Send + 'static>,
    {
        self.inner.batch_blocking(requests)
    }

    /// Like [`batch`](Self::batch), for an iterator that borrows. That is read on the thread that
    /// waits for the batch, so no outcome is seen while it blocks.
    pub fn batch_borrowed<'a, I>(&self, requests: I) -> Batch<'a>
    where
        I: IntoIterator<Item: Into<Request>, IntoIter: Send + 'a>,
    {
        self.inner.batch(requests)
    }

    /// Packs `items` into requests to `endpoint`. The iterator may block; see
    /// [`bulk_blocking`](crate::Client::bulk_blocking).
    pub fn bulk<E: BulkEndpoint + 'static>(
        &self,
        endpoint: E,
        items: impl IntoIterator<Item = E::Item, IntoIter: Send + 'static>,
    ) -> Bulk<'static, E> {
        self.inner.bulk_blocking(endpoint, items)
    }

    /// Like [`bulk`](Self::bulk), for an endpoint or iterator that borrows. That is read on the
    /// thread that waits, so nothing moves on while it blocks.
    pub fn bulk_borrowed<'a, E: BulkEndpoint + 'a>(
        &self,
        endpoint: E,
        items: impl IntoIterator<Item = E::Item, IntoIter: Send + 'a>,
    ) -> Bulk<'a, E> {
        self.inner.bulk(endpoint, items)
    }
}

/// Shares an async client, and its limits, with blocking code. Its runtime must keep running on
/// other threads than those that wait for it.
impl From<crate::Client> for Client {
    fn from(inner: crate::Client) -> Self {
        let thread = None;
        Self { inner, thread }
    }
}

impl Deref for Client {
    type Target = crate::Client;

    fn deref(&self) -> &crate::Client {
        &self.inner
    }
}
