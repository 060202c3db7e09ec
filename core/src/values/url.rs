//! URLs, read as a browser reads them.

use std::fmt;
use std::net::Ipv4Addr;
use std::sync::Arc;

use bytestring::ByteString;
use http::uri::{InvalidUri, Uri};
use percent_encoding::{AsciiSet, percent_decode_str, percent_encode};

/// The longest URL that `http::Uri` can hold.
const MAX_LEN: usize = u16::MAX as usize - 1;

/// An http or https URL in the form that goes on the wire: no credentials and no fragment.
#[derive(Clone)]
pub(crate) struct Url(Arc<Parts>);

struct Parts {
    text: ByteString,
    /// Slices of `text`, so that no attempt has to parse it again.
    uri: Uri,
    host_end: u16,
    port: u16,
    secure: bool,
}

/// The `user:password` that was written in a URL.
pub(crate) type UserInfo = Vec<u8>;

impl Url {
    /// Reads a URL as a person would type it. No scheme means https.
    pub(crate) fn parse(text: &str) -> Result<(Self, Option<UserInfo>), String> {
        if let Some(url) = Self::already_normal(text) {
            return Ok((url, None));
        }
        let text = text.trim();
        if text.len() > MAX_LEN {
            return Err(too_long());
        }
        let parsed = if has_scheme(text) {
            url::Url::parse(text)
        } else if text.starts_with('/') && !text.starts_with("//") {
            Err(url::ParseError::EmptyHost)
        } else {
            url::Url::parse(&format!("https://{text}"))
        };
        let parsed = parsed.map_err(|error| match error {
            // The parser says "international" even of a name with a space in it.
            url::ParseError::IdnaError => "bad URL: not a valid host name".into(),
            error => format!("bad URL: {error}"),
        })?;
        let credentials =
            (!parsed.username().is_empty() || parsed.password().is_some()).then(|| {
                let pair = format!("{}:{}", parsed.username(), parsed.password().unwrap_or(""));
                percent_decode_str(&pair).collect()
            });
        Ok((Self::from_parsed(parsed)?, credentials))
    }

    pub(crate) fn from_parsed(mut url: url::Url) -> Result<Self, String> {
        let (scheme @ ("http" | "https"), Some(port)) = (url.scheme(), url.port_or_known_default())
        else {
            return Err(format!(
                "only http and https are spoken, not {}:",
                url.scheme()
            ));
        };
        let secure = scheme == "https";
        // These fail only for URLs without a host, and an http URL has one.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        if url.as_str().len() > MAX_LEN {
            return Err(too_long());
        }
        let host_end = url[..url::Position::AfterHost].len();
        Self::new(String::from(url).into(), host_end, port, secure)
            .map_err(|error| format!("bad URL: {error}"))
    }

    fn new(text: ByteString, host_end: usize, port: u16, secure: bool) -> Result<Self, InvalidUri> {
        Ok(Self(Arc::new(Parts {
            uri: Uri::from_maybe_shared(text.as_bytes().clone())?,
            text,
            host_end: host_end as u16,
            port,
            secure,
        })))
    }

    /// Recognises the URLs that the full parser would leave unchanged, at a tenth of its cost.
    fn already_normal(text: &str) -> Option<Self> {
        let (secure, rest) = match text.strip_prefix("https://") {
            Some(rest) => (true, rest),
            None => (false, text.strip_prefix("http://")?),
        };
        let (authority, path) = rest.split_at(rest.bytes().position(|byte| byte == b'/')?);
        let default_port = if secure { 443 } else { 80 };
        let (host, port) = match authority.bytes().position(|byte| byte == b':') {
            Some(colon) => {
                let (host, digits) = (&authority[..colon], &authority[colon + 1..]);
                let port = digits.parse().ok().filter(|&port| port != default_port)?;
                digits
                    .starts_with(|c| matches!(c, '1'..='9'))
                    .then_some((host, port))?
            }
            None => (authority, default_port),
        };
        if text.len() > MAX_LEN || !is_normal_host(host) || !is_normal_path(path) {
            return None;
        }
        let host_end = text.len() - rest.len() + host.len();
        Self::new(text.into(), host_end, port, secure).ok()
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0.text
    }

    pub(crate) fn host(&self) -> Host<'_> {
        let start = if self.0.secure {
            "https://".len()
        } else {
            "http://".len()
        };
        Host {
            name: &self.0.text[start..self.0.host_end.into()],
            port: self.0.port,
        }
    }

    /// Whether only a bare word in `text`, which this was read from, says where the host is.
    pub(crate) fn has_doubtful_host(&self, text: &str) -> bool {
        let text = text.trim_start();
        if text.starts_with("https://") || text.starts_with("http://") {
            return false;
        }
        let Host { name, port } = self.host();
        let is_word = !name.trim_matches('.').contains(['.', ':']) && name != "localhost";
        // `12/comments` is read as the address 0.0.0.12.
        let is_number = name.parse::<Ipv4Addr>().is_ok() && !text.contains(name);
        (is_word || is_number) && port == 443 && !has_scheme(text) && !text.starts_with("//")
    }

    pub(crate) fn same_origin(&self, other: &Self) -> bool {
        self.0.secure == other.0.secure && self.host() == other.host()
    }

    pub(crate) fn uri(&self) -> &Uri {
        &self.0.uri
    }

    /// Resolves `reference` as a browser resolves a link on this page.
    pub(crate) fn join(&self, reference: &str) -> Result<Self, String> {
        let joined = self.to_parsed().join(reference);
        Self::from_parsed(joined.map_err(|error| format!("bad URL: {error}"))?)
    }

    pub(crate) fn to_parsed(&self) -> url::Url {
        url::Url::parse(&self.0.text).expect("a normal URL parses again")
    }
}

/// A header that holds URLs, as text: its bytes past ASCII are escaped, whatever their encoding.
pub(crate) fn escape(value: &[u8]) -> String {
    percent_encode(value, &AsciiSet::EMPTY).to_string()
}

fn too_long() -> String {
    format!("the URL is longer than {MAX_LEN} bytes")
}

/// Tells `mailto:x` and `https://x` from `host:8080/x`.
fn has_scheme(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once(':') else {
        return false;
    };
    let port = rest.split(['/', '?', '#']).next().unwrap_or("");
    let is_port = !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    !is_port
        && scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

fn is_normal_host(host: &str) -> bool {
    let bytes = host.as_bytes();
    let last_label = bytes
        .rsplit(|&byte| byte == b'.')
        .next()
        .unwrap_or_default();
    // A last label that could be a number makes the host an IPv4 address.
    if !last_label.first().is_some_and(u8::is_ascii_lowercase) {
        return host.parse::<Ipv4Addr>().is_ok();
    }
    // Punycode, which starts with `xn--`, has to be checked.
    all_pairs(bytes, |byte, next| {
        matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.') && (byte, next) != (b'-', b'-')
    })
}

fn is_normal_path(path: &str) -> bool {
    // `.` and `..` segments get resolved, even when they are escaped.
    all_pairs(path.as_bytes(), |byte, next| {
        matches!(byte, b'!' | b'$'..=b'&' | b'('..=b';' | b'=' | b'?'..=b'Z' | b'_' | b'a'..=b'z' | b'~')
            && !matches!((byte, next), (b'/', b'.' | b'%'))
    })
}

/// Whether `test` holds for every byte and the one after it, which is 0 for the last.
fn all_pairs(bytes: &[u8], test: impl Fn(u8, u8) -> bool) -> bool {
    bytes.array_windows().all(|&[byte, next]| test(byte, next))
        && bytes.last().is_none_or(|&last| test(last, 0))
}

/// The name and port that a request goes to, and that per-host limits count by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Host<'a> {
    /// In lower case and in punycode; an IPv6 address is in brackets.
    pub name: &'a str,
    /// The port in the URL, or else its scheme's.
    pub port: u16,
}

impl fmt::Display for Host<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}
