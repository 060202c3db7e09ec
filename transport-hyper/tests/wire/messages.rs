//! What goes on the wire, and what a reply holds on to.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{join, join_all, try_join_all};
use http::Request;
use reqflow_core::{ErrorKind, Exchange, Transport};
use reqflow_tests::{Certificate, Fault, Gate, Reply, Server, ServerBuilder};
use tokio::task::unconstrained;

use crate::rig::{Rig, capped, config, http2_server, plain_and_tls, until};

#[tokio::test]
async fn the_stated_length_is_the_true_one() {
    for kind in [Server::builder(), http2_server()] {
        let server = kind.start(|_| Reply::ok("hi"));
        let rig = Rig::new(&config());
        let empty = Request::post(server.url("/")).body(Bytes::new());
        let misstated = Request::post(server.url("/")).header("content-length", "2");

        rig.send(empty.unwrap()).await.unwrap();
        let misstated = misstated.body("whole".into());
        rig.send(misstated.unwrap()).await.unwrap();

        let seen = server.requests();
        assert_eq!(seen[0].header("content-length"), Some("0"));
        assert_eq!(seen[1].text(), "whole");
    }
}

#[tokio::test]
async fn large_bodies_arrive_intact_both_ways() {
    let tls = Server::builder().tls(Certificate::Good);
    let large: Bytes = (0..5_000_000_u32).map(|at| (at % 251) as u8).collect();
    for kind in [Server::builder(), tls, http2_server()] {
        let server = kind.start(|request| Reply::ok(request.body.clone()));
        let request = Request::put(server.url("/")).body(large.clone()).unwrap();

        let reply = Rig::new(&config()).send(request).await.unwrap();

        assert!(*reply.body() == large);
    }
}

#[tokio::test]
async fn requests_arrive_whole_through_a_socket_that_is_often_full() {
    let tls = Server::builder().tls(Certificate::Good);
    for kind in [Server::builder(), tls, http2_server()] {
        let server = kind.start(|request| Reply::ok(request.body.clone()));
        let rig = Rig::new(&config());
        rig.runtime.limit_writes(50);
        for (method, length) in [("PUT", 0), ("PUT", 3000), ("PUT", 9000), ("POST", 100)] {
            let body: Bytes = (0..length).map(|at| (at % 251) as u8).collect();
            let request = || Request::builder().method(method).uri(server.url("/"));
            let send = |_| rig.send(request().body(body.clone()).unwrap());

            // Several, since only a request that has company is held for a burst.
            let replies = try_join_all((0..10).map(send)).await.unwrap();

            assert!(replies.iter().all(|reply| *reply.body() == body));
        }
        assert!(rig.runtime.dialled() <= 10);
    }
}

fn has_io_uring() -> bool {
    cfg_select! {
        all(
            feature = "io-uring",
            target_os = "linux",
            any(target_arch = "x86_64", target_arch = "aarch64")
        ) => {
            let ring: std::io::Result<io_uring::IoUring> =
                io_uring::IoUring::builder().setup_submit_all().build(1);
            ring.is_ok()
        }
        _ => { false }
    }
}

/// Each connection has had two replies, so the pool trusts it with a POST.
async fn echo_with_idle_connections(kind: ServerBuilder, count: usize) -> (Server, Rig) {
    let gate = Gate::new();
    let held = gate.clone();
    let server = kind.start(move |request| Reply::ok(request.body.clone()).after(&held));
    let rig = Rig::new(&config());
    let warm = || rig.get_all(vec![server.url("/warm"); count]);
    join(warm(), async {
        until("each has a connection", || server.in_flight() == count).await;
        gate.open();
    })
    .await;
    warm().await;
    (server, rig)
}

#[tokio::test]
async fn a_burst_arrives_whole_and_once_and_goes_through_io_uring_if_it_can() {
    // The first leaves alone. A ring takes 16 at a time, and would leave a few more to their corks.
    const REQUESTS: usize = 1 + 9 * 16;
    for kind in plain_and_tls() {
        let (server, rig) = echo_with_idle_connections(kind, REQUESTS).await;
        let writes = rig.runtime.writes();
        let echo = async |at: usize| {
            let body = Bytes::from(format!("{at} ").repeat(at));
            let request = [Request::put, Request::post][at % 2](server.url("/"));
            let reply = rig.send(request.body(body.clone()).unwrap()).await;
            assert_eq!(*reply.unwrap().body(), body);
        };

        // Or tokio would make this one task yield in the middle of the burst.
        unconstrained(join_all((0..REQUESTS).map(echo))).await;

        assert_eq!(server.hits("/"), REQUESTS);
        let writes = rig.runtime.writes() - writes;
        if has_io_uring() {
            assert_eq!(
                writes, 1,
                "only the first is not held, since it starts alone"
            );
        } else {
            assert!(writes >= REQUESTS);
        }
    }
}

#[tokio::test]
async fn posts_whose_connections_close_while_they_wait_for_a_burst_are_proven_unsent() {
    for (count, fault) in [(2, Fault::Close), (20, Fault::HangUp), (20, Fault::Reset)] {
        for kind in plain_and_tls() {
            let (server, rig) = echo_with_idle_connections(kind, 1 + count).await;
            let mut first = pin!(rig.get(server.url("/alone")));
            assert!(first.as_mut().now_or_never().is_none());
            let posts = join_all((0..count).map(|_| rig.post(server.url("/pay"))));
            let mut posts = pin!(unconstrained(posts));
            assert!(posts.as_mut().now_or_never().is_none());

            // This blocks the runtime's only thread, so the burst cannot leave before it.
            server.break_connections(fault);

            let sent = Exchange::new(Arc::new(rig.runtime.clone()), false);
            sent.writing();
            for result in posts.await {
                assert!(!result.unwrap_err().may_have_run(&sent), "{fault:?}");
            }
            assert_eq!(server.hits("/pay"), 0);
        }
    }
}

#[tokio::test]
async fn a_request_that_is_dropped_before_it_leaves_is_not_sent_and_holds_no_socket() {
    let server = Server::start(|_| Reply::ok("hi"));
    let rig = Rig::new(&config());
    rig.get_all([server.url("/"), server.url("/")]).await;
    let mut other = pin!(rig.get(server.url("/other")));
    assert!(other.as_mut().now_or_never().is_none());

    assert!(rig.get(server.url("/dropped")).now_or_never().is_none());

    assert_eq!(rig.runtime.open(), 1);
    other.await.unwrap();
    rig.get(server.url("/last")).await.unwrap();
    assert_eq!(server.hits("/dropped"), 0);
}

#[tokio::test]
async fn a_reply_with_very_many_headers_is_whole_and_its_request_is_sent_once() {
    let server = Server::builder().tls(Certificate::Good).start(|request| {
        let count: usize = request.path()[1..].parse().unwrap();
        let reply = Reply::ok(vec![b'x'; 200_000]);
        (0..count).fold(reply, |reply, at| reply.header(&format!("x-{at}"), "v"))
    });
    let rig = Rig::new(&config());

    for (method, count, length) in [
        ("POST", 1, 200_000),
        ("POST", 3000, 200_000),
        ("HEAD", 101, 0),
        ("GET", 1, 200_000),
    ] {
        let request = Request::builder().method(method);
        let request = request.uri(server.url(format!("/{count}")));
        let reply = rig.send(request.body(Bytes::new()).unwrap()).await.unwrap();

        assert_eq!(reply.headers()[format!("x-{}", count - 1)], "v");
        assert_eq!(reply.body().len(), length);
    }
    let too_many = rig.get(server.url("/6000")).await.unwrap_err();

    assert_eq!(too_many.kind(), ErrorKind::Protocol);
    assert_eq!(server.requests().len(), 5);
}

#[tokio::test]
async fn a_request_that_waits_for_a_socket_is_known_to_be_unsent() {
    let gate = Gate::new();
    let server = Server::start(move |_| Reply::ok("hi").after(&gate));
    let rig = Rig::new(&capped(1));
    let new_exchange = || Exchange::new(Arc::new(rig.runtime.clone()), false);
    let (first, second) = (new_exchange(), new_exchange());
    let request = || {
        Request::post(server.url("/"))
            .body(Default::default())
            .unwrap()
    };

    tokio::select! {
        biased;
        _ = rig.transport.send(request(), &first) => unreachable!("the gate is shut"),
        _ = rig.transport.send(request(), &second) => unreachable!("it has no socket"),
        () = until("one arrives", || server.in_flight() == 1) => {}
    }

    assert!(first.may_have_sent());
    assert!(!second.may_have_sent());
}

#[tokio::test]
async fn urls_that_cannot_be_sent_are_refused_without_dialling() {
    let rig = Rig::new(&config());
    for url in ["/relative", "ftp://127.0.0.1/", "http://127.0.0.1:99999/"] {
        let error = rig.get(url).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidRequest, "{url}");
    }
    assert_eq!(rig.runtime.dialled(), 0);
}
