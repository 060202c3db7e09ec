//! A [`Transport`] on isahc, whose libcurl runs on threads of its own and so suits any runtime.
//!
//! libcurl sends a request again, whatever its method, when a connection that it reused dies, and
//! has no option against it. It cannot if the request's body is a reader, or if its connection was
//! new. So every request that is not idempotent has one or the other.

mod call;
mod failure;
mod habits;
mod lanes;
mod offload;
mod rated;
mod reply;
mod request;
mod settings;
mod tls;
mod upload;
mod yielding;

use std::fmt;

use reqflow_core::{
    Body, Error, Exchange, RequestBody, Transport, TransportConfig, TransportError, async_trait,
    http,
};

use call::Call;
use habits::KnownOrigins;
use lanes::{Lane, Lanes};
use settings::Settings;

/// HTTP/1.1 and HTTP/2 through isahc and libcurl, with rustls for TLS.
///
/// ```
/// use reqflow_core::{Client, Proxy, TransportConfig};
/// use reqflow_runtime_smol::Smol;
/// use reqflow_transport_isahc::IsahcTransport;
///
/// # let server = reqflow_tests::Server::start(|_| reqflow_tests::Reply::ok("hello"));
/// # let url = server.url("/");
/// let mut config = TransportConfig::default();
/// config.proxy = Proxy::None;
/// let client = Client::builder(IsahcTransport::new(&config)?, Smol::new()).build()?;
///
/// assert_eq!(smol::block_on(client.send(url))?.text()?, "hello");
/// # Ok::<(), reqflow_core::Error>(())
/// ```
pub struct IsahcTransport {
    lanes: Lanes,
    origins: KnownOrigins,
    settings: Settings,
}

impl IsahcTransport {
    /// Starts isahc's threads, which end once the transport and its replies are dropped.
    ///
    /// Fails if `config` allows no socket, or holds a certificate, key or proxy that cannot be used.
    pub fn new(config: &TransportConfig) -> Result<Self, Error> {
        let settings = Settings::new(config)?;
        Ok(Self {
            lanes: Lanes::new(&settings, config.max_sockets)?,
            origins: KnownOrigins::default(),
            settings,
        })
    }
}

#[async_trait]
impl Transport for IsahcTransport {
    async fn send(
        &self,
        request: http::Request<RequestBody>,
        exchange: &Exchange,
    ) -> Result<http::Response<Body>, TransportError> {
        exchange.connecting();
        request::check(&request)?;
        let is_head = request.method() == http::Method::HEAD;
        let usual = Lane::for_request(&request, exchange);
        let visit = self.origins.visit(request.uri(), usual, exchange);
        let (client, socket) = self.lanes.enter(visit.lane).await;

        let call = Call {
            client,
            settings: &self.settings,
            visit: &visit,
            exchange,
        };
        // Only the reading of an upload's body shows when a request leaves.
        let is_unseen = usual != Lane::Upload;
        if is_unseen {
            exchange.handed_over();
        }
        let sent = match is_unseen && exchange.is_rated() {
            true => Box::pin(rated::send(&call, request)).await,
            false => call.send(request, self.settings.connect_timeout).await,
        };
        visit.end(&sent);
        reply::open(sent?, is_head, socket).await
    }
}

impl fmt::Debug for IsahcTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IsahcTransport").finish_non_exhaustive()
    }
}
