//! A transport made from a function that blocks.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use async_trait::async_trait;
use bytes::Bytes;

use super::{Body, Exchange, RequestBody, Transport, TransportError, unblock};

/// A [`Transport`] made from a function that blocks, which runs on the client's
/// [`Spawner`](super::Spawner)'s threads.
///
/// The function keeps the transport's contract: one exchange, with no redirect, retry or
/// decompression. It needs a timeout of its own too, because nothing can interrupt it. When the
/// client's timeout passes first, the attempt fails as one that may have run, and the call keeps
/// its slots until it returns. Bodies are whole in both directions, so an upload is read into
/// memory first.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use reqflow_core::{BlockingTransport, Client, Request, http};
///
/// # sim.run(async {
/// let echo = BlockingTransport::new(|request| Ok(http::Response::new(request.into_body())));
/// let client = Client::builder(echo, sim.clone()).build()?;
///
/// let reply = client.send(Request::post("https://example.com/").body("hello")).await?;
/// assert_eq!(reply.body(), "hello");
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct BlockingTransport(Arc<Function>);

type Function =
    dyn Fn(http::Request<Bytes>) -> Result<http::Response<Bytes>, TransportError> + Send + Sync;

impl BlockingTransport {
    /// A transport that calls `send` for each exchange.
    pub fn new<F>(send: F) -> Self
    where
        F: Fn(http::Request<Bytes>) -> Result<http::Response<Bytes>, TransportError>,
        F: Send + Sync + 'static,
    {
        Self(Arc::new(send))
    }
}

#[async_trait]
impl Transport for BlockingTransport {
    async fn send(
        &self,
        request: http::Request<RequestBody>,
        exchange: &Exchange,
    ) -> Result<http::Response<Body>, TransportError> {
        exchange.connecting();
        let (head, body) = request.into_parts();
        let request = http::Request::from_parts(head, body.into_bytes().await?);
        let chance = Chance {
            taken: Arc::default(),
            exchange,
        };
        let (send, taken, slots) = (self.0.clone(), chance.taken.clone(), exchange.hold_slots());
        let call = move || {
            let _slots = slots;
            (!taken.swap(true, SeqCst)).then(|| send(request))
        };
        let called = unblock(&**exchange.spawner(), call).await;
        let called = called.map_err(|error| TransportError::new(error.kind(), error))?;
        let reply = called.expect("the chance is taken back only once this future is dropped")?;
        Ok(reply.map(Body::from))
    }
}

/// The one chance to make the call. Either a thread takes it, and the request may have been sent;
/// or it is taken back while the call still waits for a thread, and the request never will be.
struct Chance<'a> {
    taken: Arc<AtomicBool>,
    exchange: &'a Exchange,
}

impl Drop for Chance<'_> {
    fn drop(&mut self) {
        if self.taken.swap(true, SeqCst) {
            self.exchange.writing();
        }
    }
}

impl fmt::Debug for BlockingTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockingTransport").finish_non_exhaustive()
    }
}
