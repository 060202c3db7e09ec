//! What isahc's errors mean. It passes on libcurl's code, and none of its details.

use std::error::Error as _;

use reqflow_core::{BoxError, ErrorKind, TransportError};

// The binding has no predicates for these.
const WEIRD_SERVER_REPLY: i64 = 8;
const TOO_LARGE: i64 = 100;

pub(crate) fn invalid(why: impl Into<BoxError>) -> TransportError {
    TransportError::new(ErrorKind::InvalidRequest, why)
}

/// A failure of the last connection that libcurl tried. Unless the transfer `is_overdue`, the only
/// timer that can have fired is the one for connecting.
pub(crate) fn before_reply(error: &isahc::Error, is_overdue: bool) -> TransportError {
    use ErrorKind::{Connect, Dns, InvalidRequest, Timeout, Tls};
    let Some(cause) = cause(error) else {
        return broken(error);
    };
    let (kind, message) = match cause {
        _ if cause.is_operation_timedout() && is_overdue => {
            return TransportError::new(Timeout, "the server fell silent");
        }
        _ if cause.is_operation_timedout() => (Connect, "connecting timed out"),
        _ if cause.is_couldnt_resolve_host() => (Dns, "could not look up the host's name"),
        _ if cause.is_couldnt_resolve_proxy() => (Connect, "could not look up the proxy's name"),
        _ if cause.is_couldnt_connect() => (Connect, "could not connect to the host or its proxy"),
        _ if cause.is_url_malformed() => (InvalidRequest, "libcurl cannot use the URL"),
        _ if cause.is_peer_failed_verification() => (
            Tls,
            "the certificate has expired, is for another name, or has an unknown issuer",
        ),
        _ if cause.is_ssl_certproblem() || cause.is_ssl_cacert_badfile() => {
            (Tls, "the TLS settings cannot be used")
        }
        // A server that restarts in a handshake gets the same code as one that speaks no TLS.
        _ if cause.is_ssl_connect_error() => (Connect, "the TLS handshake failed or was cut off"),
        _ => return broken(error),
    };
    TransportError::new(kind, message).unsent()
}

/// A failure that proves nothing about the request.
pub(crate) fn broken(error: &isahc::Error) -> TransportError {
    let Some(cause) = cause(error) else {
        return TransportError::new(
            ErrorKind::Connection,
            format!("the transfer failed: {error}"),
        );
    };
    let code = i64::from(cause.code());
    if code == TOO_LARGE {
        let message = "a head is larger than libcurl's limit: for a reply, \
                       5,000 headers, 300 KiB in all and 100 KiB in one line";
        TransportError::new(ErrorKind::Protocol, message)
    } else if cause.is_operation_timedout() {
        let message = "the body came at under a byte a second, which libcurl takes for silence";
        TransportError::new(ErrorKind::Timeout, message)
    } else if cause.is_write_error() || cause.is_unsupported_protocol() {
        // libcurl's rustls back end gives these codes to some lost connections too.
        let message = "the reply's head cannot be read, or its TLS connection broke";
        TransportError::new(ErrorKind::Connection, message)
    } else if code == WEIRD_SERVER_REPLY || cause.is_bad_content_encoding() {
        TransportError::new(ErrorKind::Protocol, "the reply is not valid HTTP")
    } else if cause.is_got_nothing() || cause.is_send_fail_rewind() {
        let message = "the connection closed before the server replied";
        TransportError::new(ErrorKind::Connection, message)
    } else {
        let message = format!("the connection broke: {}", cause.description());
        TransportError::new(ErrorKind::Connection, message)
    }
}

fn cause(error: &isahc::Error) -> Option<&curl::Error> {
    error.source()?.downcast_ref()
}
