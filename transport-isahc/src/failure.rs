//! What libcurl's errors mean.

use reqflow_core::{ErrorKind, TransportError};

/// How far a transfer has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Connecting,
    /// The request may be on its way.
    Writing,
    /// The head of the reply is in.
    Replied,
}

/// `CURLE_WEIRD_SERVER_REPLY` and `CURLE_TOO_LARGE`, for which the binding has no predicates.
const MALFORMED_REPLY: [i64; 2] = [8, 100];

pub(crate) fn no_reply() -> TransportError {
    let message = "the connection closed before the server replied";
    TransportError::new(ErrorKind::Connection, message)
}

pub(crate) fn no_socket(cause: &std::io::Error) -> TransportError {
    TransportError::new(
        ErrorKind::Connect,
        format!("could not open a socket: {cause}"),
    )
}

pub(crate) fn explain(error: &curl::Error, progress: Progress) -> TransportError {
    let detail = error.extra_description().unwrap_or(error.description());
    let fail = |kind, what: &str| TransportError::new(kind, format!("{what}: {}", plain(detail)));
    // libcurl files most of rustls's complaints under "failure when receiving data".
    let from_rustls = detail.starts_with("rustls_connection_process_new_packets");

    if error.is_couldnt_resolve_proxy() {
        // The detail can quote the proxy's URL, password included.
        let message = "the proxy's URL is malformed, or its name did not resolve";
        TransportError::new(ErrorKind::Connect, message)
    } else if error.is_couldnt_resolve_host() || detail.starts_with("Resolving timed out") {
        TransportError::new(ErrorKind::Dns, detail)
    } else if error.is_url_malformed() {
        fail(ErrorKind::InvalidRequest, "bad URL")
    } else if error.is_peer_failed_verification() {
        fail(ErrorKind::Tls, "the server's certificate is not trusted")
    } else if error.is_ssl_certproblem() || error.is_ssl_cacert_badfile() {
        fail(ErrorKind::Tls, "the TLS settings cannot be used")
    } else if from_rustls && progress != Progress::Replied {
        fail(ErrorKind::Tls, "the TLS handshake failed")
    } else if progress == Progress::Connecting {
        let failure = fail(ErrorKind::Connect, "could not connect");
        if detail.starts_with("CONNECT tunnel failed, response 4") {
            return failure.permanent();
        }
        failure
    } else if detail.starts_with("rustls") {
        // The detail tells of the first failure, and the code may be that of one it led to.
        fail(ErrorKind::Connection, "the connection broke")
    } else if MALFORMED_REPLY.contains(&error.code().into())
        || error.is_unsupported_protocol()
        || error.is_bad_content_encoding()
        || detail.starts_with("Too large response headers")
        || detail.contains("chunk") && !error.is_partial_file()
    {
        fail(ErrorKind::Protocol, "the reply is not valid HTTP")
    } else if error.is_got_nothing() || error.is_send_fail_rewind() {
        no_reply()
    } else {
        fail(ErrorKind::Connection, "the connection broke")
    }
}

/// Drops the name of the C function that failed.
fn plain(detail: &str) -> &str {
    match detail.split_once(": ") {
        Some((function, rest)) if function.starts_with("rustls") => rest,
        _ => detail,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_tls_connection_is_transient_whatever_its_code() {
        for code in [
            curl_sys::CURLE_WRITE_ERROR,
            curl_sys::CURLE_UNSUPPORTED_PROTOCOL,
        ] {
            let mut error = curl::Error::new(code);
            error.set_extra("rustls: peer closed TCP connection".into());
            assert!(explain(&error, Progress::Writing).is_transient());
        }
    }
}
