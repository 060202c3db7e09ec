//! Names that lead to given addresses, with no lookup.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use crate::values::{Error, Host};

/// A name and port whose connections go to given addresses, as with curl's `--resolve`.
///
/// `Host`, the certificate's check and the limits still go by the name.
///
/// ```
/// use reqflow_core::{PinnedHost, TransportConfig};
///
/// let pinned: PinnedHost = "api.example:443:10.0.0.7,[fd00::7]".parse()?;
/// assert_eq!((pinned.host().name, pinned.addresses().len()), ("api.example", 2));
///
/// let mut config = TransportConfig::default();
/// config.resolve.push(pinned);
/// # Ok::<(), reqflow_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PinnedHost {
    name: String,
    port: u16,
    addresses: Vec<IpAddr>,
}

impl PinnedHost {
    /// Pins `name` at `port` to `addresses`, best first.
    ///
    /// It fails if `name` is not one domain name, or there is no address.
    pub fn new(
        name: &str,
        port: u16,
        addresses: impl IntoIterator<Item = IpAddr>,
    ) -> Result<Self, Error> {
        let addresses = Vec::from_iter(addresses);
        let refuse = |why| Err(Error::invalid(format!("cannot pin {name:?}: {why}")));
        match url::Host::parse(name) {
            _ if addresses.is_empty() => refuse("it needs an address"),
            // To libcurl these mean any host, an entry that expires, and one to remove.
            Ok(url::Host::Domain(name)) if !name.starts_with(['*', '+', '-']) => Ok(Self {
                name,
                port,
                addresses,
            }),
            _ => refuse("it is not a domain name"),
        }
    }

    /// The name and port.
    pub fn host(&self) -> Host<'_> {
        Host {
            name: &self.name,
            port: self.port,
        }
    }

    /// The addresses, best first.
    pub fn addresses(&self) -> &[IpAddr] {
        &self.addresses
    }
}

/// Reads `NAME:PORT:ADDRESS`, with commas between several addresses.
impl FromStr for PinnedHost {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = || {
            let (name, rest) = text.split_once(':')?;
            let (port, list) = rest.split_once(':')?;
            let addresses = list
                .split(',')
                .map(|address| address.trim_matches(['[', ']']).parse().ok());
            Some((
                name,
                port.parse().ok()?,
                addresses.collect::<Option<Vec<_>>>()?,
            ))
        };
        let (name, port, addresses) = parts().ok_or_else(|| {
            Error::invalid("write NAME:PORT:ADDRESS, as in api.example:443:10.0.0.7")
        })?;
        Self::new(name, port, addresses)
    }
}

/// Writes what [`FromStr`] and libcurl read.
impl fmt::Display for PinnedHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses = self.addresses.iter().map(|address| match address {
            IpAddr::V4(address) => address.to_string(),
            IpAddr::V6(address) => format!("[{address}]"),
        });
        write!(f, "{}:{}", self.host(), Vec::from_iter(addresses).join(","))
    }
}
