//! The transport: takes a connection from the pool, or opens one, and runs the exchange on it.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, Uri};
use reqflow_core::{
    Body, Dialer, Error, Exchange, Spawner, Transport, TransportConfig, TransportError, async_trait,
};

use crate::connect::{Connection, Connector, Resolver, SystemResolver};
use crate::origin::Address;
use crate::pool::{Checkout, Dial, Lease, Pool};
use crate::{http1, http2, message};

/// A [`Transport`] that speaks HTTP/1.1, and HTTP/2 with the https servers that offer it.
///
/// It keeps connections for reuse, within [`TransportConfig::max_sockets`]. Dropping it closes the
/// idle ones at once, and the others as their exchanges end.
pub struct HyperTransport {
    pool: Arc<Pool>,
    connector: Connector,
    spawner: Arc<dyn Spawner>,
}

impl HyperTransport {
    /// A transport that runs on `runtime` and looks names up as the system does.
    ///
    /// It fails if `config` holds a certificate, key or proxy that cannot be used.
    pub fn new(runtime: impl Spawner + Dialer, config: &TransportConfig) -> Result<Self, Error> {
        Self::with_resolver(runtime, config, SystemResolver)
    }

    /// Like [`new`](Self::new), but `resolver` looks names up.
    pub fn with_resolver(
        runtime: impl Spawner + Dialer,
        config: &TransportConfig,
        resolver: impl Resolver,
    ) -> Result<Self, Error> {
        let runtime = Arc::new(runtime);
        Ok(Self {
            pool: Pool::new(runtime.clone(), config)?,
            connector: Connector::new(runtime.clone(), runtime.clone(), resolver, config)?,
            spawner: runtime,
        })
    }

    async fn open(
        &self,
        dial: Dial,
        uri: &Uri,
        exchange: &Exchange,
    ) -> Result<Lease, TransportError> {
        let connection = match self.connector.connect(uri, &self.pool).await {
            Ok(connection) => connection,
            Err(error) => return Err(dial.failed(error)),
        };
        exchange.connected();
        Ok(match connection {
            Connection::Http1(connection) => Lease::Http1(dial.opened_http1(connection)),
            Connection::Http2(connection, driver) => {
                let (stream, reporter) = dial.opened_http2(connection);
                self.spawner.spawn(Box::pin(driver.run(reporter)));
                Lease::Http2(stream)
            }
        })
    }
}

#[async_trait]
impl Transport for HyperTransport {
    async fn send(
        &self,
        mut request: Request<Bytes>,
        exchange: &Exchange,
    ) -> Result<Response<Body>, TransportError> {
        exchange.connecting();
        message::frame(&mut request);
        let address = Address::of(request.uri())?;
        // The pool's check that a connection is open must come last, if a mistake cannot be retried.
        if !exchange.is_idempotent() {
            join_burst().await;
        }
        let lease = match self.pool.checkout(address, exchange).await? {
            Checkout::Open(lease) => lease,
            // Boxed, so that the many requests that reuse a connection have a small future.
            Checkout::Dial(dial) => Box::pin(self.open(dial, request.uri(), exchange)).await?,
        };
        if exchange.is_idempotent() && matches!(lease, Lease::Http1(_)) {
            join_burst().await;
        }
        exchange.writing();
        match lease {
            Lease::Http1(connection) => http1::send(connection, request).await,
            Lease::Http2(stream) => http2::send(stream, request)?.await,
        }
    }
}

/// Lets the replies that are ready be read first, so that the requests that follow leave together.
///
/// A write that finds a nearby server asleep pays for waking it, and in a burst only the first does.
async fn join_burst() {
    futures_lite::future::yield_now().await;
}

impl Drop for HyperTransport {
    fn drop(&mut self) {
        self.pool.close();
    }
}

impl fmt::Debug for HyperTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HyperTransport").finish_non_exhaustive()
    }
}
