//! TLS settings and handshakes.

use std::sync::Arc;

use futures_rustls::TlsConnector;
use futures_util::io::BufReader;
use reqflow_core::{Error, ErrorKind, Spawner, TransportConfig, TransportError};
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};

use super::verify::Verifier;
use crate::failure;
use crate::io::Duplex;
use crate::origin::Origin;

/// Room for the largest record. Left to itself, rustls reads 4 KiB at a time.
const READ_BUFFER: usize = 17 * 1024;

/// Tickets for 16,384 names, at rustls's 8 for each. Its default of 32 names is too few for a job on
/// many hosts ever to resume a session.
const TICKETS: usize = 8 * 16_384;

/// The protocols offered to a server.
#[derive(Clone, Copy)]
pub(super) enum Offer {
    Http1,
    Both,
}

pub(super) struct Tls {
    http1: TlsConnector,
    both: TlsConnector,
    verifier: Arc<Verifier>,
}

impl Tls {
    pub(super) fn new(config: &TransportConfig) -> Result<Self, Error> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let roots = config
            .roots()?
            .into_iter()
            .map(CertificateDer::from)
            .collect();
        let verifier = Verifier::new(provider.clone(), roots, config.insecure)
            .map_err(|error| unusable("a root certificate", error))?;
        let verifier = Arc::new(verifier);
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable("TLS", error))?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone());
        let mut settings = match &config.identity {
            None => builder.with_no_client_auth(),
            Some(identity) => {
                let chain = identity
                    .chain()?
                    .into_iter()
                    .map(CertificateDer::from)
                    .collect();
                let key = PrivateKeyDer::try_from(identity.private_key()?.1)
                    .map_err(|why| unusable("the client key", why))?;
                builder
                    .with_client_auth_cert(chain, key)
                    .map_err(|error| unusable("the client certificate with this key", error))?
            }
        };
        settings.resumption = Resumption::in_memory_sessions(TICKETS);
        let offering = |protocols: &[&[u8]]| {
            let mut settings = settings.clone();
            settings.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
            TlsConnector::from(Arc::new(settings))
        };
        Ok(Self {
            http1: offering(&[b"http/1.1"]),
            both: offering(&[b"h2", b"http/1.1"]),
            verifier,
        })
    }

    /// Starts on what a handshake will need, while the connection is still being made.
    pub(super) fn prepare(&self, spawner: &dyn Spawner) {
        self.verifier.prepare(spawner);
    }

    /// Shakes hands with `server`, and says whether it chose HTTP/2.
    pub(super) async fn secure(
        &self,
        stream: Box<dyn Duplex>,
        server: &Origin,
        offer: Offer,
    ) -> Result<(Box<dyn Duplex>, bool), TransportError> {
        let name = ServerName::try_from(server.name().to_owned()).map_err(|_| {
            let message = format!("no certificate can be for the name {}", server.name());
            TransportError::new(ErrorKind::Tls, message).unsent()
        })?;
        let connector = match offer {
            Offer::Http1 => &self.http1,
            Offer::Both => &self.both,
        };
        let stream = BufReader::with_capacity(READ_BUFFER, stream);
        let stream = connector.connect(name, stream).await;
        let stream = stream.map_err(|error| failure::handshake(server, &error))?;
        let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(stream), http2))
    }
}

fn unusable(what: &str, why: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::InvalidRequest,
        format!("cannot use {what}: {why}"),
    )
}
