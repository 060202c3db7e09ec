//! What libcurl's errors mean.

use curl_sys::CURLcode;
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

// The binding has no predicates for these.
const CURLE_WEIRD_SERVER_REPLY: CURLcode = 8;
const CURLE_TOO_LARGE: CURLcode = 100;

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

    if detail.starts_with("Unsupported proxy") {
        // The detail quotes the proxy's URL, password included.
        let message = "cannot use the proxy: its URL is malformed, or its scheme is not supported";
        TransportError::new(ErrorKind::InvalidRequest, message)
    } else if error.is_couldnt_resolve_proxy() {
        TransportError::new(ErrorKind::Connect, "could not look up the proxy's name")
    } else if detail == "HTTP request too large" {
        let message = "the request's head is larger than libcurl's limit of 1 MiB";
        TransportError::new(ErrorKind::InvalidRequest, message)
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
    } else if error.code() == CURLE_TOO_LARGE || detail.starts_with("Too large response headers") {
        let message = "the reply's head is larger than libcurl's limit: \
                       5,000 headers, 300 KiB in all, 100 KiB in one line";
        TransportError::new(ErrorKind::Protocol, message)
    } else if error.code() == CURLE_WEIRD_SERVER_REPLY
        || error.is_unsupported_protocol()
        || error.is_bad_content_encoding()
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
