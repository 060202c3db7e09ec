//! Connections that are reused, go stale, break, fall silent or run short.

use std::net::TcpListener;

use reqflow::{ErrorKind, Request, Retry};
use reqflow_tests::{Fault, Gate, Received, Reply, Server};

use crate::harness::{BRIEF, Case, Sending, child_input, each_protocol, last, ok, until};

on_every_pair!(
    a_connection_is_reused,
    a_post_that_was_read_and_not_answered_is_never_sent_again,
    a_get_that_was_not_answered_is_sent_once_for_each_attempt,
    a_post_that_times_out_is_never_sent_again,
    one_timeout_retires_a_silent_connection,
    a_post_that_cannot_connect_is_retried,
    a_silent_handshake_leaves_a_post_unsent,
    requests_wait_their_turn_for_a_socket,
    a_cap_of_no_sockets_is_refused_at_once,
);

// libcurl does not look at a connection that it has used in the last second.
on_hyper!(a_connection_closed_while_idle_costs_no_retry);

const BREAKS: [Fault; 3] = [Fault::Close, Fault::HangUp, Fault::Reset];

/// Fails with `fault`, except on the path that warms a connection up.
fn failing(fault: Fault) -> impl Fn(&Received) -> Reply + Clone {
    move |request| match request.path() {
        "/warm" => ok(request),
        _ => Reply::fault(fault),
    }
}

async fn a_connection_is_reused(case: Case) {
    let client = case.client();
    for server in each_protocol(ok) {
        for _ in 0..5 {
            client.success(server.url("/")).await;
            client
                .success(Request::post(server.url("/")).body("x"))
                .await;
        }
        // isahc has one pool for requests with a body, and one for those without.
        assert_eq!(server.connections(), if case.is_libcurl() { 2 } else { 1 });
    }
}

async fn a_connection_closed_while_idle_costs_no_retry(case: Case) {
    let client = case.client_without_retries();
    for server in each_protocol(ok) {
        client.success(server.url("/warm")).await;
        for fault in BREAKS {
            for request in [Request::get, Request::post] {
                let (request, before) = (request(server.url("/")), server.hits("/"));
                server.break_connections(fault);

                let outcome = client.outcome(request).await;

                assert!(outcome.result.is_ok(), "after {fault:?}: {outcome:?}");
                assert_eq!((outcome.attempts, server.hits("/")), (1, before + 1));
            }
        }
        assert_eq!(server.connections(), 7);
    }
}

async fn a_post_that_was_read_and_not_answered_is_never_sent_again(case: Case) {
    for server in BREAKS.map(failing).into_iter().flat_map(each_protocol) {
        for reused in [false, true] {
            let url = |name| server.url(format!("/{name}?reused={reused}"));
            for request in [
                Request::post(url("post")).body("pay"),
                Request::post(url("empty")),
                Request::get(url("sms")).idempotent(false),
            ] {
                let body = request.body_bytes().clone();
                // A new one, since a client that has seen connections break is slow to reuse them.
                let client = case.client();
                let mut warm = None;
                if reused {
                    let twin = Request::new(request.method().clone(), server.url("/warm"));
                    client.success(twin.body(body.clone())).await;
                    warm = Some(last(&server).connection);
                }

                let error = client.failure(request).await;

                let Received {
                    target, connection, ..
                } = last(&server);
                assert_eq!(server.hits(&target), 1, "{target}");
                // isahc gives a new connection to one that libcurl could otherwise send again.
                let can_reuse = !case.is_libcurl() || !body.is_empty();
                assert_eq!(warm == Some(connection), reused && can_reuse, "{target}");
                assert_eq!(error.kind(), ErrorKind::Connection, "{target}: {error:?}");
                assert!(error.may_have_run(), "{target}");
            }
        }
    }
}

async fn a_get_that_was_not_answered_is_sent_once_for_each_attempt(case: Case) {
    let client = case.client();
    for server in each_protocol(failing(Fault::HangUp)) {
        client.success(server.url("/warm")).await;

        let outcome = client.outcome(server.url("/")).await;

        // libcurl sends it again by itself when the connection that it reused dies.
        let hits = if case.is_libcurl() { 4..=8 } else { 4..=4 };
        assert_eq!(outcome.attempts, 4);
        assert!(hits.contains(&server.hits("/")), "{}", server.hits("/"));
        assert_eq!(outcome.result.unwrap_err().kind(), ErrorKind::Connection);
    }
}

async fn a_post_that_times_out_is_never_sent_again(case: Case) {
    let client = case.client();
    for server in each_protocol(failing(Fault::Stall)) {
        client.success(server.url("/warm")).await;

        let error = client
            .failure(Request::post(server.url("/")).timeout(BRIEF))
            .await;

        assert_eq!(
            (error.kind(), error.may_have_run()),
            (ErrorKind::Timeout, true)
        );
        until("the post arrives", || server.hits("/") > 0).await;
        assert_eq!(server.hits("/"), 1);
    }
}

async fn one_timeout_retires_a_silent_connection(case: Case) {
    let client = case.client_without_retries();
    for server in each_protocol(ok) {
        client.success(server.url("/warm")).await;
        server.break_connections(Fault::Freeze);

        let error = client
            .failure(Request::get(server.url("/")).timeout(BRIEF))
            .await;
        let later = client.batch(vec![server.url("/"); 8]).try_all().await;

        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert_eq!(later.unwrap().len(), 8);
        let closed = || server.connections() - server.open_connections();
        // isahc leaves a silent HTTP/2 connection to expire.
        if !case.is_libcurl() {
            until("the silent connection is closed", || closed() > 0).await;
        }
    }
}

async fn a_post_that_cannot_connect_is_retried(case: Case) {
    // Bound but not listening: it refuses, and no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());

    let outcome = case.client().outcome(Request::post(url)).await;

    let error = outcome.result.unwrap_err();
    assert_eq!(
        (error.kind(), error.may_have_run()),
        (ErrorKind::Connect, false)
    );
    assert_eq!(outcome.attempts, 4);
}

async fn a_silent_handshake_leaves_a_post_unsent(case: Case) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let post = Request::post(url).body("pay").retry(Retry::times(0));
    let impatient = case.client_with(|config| config.connect_timeout = BRIEF);

    let by_connect_timeout = impatient.failure(&post).await;
    let by_timeout = case.client().failure(post.timeout(BRIEF)).await;

    let kind = by_connect_timeout.kind();
    assert!(
        matches!(kind, ErrorKind::Connect | ErrorKind::Timeout),
        "{kind}"
    );
    assert_eq!(by_timeout.kind(), ErrorKind::Timeout);
    assert!(!by_connect_timeout.may_have_run() && !by_timeout.may_have_run());
}

async fn requests_wait_their_turn_for_a_socket(case: Case) {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::start(move |request| ok(request).after(&held));
    // isahc keeps half of the sockets for other requests than these.
    let sockets = if case.is_libcurl() { 8 } else { 4 };
    let client = case.client_with(|config| config.max_sockets = sockets);
    let release = async {
        until("the sockets are in use", || server.in_flight() >= 4).await;
        smol::Timer::after(BRIEF).await;
        gate.open();
    };

    let batch = client.batch(vec![server.url("/"); 40]).try_all();
    let (replies, ()) = smol::future::zip(batch, release).await;

    assert_eq!((replies.unwrap().len(), server.peak_in_flight()), (40, 4));
}

async fn a_cap_of_no_sockets_is_refused_at_once(case: Case) {
    let built = case.builder_with(|config| config.max_sockets = 0).build();

    assert_eq!(built.unwrap_err().kind(), ErrorKind::InvalidRequest);
}

#[cfg(unix)]
on_every_pair!(idle_sockets_make_room_under_a_low_file_limit);

#[cfg(unix)]
async fn idle_sockets_make_room_under_a_low_file_limit(case: Case) {
    if let Some(ports) = child_input() {
        rlimit::Resource::NOFILE.set(1024, 1024).unwrap();
        let urls = ports
            .split(' ')
            .map(|port| format!("http://127.0.0.1:{port}/"));
        let client = case.client_without_retries();
        client
            .batch(urls)
            .concurrency(1000)
            .try_all()
            .await
            .unwrap();
        return;
    }
    let server = Server::builder().ports(3000).start(ok);
    let ports = server.addresses().iter().map(|at| at.port().to_string());

    case.run_child(&ports.collect::<Vec<_>>().join(" "), &[]);

    assert_eq!(server.hits("/"), 3000);
}
