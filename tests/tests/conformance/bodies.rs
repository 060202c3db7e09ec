//! Bodies that are cut short, never end, are absent, or are not wanted.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use reqflow::http::Version;
use reqflow::{Bytes, ErrorKind, Request, Verdict};
use reqflow_tests::{Fault, Received, Reply, Server};

use crate::harness::{BRIEF, Case, Sending, each_protocol, last, until};

on_every_pair!(
    long_bodies_arrive_whole_on_one_connection,
    a_long_body_that_is_cut_is_an_error,
    a_large_body_arrives_whole,
    a_cut_body_is_an_error_and_is_retried_if_idempotent,
    an_http2_body_that_ends_before_its_length_is_an_error,
    the_cap_on_a_body_is_exact,
    an_endless_body_stops_at_the_cap,
    a_trickling_body_times_out,
    a_reply_that_has_no_body_succeeds_whatever_its_headers_say,
    a_small_discarded_body_keeps_its_connection,
    a_small_body_does_not_keep_the_read_buffer_alive,
    a_large_discarded_body_is_not_downloaded,
);

// libcurl reads no further than a stated length, and leaves the rest for the next request.
on_hyper!(a_long_body_leaves_no_doubtful_connection_in_the_pool);

/// Bytes in which a lost, repeated or misplaced chunk shows.
pub(crate) fn pattern(length: usize) -> Bytes {
    let words = (0..length.div_ceil(4) as u32).flat_map(u32::to_le_bytes);
    words.take(length).collect()
}

/// A body without end, and a count of the bytes that the server has taken from it.
pub(crate) fn endless() -> (impl Fn(&Received) -> Reply + Clone, Arc<AtomicUsize>) {
    static CHUNK: [u8; 1 << 14] = [b'x'; 1 << 14];
    let taken = Arc::new(AtomicUsize::new(0));
    let counter = taken.clone();
    let handler = move |_: &Received| {
        let counter = counter.clone();
        counter.store(0, SeqCst);
        Reply::status(200).chunks(iter::repeat_with(move || {
            counter.fetch_add(CHUNK.len(), SeqCst);
            &CHUNK[..]
        }))
    };
    (handler, taken)
}

/// More than sockets and HTTP/2 windows can hold between a server and a client that is not reading.
pub(crate) const BUFFERED: usize = 48 << 20;

async fn a_large_body_arrives_whole(case: Case) {
    let (client, body) = (case.client(), pattern(3_000_001));
    for server in each_protocol(|request| match request.path() {
        "/sized" => Reply::ok(request.body.clone()),
        _ => Reply::status(200).chunks([request.body.slice(..7), request.body.slice(7..)]),
    }) {
        for path in ["/sized", "/chunked"] {
            let echo = client
                .success(Request::post(server.url(path)).body(body.clone()))
                .await;

            assert!(echo.body() == &body, "{path}: {} bytes", echo.body().len());
        }
    }
}

async fn long_bodies_arrive_whole_on_one_connection(case: Case) {
    let client = case.client_without_retries();
    for server in each_protocol(|request| Reply::ok(pattern(request.path()[1..].parse().unwrap())))
    {
        for length in [65_535, 65_536, 100_000, 100, 3 << 20, 100_000, 100_000, 100] {
            let reply = client.success(server.url(format!("/{length}"))).await;

            assert!(reply.body() == &pattern(length), "{length} bytes");
        }
        assert_eq!(server.connections(), 1);
    }
}

async fn a_long_body_that_is_cut_is_an_error(case: Case) {
    for fault in [Fault::Close, Fault::HangUp, Fault::Reset] {
        for server in each_protocol(move |_| {
            let reply = Reply::ok(pattern(299_999));
            reply.header("content-length", "300000").then(fault)
        }) {
            let error = case.client_without_retries().failure(server.url("/")).await;

            assert_eq!(error.kind(), ErrorKind::Connection, "{fault:?}: {error}");
        }
    }
}

async fn a_long_body_leaves_no_doubtful_connection_in_the_pool(case: Case) {
    const LENGTH: usize = 300_000;
    const FORGED: &str = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged";
    for (start, excess) in [
        ("HTTP/1.1 200 OK", "\r\n"),
        ("HTTP/1.1 200 OK", FORGED),
        ("HTTP/1.1 200 OK\r\nConnection: x, Close", ""),
        ("HTTP/1.0 200 OK", ""),
    ] {
        let head = format!("{start}\r\nContent-Length: {LENGTH}\r\n\r\n");
        let whole = [head.as_bytes(), &pattern(LENGTH), excess.as_bytes()].concat();
        let server = Server::start(move |_| Reply::raw(whole.clone()));
        let client = case.client_without_retries();

        for _ in 0..2 {
            let reply = client.success(server.url("/")).await;
            assert!(reply.body() == &pattern(LENGTH), "{start} {excess:?}");
        }
        assert_eq!(server.connections(), 2, "{start} {excess:?}");
    }
}

async fn a_cut_body_is_an_error_and_is_retried_if_idempotent(case: Case) {
    let client = case.client();
    for fault in [
        Fault::Close,
        Fault::HangUp,
        Fault::Reset,
        Fault::AbortStream,
    ] {
        for server in each_protocol(move |request| match (request.path(), request.visit) {
            (_, 2..) => Reply::ok("the whole"),
            ("/sized", _) => Reply::ok("the").header("content-length", "9").then(fault),
            _ => Reply::status(200).chunks(["the"]).then(fault),
        }) {
            for path in ["/sized", "/chunked"] {
                let get = client.outcome(server.url(path)).await;
                let target = format!("{path}?post");
                let post = client.failure(Request::post(server.url(&target))).await;

                assert_eq!(get.result.unwrap().body(), "the whole", "{fault:?} {path}");
                assert_eq!((server.hits(path), server.hits(&target)), (2, 1));
                // libcurl may send a GET again by itself.
                assert!(get.attempts == 2 || case.is_libcurl());
                assert_eq!(
                    (post.kind(), post.may_have_run()),
                    (ErrorKind::Connection, true)
                );
            }
        }
    }
}

async fn an_http2_body_that_ends_before_its_length_is_an_error(case: Case) {
    let server = Server::builder().http2();
    let server = server.start(|_| Reply::ok("the").header("content-length", "9"));

    let outcome = case.client().outcome(server.url("/")).await;

    assert!(
        outcome.result.is_err() && outcome.attempts == 4,
        "{outcome:?}"
    );
}

async fn the_cap_on_a_body_is_exact(case: Case) {
    let client = case.builder().max_body(100_000).build().unwrap();
    for server in each_protocol(|request| match request.path() {
        "/sized" => Reply::ok(request.body.clone()),
        _ => Reply::status(200).chunks([request.body.clone()]),
    }) {
        for path in ["/sized", "/chunked"] {
            let echo = |length| Request::put(server.url(path)).body(pattern(length));

            assert_eq!(client.success(echo(100_000)).await.body().len(), 100_000);
            assert_eq!(
                client.failure(echo(100_001)).await.kind(),
                ErrorKind::BodyTooLarge
            );
        }
    }
}

async fn an_endless_body_stops_at_the_cap(case: Case) {
    let client = case.builder().max_body(1 << 20).build().unwrap();
    let (handler, taken) = endless();
    for server in each_protocol(handler) {
        let error = client.failure(server.url("/")).await;

        assert_eq!(
            (error.kind(), server.hits("/")),
            (ErrorKind::BodyTooLarge, 1)
        );
        until("the transfer stops", || server.in_flight() == 0).await;
        assert!(taken.load(SeqCst) < BUFFERED, "{taken:?} bytes");
    }
}

async fn a_trickling_body_times_out(case: Case) {
    let client = case.client_without_retries();
    let trickle = |_: &Received| {
        Reply::status(200)
            .chunks(iter::repeat("x"))
            .trickle(BRIEF / 20)
    };
    for server in each_protocol(trickle) {
        let error = client
            .failure(Request::get(server.url("/")).timeout(BRIEF))
            .await;

        assert_eq!(error.kind(), ErrorKind::Timeout);
        until("the transfer stops", || server.in_flight() == 0).await;
    }
}

async fn a_reply_that_has_no_body_succeeds_whatever_its_headers_say(case: Case) {
    let builder = case.builder().max_body(100);
    let builder = builder.classify(|reply| (reply.status() == 304).then_some(Verdict::Accept));
    let client = builder.build().unwrap();
    for header in [("content-length", "5000"), ("content-encoding", "gzip")] {
        for server in each_protocol(move |request| {
            Reply::status(request.path()[1..].parse().unwrap()).header(header.0, header.1)
        }) {
            for request in [
                Request::head(server.url("/200")),
                Request::get(server.url("/204")),
                Request::get(server.url("/304")),
            ] {
                let outcome = client.outcome(request).await;

                // libcurl's HTTP/2 library takes a 204 with a length for a malformed reply.
                let is_http2 = last(&server).version == Version::HTTP_2;
                if case.is_libcurl()
                    && is_http2
                    && last(&server).target == "/204"
                    && header.1 == "5000"
                {
                    assert!(outcome.result.is_err());
                    continue;
                }
                let is_empty = outcome
                    .result
                    .as_ref()
                    .is_ok_and(|reply| reply.body().is_empty());
                assert!(is_empty && outcome.attempts == 1, "{header:?}: {outcome:?}");
            }
        }
    }
}

async fn a_small_discarded_body_keeps_its_connection(case: Case) {
    let client = case.client();
    for server in each_protocol(|_| Reply::ok(pattern(20_000)).header("etag", "7")) {
        for _ in 0..3 {
            let reply = client
                .success(Request::get(server.url("/")).discard_body())
                .await;

            assert!(reply.body().is_empty());
            assert_eq!(reply.headers()["etag"], "7");

            let request = Request::get(server.url("/")).status_only();
            assert!(client.success(request).await.headers().is_empty());
        }
        assert_eq!(server.connections(), 1);
    }
}

async fn a_large_discarded_body_is_not_downloaded(case: Case) {
    let client = case.client();
    let (handler, taken) = endless();
    for server in each_protocol(handler) {
        let reply = client
            .success(Request::get(server.url("/")).discard_body())
            .await;

        assert!(reply.body().is_empty());
        until("the transfer stops", || server.in_flight() == 0).await;
        assert!(taken.load(SeqCst) < BUFFERED, "{taken:?} bytes");
    }
}

async fn a_small_body_does_not_keep_the_read_buffer_alive(case: Case) {
    let client = case.client();
    for server in each_protocol(|request| match request.path() {
        "/late" => Reply::ok(pattern(100)).trickle(std::time::Duration::from_millis(5)),
        _ => Reply::ok(pattern(100)),
    }) {
        for path in ["/", "/late"] {
            let body = client.success(server.url(path)).await.into_body();

            let own = body.try_into_mut().expect("nothing shares its memory");
            assert_eq!(own.capacity(), 100);
        }
    }
}
