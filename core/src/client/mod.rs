//! The client: the handle through which requests are sent.

mod builder;
mod pages;
#[cfg(feature = "tower")]
mod service;
mod single;
mod streaming;
mod weak;

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;

pub use builder::ClientBuilder;
pub use pages::Pages;
pub use streaming::StreamingResponse;
pub use weak::WeakClient;

use crate::engine::{CallId, Engine, Mailbox};
use crate::observers::Stats;
#[cfg(feature = "blocking-pool")]
use crate::seams::BlockingPool;
use crate::seams::{Spawner, Transport};
#[cfg(feature = "throttle")]
use crate::throttle::Throttle;
use crate::values::{Error, Limits, Request, Response, Scope};
use single::Single;

/// Sends requests within its limits, retries them safely, and accounts for every one.
///
/// It is cheap to clone, and clones share everything: limits, connections, each host's health.
/// Its tasks and connections end when the last clone and the last of its batches are dropped.
///
/// ```
/// # use reqflow_core::testing::{Mock, Reply, Sim};
/// # let sim = Sim::new();
/// # let client = sim.client(&Mock::new().on("https://", [Reply::ok("hello")]));
/// # sim.run(async {
/// let reply = client.send("https://example.com/").await?;
/// assert_eq!(reply.text()?, "hello");
///
/// let urls = (1..=100).map(|page| format!("https://example.com/{page}"));
/// let pages = client.batch(urls).concurrency(10).try_all().await?;
/// assert_eq!(pages.len(), 100);
/// # Ok::<(), reqflow_core::Error>(())
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct Client(Arc<Layer>);

/// A way into the engine, which clients with other [layers](Client::layer) share.
struct Layer {
    owner: Arc<Owner>,
    /// What takes the place of the engine's transport, and wraps it.
    transport: Option<Arc<dyn Transport>>,
}

/// The engine's own tasks keep it alive, so something else has to tell it when to close.
struct Owner(Arc<Engine>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
        self.0.close_observers();
    }
}

impl Client {
    /// Starts building a client that sends through `transport` and runs on `spawner`.
    pub fn builder(transport: impl Transport, spawner: impl Spawner) -> ClientBuilder {
        ClientBuilder::new(Ok((Arc::new(transport), Arc::new(spawner))))
    }

    /// Sends one request, with all the limits and retries that a batch's requests get.
    ///
    /// Any final reply but a 2xx is an [`Error`] that holds the [`Response`].
    ///
    /// ```
    /// # use reqflow_core::testing::*;
    /// # let sim = Sim::new();
    /// let mock = Mock::new()
    ///     .on("https://api.example/", [Reply::status(404)])
    ///     .on("https://api.example/users/1", [Reply::ok("Ann")]);
    /// # let client = sim.client(&mock);
    /// # sim.run(async {
    ///
    /// assert_eq!(client.send("https://api.example/users/1").await?.text()?, "Ann");
    ///
    /// let error = client.send("https://api.example/users/2").await.unwrap_err();
    /// assert_eq!(error.status().unwrap(), 404);
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// # }).unwrap();
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping the future cancels the request and frees its slots. It may have run by then.
    pub async fn send(&self, request: impl Into<Request>) -> Result<Response, Error> {
        let mut request = Single::submit(self, Mailbox::single(), request.into());
        poll_fn(|cx| request.poll_result(cx)).await
    }

    /// A client whose requests pass through [middleware](Transport#middleware) first, and that
    /// shares everything else with this one. This one's own requests do not pass through it.
    ///
    /// It is how an SDK signs its requests on a client that it was handed.
    #[must_use]
    pub fn layer<T: Transport>(&self, wrapper: impl FnOnce(Arc<dyn Transport>) -> T) -> Self {
        let inner = self
            .0
            .transport
            .as_ref()
            .unwrap_or(self.engine().transport());
        Self(Arc::new(Layer {
            owner: self.0.owner.clone(),
            transport: Some(Arc::new(wrapper(inner.clone()))),
        }))
    }

    /// Changes whatever `limits` names for `scope`, from now on. Nothing in flight is cancelled.
    ///
    /// It fails, and changes nothing, for a limit of zero or a host that cannot be one.
    ///
    /// ```
    /// # use reqflow_core::testing::*;
    /// # let sim = Sim::new();
    /// use reqflow_core::{Limits, Rate, Scope};
    ///
    /// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
    /// # let client = sim.client(&mock);
    /// # sim.run(async {
    /// client.set_limits(Scope::host("slow.example"), Limits::new().rate(Rate::per_minute(1)))?;
    ///
    /// client.batch(["https://slow.example/1", "https://slow.example/2"]).try_all().await?;
    /// assert_eq!(sim.elapsed().as_secs(), 60);
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// # }).unwrap();
    /// ```
    pub fn set_limits(&self, scope: Scope, limits: Limits) -> Result<(), Error> {
        self.engine().set_limits(&scope, &limits)
    }

    /// Forgets the limits that were set for `scope`. A host or key then has those for each again,
    /// and any other scope has none. What was sent lately still counts against the rates left.
    pub fn clear_limits(&self, scope: Scope) -> Result<(), Error> {
        self.engine().clear_limits(&scope)
    }

    /// What the client has done so far, and what it is waiting for.
    pub fn stats(&self) -> Stats {
        self.engine().stats()
    }

    /// A new pool that runs up to `size` blocking functions at once, on the client's runtime.
    #[cfg(feature = "blocking-pool")]
    pub fn blocking_pool(&self, size: usize) -> BlockingPool {
        BlockingPool::new(self.spawner().clone(), size)
    }

    /// A new [`Throttle`] on the client's clock. Its limits are its own, apart from the client's.
    #[cfg(feature = "throttle")]
    pub fn throttle(&self, limits: Limits) -> Result<Throttle, Error> {
        Throttle::with_spawner(limits, self.spawner().clone())
    }

    /// The runtime that the client runs on: its tasks, threads and clock.
    pub fn spawner(&self) -> &Arc<dyn Spawner> {
        self.engine().spawner()
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.owner.0
    }

    /// Hands a request to the engine. Exactly one outcome for it will reach `mailbox`.
    pub(crate) fn submit(
        &self,
        mailbox: &Arc<Mailbox>,
        index: usize,
        request: Request,
    ) -> Option<CallId> {
        self.engine()
            .submit(mailbox, index, request, self.0.transport.clone())
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
