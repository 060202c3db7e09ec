//! The transport: takes a connection from the pool, or opens one, and runs the exchange on it.

use std::fmt;
use std::sync::Arc;

use futures_lite::future::yield_now;
use http::{Request, Response, Uri};
use reqflow_core::{
    Body, Dialer, Error, Exchange, RequestBody, Spawner, Transport, TransportConfig,
    TransportError, async_trait,
};

use crate::connect::{ConnectError, Connection, Connector, Resolver, SystemResolver};
use crate::exchange::{frame, http1, http2};
use crate::origin::Address;
use crate::pool::{Checkout, Dial, Lease, Pool};
use crate::stake::Stake;
use crate::tcp::Burst;

/// A [`Transport`] that speaks HTTP/1.1, and HTTP/2 with the https servers that offer it.
///
/// It keeps connections for reuse, within [`TransportConfig::max_sockets`]. Dropping it closes the
/// idle ones at once, and the others as their exchanges end.
pub struct HyperTransport {
    pool: Arc<Pool>,
    connector: Connector,
    burst: Arc<Burst>,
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
            burst: Arc::default(),
            spawner: runtime,
        })
    }

    async fn lease(
        &self,
        uri: &Uri,
        stake: Stake,
        exchange: &Exchange,
    ) -> Result<Lease, TransportError> {
        // Its write must follow the pool's check at once, so it waits for the burst before that.
        if stake == Stake::Committed {
            yield_now().await;
        }
        match self.pool.checkout(Address::of(uri)?, stake).await? {
            Checkout::Open(Lease::Http1(mut lease)) if stake == Stake::Withdrawable => {
                lease.connection().tcp().check_before_sending();
                Ok(Lease::Http1(lease))
            }
            Checkout::Open(lease) => Ok(lease),
            // Boxed, so that the requests that reuse a connection have a small future.
            Checkout::Dial(dial) => Box::pin(self.open(dial, uri, exchange)).await,
        }
    }

    async fn open(
        &self,
        dial: Dial,
        uri: &Uri,
        exchange: &Exchange,
    ) -> Result<Lease, TransportError> {
        let connection = match self.connector.connect(uri, &self.pool).await {
            Ok(connection) => connection,
            Err(ConnectError { miss, error }) => {
                dial.missed(miss);
                return Err(error);
            }
        };
        exchange.connected();
        Ok(match connection {
            Connection::Http1(connection) => Lease::Http1(dial.opened_http1(connection)),
            Connection::Http2(connection, driver) => {
                let (stream, reporter) = dial.opened_http2(connection);
                let running = driver.run(move |capacity| reporter.report(capacity));
                self.spawner.spawn(Box::pin(running));
                Lease::Http2(stream)
            }
        })
    }
}

#[async_trait]
impl Transport for HyperTransport {
    async fn send(
        &self,
        mut request: Request<RequestBody>,
        exchange: &Exchange,
    ) -> Result<Response<Body>, TransportError> {
        exchange.connecting();
        frame(&mut request);
        let stake = Stake::of(&request, exchange);
        let lease = self.lease(request.uri(), stake, exchange).await?;
        exchange.writing();
        match lease {
            Lease::Http1(mut lease) => {
                // A request that is alone has nobody to wait for.
                if stake != Stake::Committed && self.pool.in_use() > 1 {
                    self.burst.add(lease.connection().cork(), &*self.spawner);
                }
                http1::send(lease, request).await
            }
            Lease::Http2(lease) => http2::send(lease, request)?.await,
        }
    }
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
