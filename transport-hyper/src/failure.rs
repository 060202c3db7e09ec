//! The libraries' errors, sorted into kinds and put in plain words.

use std::error::Error;
use std::io;

use reqflow_core::{ErrorKind, TransportError};
use rustls::{AlertDescription, CertificateError};

const CLOSED: &str = "the server closed the connection before its reply was complete";

/// A connection turned out to be closed, and none of the request was written.
pub(crate) fn stale() -> TransportError {
    TransportError::undelivered("the server closed the connection before the request was sent")
}

pub(crate) fn head_too_large() -> TransportError {
    let message = "the reply's head is over the limit of 400 KiB or 5,000 headers";
    TransportError::new(ErrorKind::Protocol, message)
}

pub(crate) fn http1(error: hyper::Error) -> TransportError {
    let cause = causes(&error).find_map(|cause| cause.downcast_ref::<io::Error>());
    match cause {
        Some(cause) => broken(cause),
        None if error.is_parse() => protocol(&error),
        None => TransportError::new(ErrorKind::Connection, CLOSED),
    }
}

fn http2(error: &h2::Error) -> TransportError {
    match (error.get_io(), error.reason()) {
        // h2 keeps only the kind and text of an I/O error, and this kind comes from TLS.
        (Some(cause), _) if cause.kind() == io::ErrorKind::InvalidData => {
            TransportError::new(ErrorKind::Tls, format!("TLS failed: {cause}"))
        }
        (Some(cause), _) => broken(cause),
        (_, Some(reason)) if error.is_remote() => TransportError::new(
            ErrorKind::Connection,
            format!("the server broke off the exchange: {reason}"),
        ),
        _ => protocol(error),
    }
}

pub(crate) fn http2_head(error: &h2::Error) -> TransportError {
    // h2 does not tell a head that is too large from one that is malformed.
    if error.is_library() {
        let message = format!("the reply's head is over 400 KiB, or is not valid HTTP: {error}");
        return TransportError::new(ErrorKind::Protocol, message);
    }
    http2(error)
}

pub(crate) fn http2_body(error: &h2::Error) -> TransportError {
    if error.is_library() && error.is_reset() {
        let message = "the reply's body does not have the length that it stated";
        return TransportError::new(ErrorKind::Connection, message);
    }
    http2(error)
}

/// The failure of a TLS handshake with `server`.
pub(crate) fn handshake(server: impl std::fmt::Display, error: &io::Error) -> TransportError {
    let (kind, cause) = match tls_cause(error) {
        Some(cause) => (ErrorKind::Tls, cause),
        None if error.kind() == io::ErrorKind::UnexpectedEof => {
            (ErrorKind::Connect, "it closed the connection".to_owned())
        }
        None => (ErrorKind::Connect, error.to_string()),
    };
    TransportError::new(kind, format!("TLS with {server} failed: {cause}")).unsent()
}

fn broken(error: &io::Error) -> TransportError {
    if let Some(cause) = tls_cause(error) {
        return TransportError::new(ErrorKind::Tls, format!("TLS failed: {cause}"));
    }
    match error.kind() {
        // How hyper reports a malformed chunk.
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => protocol(error),
        io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe => {
            TransportError::new(ErrorKind::Connection, CLOSED)
        }
        _ => TransportError::new(
            ErrorKind::Connection,
            format!("the connection broke: {error}"),
        ),
    }
}

fn protocol(error: &dyn Error) -> TransportError {
    TransportError::new(
        ErrorKind::Protocol,
        format!("the reply is not valid HTTP: {error}"),
    )
}

fn tls_cause(error: &io::Error) -> Option<String> {
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    Some(match error.get_ref()?.downcast_ref()? {
        InvalidCertificate(fault) => certificate_fault(fault),
        AlertReceived(AlertDescription::CertificateRequired) => {
            "the server requires a client certificate".to_owned()
        }
        AlertReceived(alert) => format!("the server refused it ({alert:?})"),
        InvalidMessage(_) => "the server does not speak TLS; is the URL's scheme right?".to_owned(),
        other => other.to_string(),
    })
}

fn certificate_fault(fault: &CertificateError) -> String {
    use CertificateError::*;
    let words = match fault {
        Expired | ExpiredContext { .. } => "has expired",
        NotValidYet | NotValidYetContext { .. } => "is not valid yet",
        // The last two arise when a trusted issuer merely has the same name.
        UnknownIssuer | BadSignature | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "is self-signed or has an unknown issuer"
        }
        NotValidForName | NotValidForNameContext { .. } => "is for another name",
        Revoked => "has been revoked",
        other => return format!("the certificate is not valid: {other}"),
    };
    format!("the certificate {words}")
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| cause.source())
}
