//! Certificates: the server's, which are verified, and the client's.

use reqflow::{ErrorKind, Identity, Request, Retry};
use reqflow_tests::{Certificate, Server, client_identity_pem};

use crate::harness::{Case, Sending, ok};

on_every_pair!(
    a_bad_certificate_is_named_and_not_retried,
    an_authority_is_trusted_only_when_it_is_given,
    insecure_accepts_any_certificate,
    a_client_certificate_is_shown_when_it_is_given,
    a_server_that_speaks_no_tls_is_a_tls_error,
    a_handshake_that_is_cut_is_retried_even_for_a_post,
    pem_that_holds_no_certificate_is_refused_at_once,
);

// isahc does not tell why a handshake failed.
on_hyper!(a_server_that_is_too_old_is_explained_in_words);

/// Sound as PEM, but not as a certificate.
const DAMAGED: &str = "-----BEGIN CERTIFICATE-----\nMAA=\n-----END CERTIFICATE-----\n";

/// Each bad certificate, with the words of which its error must hold one.
const BAD: [(Certificate, &[&str]); 3] = [
    (Certificate::Expired, &["expired"]),
    (Certificate::SelfSigned, &["self-signed", "issuer"]),
    (Certificate::OtherName, &["name"]),
];

async fn a_bad_certificate_is_named_and_not_retried(case: Case) {
    let client = case.client();
    for (certificate, words) in BAD {
        let server = Server::builder().tls(certificate).start(ok);
        let url = format!("https://localhost:{}/", server.address().port());

        let outcome = client.outcome(Request::post(url)).await;

        let error = outcome.result.unwrap_err();
        let message = format!("{error:#}").to_lowercase();
        assert!(words.iter().any(|word| message.contains(word)), "{message}");
        assert_eq!(
            (error.kind(), error.may_have_run()),
            (ErrorKind::Tls, false)
        );
        assert_eq!(
            (outcome.attempts, server.connections(), server.hits("/")),
            (1, 1, 0)
        );
    }
}

async fn an_authority_is_trusted_only_when_it_is_given(case: Case) {
    let server = Server::builder().tls(Certificate::Good).start(ok);
    let untrusting = case.client_with(|config| config.extra_roots.clear());

    case.client().success(server.url("/")).await;
    let error = untrusting.failure(server.url("/")).await;

    assert_eq!((error.kind(), server.hits("/")), (ErrorKind::Tls, 1));
}

async fn insecure_accepts_any_certificate(case: Case) {
    let client = case.client_with(|config| config.insecure = true);
    for (certificate, _) in BAD {
        let server = Server::builder().tls(certificate).start(ok);

        assert_eq!(client.success(server.url("/")).await.body(), "ok");
    }
}

async fn a_client_certificate_is_shown_when_it_is_given(case: Case) {
    let (certificate, key) = client_identity_pem();
    let (certificate, key) = (certificate.into(), key.into());
    let known = case.client_with(|config| config.identity = Some(Identity { certificate, key }));
    let stranger = case.client();
    for builder in [Server::builder(), Server::builder().http2()] {
        let server = builder.require_client_certificate().start(ok);

        known.success(server.url("/")).await;
        let refused = stranger.outcome(server.url("/")).await;

        let error = refused.result.unwrap_err();
        assert_eq!(server.hits("/"), 1);
        // In TLS 1.3 the refusal follows the handshake, and isahc takes it for a lost connection.
        if !case.is_libcurl() {
            assert_eq!(
                (error.kind(), refused.attempts),
                (ErrorKind::Tls, 1),
                "{error:?}"
            );
        }
    }
}

/// The https URL of a server that answers one handshake with `bytes`.
fn answering(bytes: Vec<u8>) -> String {
    use std::io::{Read, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept()?;
        socket.write_all(&bytes)?;
        socket.read_to_end(&mut Vec::new())
    });
    url
}

async fn a_server_that_is_too_old_is_explained_in_words(case: Case) {
    const HANDSHAKE_FAILURE: u8 = 40;
    const PROTOCOL_VERSION: u8 = 70;
    let alerting = |alert| answering(vec![21, 3, 3, 0, 2, 2, alert]);
    let version_1 = Server::builder().tls(Certificate::Version1).start(ok);
    for (url, words) in [
        (
            alerting(HANDSHAKE_FAILURE),
            "CBC ciphers or RSA key exchange",
        ),
        (alerting(PROTOCOL_VERSION), "neither TLS 1.2 nor TLS 1.3"),
        (version_1.url("/"), "X.509 version 1"),
    ] {
        let error = case.client().failure(url).await;

        assert_eq!(error.kind(), ErrorKind::Tls);
        assert!(error.to_string().contains(words), "{error}");
    }
}

async fn a_server_that_speaks_no_tls_is_a_tls_error(case: Case) {
    let url = answering(b"HTTP/1.1 400 Bad Request\r\n\r\n".into());

    let post = Request::post(url).retry(Retry::times(0));
    let error = case.client().failure(post).await;

    // libcurl cannot tell this from a handshake that is cut.
    let kind = match case.is_libcurl() {
        true => ErrorKind::Connect,
        false => ErrorKind::Tls,
    };
    assert_eq!((error.kind(), error.may_have_run()), (kind, false));
    assert!(error.to_string().contains("TLS"), "{error}");
}

async fn a_handshake_that_is_cut_is_retried_even_for_a_post(case: Case) {
    use std::io::Read;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().take(2) {
            let _ = socket.and_then(|mut socket| socket.read(&mut [0; 4096]));
        }
    });

    let post = Request::post(url).retry(Retry::times(1));
    let outcome = case.client().outcome(post).await;

    let error = outcome.result.unwrap_err();
    assert_eq!(
        (error.kind(), error.may_have_run(), outcome.attempts),
        (ErrorKind::Connect, false, 2)
    );
}

async fn pem_that_holds_no_certificate_is_refused_at_once(case: Case) {
    let (certificate, key) = (b"not PEM".to_vec(), b"not PEM".to_vec());
    let roots = case.builder_with(|config| config.extra_roots = vec![certificate.clone()]);
    let damaged = case.builder_with(|config| config.extra_roots.push(DAMAGED.into()));
    let identity =
        case.builder_with(|config| config.identity = Some(Identity { certificate, key }));

    for builder in [roots, damaged, identity] {
        assert_eq!(
            builder.build().unwrap_err().kind(),
            ErrorKind::InvalidRequest
        );
    }
}

#[cfg(target_os = "linux")]
on_every_pair!(a_damaged_root_of_the_systems_does_not_spoil_the_others);

#[cfg(target_os = "linux")]
async fn a_damaged_root_of_the_systems_does_not_spoil_the_others(case: Case) {
    if let Some(url) = crate::harness::child_input() {
        case.client().success(url).await;
        return;
    }
    let server = Server::builder().tls(Certificate::Good).start(ok);
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, [DAMAGED, &reqflow_tests::authority_pem()].concat()).unwrap();

    let variable = ("SSL_CERT_FILE", roots.path().to_str().unwrap());
    case.run_child(&server.url("/"), &[variable]);
}
