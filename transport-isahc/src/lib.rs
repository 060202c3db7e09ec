//! A [`Transport`] on libcurl, which runs on a thread of its own and so suits any runtime.
//!
//! It drives libcurl through `curl`, the binding that isahc is built on, and not through isahc's
//! client, which can neither stop a transfer that has gone silent nor keep libcurl from sending a
//! request twice.

mod bell;
mod driver;
mod failure;
mod link;
mod options;
mod raw;
mod retire;
#[cfg(unix)]
mod sockets;
mod tls;
mod transfer;

use std::fmt;

use reqflow_core::{
    Body, Bytes, Error, Exchange, Transport, TransportConfig, TransportError, async_trait, http,
};

use driver::Driver;
use options::Options;
use transfer::Transfer;

/// HTTP/1.1 and HTTP/2 through libcurl, with rustls for TLS.
///
/// ```
/// use reqflow_core::TransportConfig;
/// use reqflow_transport_isahc::IsahcTransport;
///
/// let transport = IsahcTransport::new(&TransportConfig::default())?;
/// # Ok::<(), reqflow_core::Error>(())
/// ```
pub struct IsahcTransport {
    options: Options,
    driver: Driver,
}

impl IsahcTransport {
    /// Starts libcurl's thread, which ends once the transport and its replies are dropped.
    ///
    /// Fails if `config` allows no socket, or holds a certificate, key or proxy that cannot be used.
    pub fn new(config: &TransportConfig) -> Result<Self, Error> {
        Ok(Self {
            options: Options::new(config)?,
            driver: Driver::start(config.max_sockets)?,
        })
    }
}

#[async_trait]
impl Transport for IsahcTransport {
    async fn send(
        &self,
        request: http::Request<Bytes>,
        exchange: &Exchange,
    ) -> Result<http::Response<Body>, TransportError> {
        exchange.connecting();
        let (writer, reader) = link::open(self.driver.bell());
        let transfer = Transfer::new(&request, writer);
        self.driver.run(self.options.apply(&request, transfer)?);
        reader.reply(exchange).await
    }
}

impl fmt::Debug for IsahcTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IsahcTransport").finish_non_exhaustive()
    }
}
