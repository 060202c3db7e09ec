//! The stated limits on URLs, heads and redirects, from both sides. Those on bodies are with bodies.

use std::iter;

use reqflow::ErrorKind;
use reqflow_tests::{Reply, Server};

use crate::harness::{Case, Sending, each_protocol, last, ok};

on_every_pair!(
    the_longest_url_arrives_and_a_longer_one_is_not_sent,
    a_head_within_the_limits_is_accepted,
    a_head_that_never_ends_is_refused,
    ten_redirects_are_followed_and_no_more,
);

async fn the_longest_url_arrives_and_a_longer_one_is_not_sent(case: Case) {
    let (client, server) = (case.client(), Server::start(ok));
    let root = server.url("/");
    let url = |length: usize| format!("{root}{}", "x".repeat(length - root.len()));

    client.success(url(65_534)).await;
    let error = client.failure(url(65_535)).await;

    assert_eq!(server.url(last(&server).target), url(65_534));
    assert_eq!(error.kind(), ErrorKind::InvalidRequest);
    assert!(error.to_string().contains("65534"), "{error}");
    assert_eq!(server.requests().len(), 1);
}

async fn a_head_within_the_limits_is_accepted(case: Case) {
    let client = case.client();
    for (count, length) in [(4900, 1), (120, 1000), (1, 60_000)] {
        let headers = move || (0..count).map(move |n| (format!("x-{n}"), "v".repeat(length)));
        let add = |reply: Reply, (name, value): (String, String)| reply.header(&name, value);
        for server in each_protocol(move |_| headers().fold(Reply::ok("ok"), add)) {
            let reply = client.success(server.url("/")).await;

            assert!(headers().all(|(name, value)| reply.headers()[name] == value));
        }
    }
}

async fn a_head_that_never_ends_is_refused(case: Case) {
    const HEAD: &str = "HTTP/1.1 200 OK\r\n";
    const TRAILERS: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n0\r\n";
    let client = case.client();
    for (start, again) in [
        (HEAD, "x: v\r\n"),
        (HEAD, "one long line"),
        (TRAILERS, "x: v\r\n"),
        ("", "HTTP/1.1 103 Early Hints\r\nx: v\r\n\r\n"),
    ] {
        let chunks = iter::once(start.to_owned()).chain(iter::repeat(again.repeat(1000)));
        let server = Server::start(move |_| Reply::raw("").chunks(chunks.clone()));

        let error = client.failure(server.url("/")).await;

        let seen = (error.kind(), server.hits("/"));
        assert_eq!(seen, (ErrorKind::Protocol, 1), "{again:?}: {error}");
    }
}

async fn ten_redirects_are_followed_and_no_more(case: Case) {
    let client = case.client();
    let server = Server::start(|request| match request.path()[1..].parse().unwrap() {
        0_u8 => Reply::ok("ok"),
        left => Reply::redirect(302, format!("/{}", left - 1)),
    });

    client.success(server.url("/10")).await;
    let error = client.failure(server.url("/11")).await;

    assert_eq!((error.kind(), server.hits("/0")), (ErrorKind::Redirect, 1));
    assert!(error.to_string().contains("10"), "{error}");
}
