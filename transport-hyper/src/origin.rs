//! Where a connection leads.

use std::fmt;

use http::Uri;
use http::uri::Scheme;
use reqflow_core::{ErrorKind, TransportError};

/// A scheme and authority as a request spells them. Requests that agree on it share connections.
#[derive(Clone, Copy)]
pub(crate) struct Address<'a> {
    pub(crate) secure: bool,
    pub(crate) authority: &'a str,
}

impl<'a> Address<'a> {
    pub(crate) fn of(uri: &'a Uri) -> Result<Self, TransportError> {
        let secure = uri.scheme() == Some(&Scheme::HTTPS);
        match uri.authority() {
            Some(authority) if secure || uri.scheme() == Some(&Scheme::HTTP) => Ok(Self {
                secure,
                authority: authority.as_str(),
            }),
            _ => Err(invalid("only absolute http and https URLs can be sent")),
        }
    }

    /// The host and, if one is written, the port: the value of a `Host` header.
    pub(crate) fn host_and_port(self) -> &'a str {
        self.authority.rsplit('@').next().unwrap_or_default()
    }
}

/// A server to connect to.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) secure: bool,
    /// An IPv6 address is in brackets.
    host: String,
    pub(crate) port: u16,
}

impl Origin {
    pub(crate) fn of(uri: &Uri) -> Result<Self, TransportError> {
        let address = Address::of(uri)?;
        let host = uri.host().unwrap_or_default();
        // `Uri` takes port 99999 for no port at all.
        let port = match address.host_and_port().strip_prefix(host) {
            Some("" | ":") if address.secure => Some(443),
            Some("" | ":") => Some(80),
            _ => uri.port_u16(),
        };
        Ok(Self {
            secure: address.secure,
            host: host.to_ascii_lowercase(),
            port: port.ok_or_else(|| invalid("the URL's port is not a number up to 65535"))?,
        })
    }

    /// The name or address, as lookups and certificates spell it.
    pub(crate) fn name(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn invalid(message: &'static str) -> TransportError {
    TransportError::new(ErrorKind::InvalidRequest, message)
}
