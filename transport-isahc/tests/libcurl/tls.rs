//! The same, over TLS and HTTP/2.

use reqflow_tests::{Fault, Reply, Server, authority_pem};

use super::*;

fn trusting() -> IsahcTransport {
    transport(|config| config.extra_roots.push(authority_pem().into()))
}

#[test]
fn only_a_refused_stream_counts_as_unprocessed() {
    for (fault, may_have_run) in [
        (Fault::RefuseStream, false),
        (Fault::AbortStream, true),
        (Fault::Close, true),
        (Fault::Reset, true),
    ] {
        for (method, body) in [("POST", "x"), ("POST", ""), ("GET", "")] {
            let server = Server::builder().http2().start(move |r| match r.path() {
                "/fatal" => Reply::fault(fault),
                _ => Reply::ok("ok"),
            });
            let (transport, exchange) = (trusting(), exchange());
            block_on(fetch(&transport, request("GET", &server.url("/"), ""))).unwrap();

            let fatal = request(method, &server.url("/fatal"), body);
            let error = block_on(transport.send(fatal, &exchange)).unwrap_err();

            let case = format!("{fault:?}, {method} {body:?}: {error}");
            assert_eq!(error.may_have_run(&exchange), may_have_run, "{case}");
            assert_eq!(server.hits("/fatal"), 1, "{case}");
        }
    }
}
