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

pub(crate) fn closed() -> TransportError {
    TransportError::new(ErrorKind::Connection, CLOSED)
}

/// Whether the process, or the whole system, can open no more files.
pub(crate) fn is_out_of_files(error: &io::Error) -> bool {
    // The same numbers on every Unix.
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    cfg!(unix) && matches!(error.raw_os_error(), Some(ENFILE | EMFILE))
}

pub(crate) fn head_too_large() -> TransportError {
    let message = "the reply's head is over the limit of 400 KiB or 5,000 headers";
    TransportError::new(ErrorKind::Protocol, message)
}

pub(crate) fn transfer_coding() -> TransportError {
    let message = "the reply has a Transfer-Encoding other than chunked, which was not asked for";
    TransportError::new(ErrorKind::Protocol, message)
}

pub(crate) fn http1(error: hyper::Error) -> TransportError {
    if causes(&error).any(|cause| cause.is::<TransportError>()) {
        return TransportError::new(ErrorKind::Upload, error);
    }
    let cause = causes(&error).find_map(|cause| cause.downcast_ref::<io::Error>());
    match cause {
        Some(cause) => broken(cause),
        None if error.is_parse() => protocol(&error),
        None => closed(),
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

pub(crate) fn broken(error: &io::Error) -> TransportError {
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
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage, PeerIncompatible};
    use rustls::PeerIncompatible::*;
    Some(match error.get_ref()?.downcast_ref()? {
        InvalidCertificate(fault) => certificate_fault(fault),
        AlertReceived(alert) => refusal(*alert),
        PeerIncompatible(ServerDoesNotSupportTls12Or13 | ServerTlsVersionIsDisabledByOurConfig) => {
            refusal(AlertDescription::ProtocolVersion)
        }
        InvalidMessage(_) => "the server does not speak TLS; is the URL's scheme right?".to_owned(),
        other => other.to_string(),
    })
}

fn refusal(alert: AlertDescription) -> String {
    use AlertDescription::*;
    let words = match alert {
        HandshakeFailure | InsufficientSecurity => {
            "shares no cipher with this client, as when it has only CBC ciphers or RSA key \
             exchange, which are too weak; or else it wants a client certificate"
        }
        ProtocolVersion => "speaks neither TLS 1.2 nor TLS 1.3",
        UnrecognisedName => "does not serve this name",
        CertificateRequired => "requires a client certificate",
        BadCertificate
        | UnsupportedCertificate
        | CertificateRevoked
        | CertificateExpired
        | CertificateUnknown
        | UnknownCA => "does not accept the client certificate",
        InternalError => "failed on its side, as some do for a name that they do not serve",
        other => return format!("the server refused it, with alert {}", u8::from(other)),
    };
    format!("the server {words}")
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
        InvalidPurpose | InvalidPurposeContext { .. } => "is not meant for a server",
        BadEncoding => "is malformed",
        UnsupportedSignatureAlgorithmContext { .. } => {
            "is signed in a way that is too weak or not known, such as with SHA-1"
        }
        Other(cause) if cause.0.downcast_ref() == Some(&webpki::Error::UnsupportedCertVersion) => {
            "is of X.509 version 1, which cannot list its names; the server needs one of version 3"
        }
        Revoked => "has been revoked",
        other => return format!("the certificate is not valid: {other}"),
    };
    format!("the certificate {words}")
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| cause.source())
}
