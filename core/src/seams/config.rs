//! The settings of the wire, which every transport takes when it is built.

use std::time::Duration;

use super::{Identity, PinnedHost, Proxy};

/// The settings of the wire, which every transport takes when it is built.
///
/// ```
/// use std::time::Duration;
/// use reqflow_core::{Proxy, TransportConfig};
///
/// let mut config = TransportConfig::default();
/// assert_eq!(config.connect_timeout, Duration::from_secs(10));
///
/// config.connect_timeout = Duration::from_secs(3);
/// config.proxy = Proxy::None;
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TransportConfig {
    /// How long opening a connection may take, lookup and handshakes included. Default: 10 s.
    pub connect_timeout: Duration,
    /// The most sockets open at once, idle ones included. Default: what the process's limit on
    /// open files leaves room for.
    pub max_sockets: usize,
    /// Certificates to trust besides the system's, each entry a PEM file's content.
    pub extra_roots: Vec<Vec<u8>>,
    /// The certificate to show to servers that ask for one.
    pub identity: Option<Identity>,
    /// Accepts any server certificate, which lets anyone on the path read and change the traffic.
    pub insecure: bool,
    /// Never speaks HTTP/2.
    pub http1_only: bool,
    /// Which proxy to use. Default: as the environment says.
    pub proxy: Proxy,
    /// Names that are not looked up; the last entry for each wins. An HTTP proxy does its own lookups.
    pub resolve: Vec<PinnedHost>,
}

impl Default for TransportConfig {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(10),
            max_sockets: socket_allowance(),
            extra_roots: Vec::new(),
            identity: None,
            insecure: false,
            http1_only: false,
            proxy: Proxy::Environment,
            resolve: Vec::new(),
        }
    }
}

/// Three quarters of the file limit. The rest is for lookups, sinks and the program's own files.
fn socket_allowance() -> usize {
    #[cfg(unix)]
    if let Ok(files) = rlimit::Resource::NOFILE.get_soft() {
        return (files.min(1 << 16) as usize * 3 / 4).max(1);
    }
    16_384
}
