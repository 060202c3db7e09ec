//! Turns the settings of the wire into isahc's.

use std::time::Duration;

use isahc::config::{Configurable, VersionNegotiation};
use isahc::net::dns::ResolveMap;
use isahc::{HttpClient, HttpClientBuilder};
use reqflow_core::http::uri::{Scheme, Uri};
use reqflow_core::{Error, ErrorKind, TCP_KEEPALIVE, TransportConfig};

use crate::tls::Tls;

const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

pub(crate) struct Settings {
    pub(crate) connect_timeout: Duration,
    version: VersionNegotiation,
    http_proxy: Option<Uri>,
    https_proxy: Option<Uri>,
    no_proxy: String,
    pinned: ResolveMap,
    tls: Tls,
}

impl Settings {
    pub(crate) fn new(config: &TransportConfig) -> Result<Self, Error> {
        let proxies = config.proxy.resolve(&PROXY_SCHEMES)?;
        // To libcurl, zero means five minutes, and a C `long` can be 32 bits.
        let [shortest, longest] = [1, i32::MAX as u64].map(Duration::from_millis);
        Ok(Self {
            connect_timeout: config.connect_timeout.clamp(shortest, longest),
            version: match config.http1_only {
                true => VersionNegotiation::http11(),
                false => VersionNegotiation::latest_compatible(),
            },
            http_proxy: proxies.http.map(parse_proxy).transpose()?,
            https_proxy: proxies.https.map(parse_proxy).transpose()?,
            no_proxy: proxies.except,
            pinned: config.resolve.iter().fold(ResolveMap::new(), |map, pin| {
                map.add(pin.host().name, pin.host().port, pin.addresses()[0])
            }),
            tls: Tls::new(config)?,
        })
    }

    pub(crate) fn client(&self) -> HttpClientBuilder {
        let client = HttpClient::builder()
            .version_negotiation(self.version.clone())
            .tcp_keepalive(TCP_KEEPALIVE)
            .automatic_decompression(false)
            .dns_resolve(self.pinned.clone())
            .expect_continue(false)
            .title_case_headers(true)
            .tls_config(self.tls.for_origins());
        // isahc copies and applies each option anew for every request.
        if self.http_proxy.is_none() && self.https_proxy.is_none() {
            return client;
        }
        client
            .proxy_tls_config(self.tls.for_proxies())
            .proxy_blacklist([&self.no_proxy])
    }

    /// Every request is given this, even if it is none, or libcurl would read the environment.
    pub(crate) fn proxy_for(&self, uri: &Uri) -> Option<Uri> {
        match uri.scheme() == Some(&Scheme::HTTPS) {
            true => self.https_proxy.clone(),
            false => self.http_proxy.clone(),
        }
    }
}

fn parse_proxy(url: String) -> Result<Uri, Error> {
    Uri::try_from(url).map_err(|why| {
        Error::new(
            ErrorKind::InvalidRequest,
            format!("cannot use the proxy: {why}"),
        )
    })
}
