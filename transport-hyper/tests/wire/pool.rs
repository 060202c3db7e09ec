//! Reuse, the cap on sockets, fairness and closing.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join, join_all};
use futures_util::{FutureExt, poll};
use http::Request;
use reqflow_core::{Exchange, Transport};
use reqflow_tests::{Certificate, Fault, Gate, Reply, Server, ServerBuilder};

use crate::rig::{Rig, capped, config, http2_server, plain_and_tls, until};

fn each_kind() -> impl Iterator<Item = ServerBuilder> {
    plain_and_tls().into_iter().chain([http2_server()])
}

fn url_at(server: &Server, index: usize) -> String {
    let (first, other) = (server.address(), server.addresses()[index]);
    let port = |address: std::net::SocketAddr| format!(":{}", address.port());
    server.url("/").replace(&port(first), &port(other))
}

#[tokio::test]
async fn requests_in_a_row_share_one_connection() {
    for kind in each_kind() {
        let server = kind.start(|request| match request.visit % 3 {
            0 => Reply::status(204),
            1 => Reply::ok("whole"),
            _ => Reply::status(200).chunks(["in ", "pieces"]),
        });
        let rig = Rig::new(&config());
        for _ in 0..300 {
            rig.get(server.url("/")).await.unwrap();
        }
        assert_eq!(rig.runtime.dialled(), 1);
    }
}

#[tokio::test]
async fn small_and_large_uploads_share_one_connection() {
    for kind in each_kind() {
        let server = kind.start(|request| Reply::ok(request.body.clone()));
        let rig = Rig::new(&config());
        for size in [0, 10, 4096, 4097, 10, 1 << 20, 0] {
            let body: Bytes = (0..=250).cycle().take(size).collect();
            let request = Request::put(server.url("/")).body(body.clone()).unwrap();

            assert!(*rig.send(request).await.unwrap().body() == body, "{size}");
        }
        assert_eq!(rig.runtime.dialled(), 1);
    }
}

#[tokio::test]
async fn a_connection_whose_upload_was_answered_early_is_not_reused() {
    let server = Server::builder().answers_early();
    let server = server.start(|_| Reply::status(413).then(Fault::Stall));
    let rig = Rig::new(&config());
    rig.runtime.stop_writes_after(200);
    let upload = Request::put(server.url("/")).body(vec![0; 3000].into());

    assert_eq!(rig.send(upload.unwrap()).await.unwrap().status(), 413);

    assert_eq!(rig.runtime.open(), 0);
}

#[tokio::test]
async fn an_exchange_that_is_never_polled_sends_nothing() {
    for kind in each_kind() {
        let server = kind.start(|_| Reply::ok(""));
        let rig = Rig::new(&config());
        rig.get(server.url("/")).await.unwrap();
        let exchange = Exchange::new(Arc::new(rig.runtime.clone()), true);
        let request = Request::get(server.url("/unpolled")).body(Default::default());

        let unpolled = rig.transport.send(request.unwrap(), &exchange);
        rig.get(server.url("/")).await.unwrap();
        drop(unpolled);
        rig.get(server.url("/")).await.unwrap();

        assert_eq!(server.hits("/unpolled"), 0);
    }
}

#[tokio::test]
async fn a_close_that_the_runtime_has_not_seen_is_noticed_before_writing() {
    for kind in each_kind() {
        let server = kind.start(|_| Reply::ok("done"));
        let rig = Rig::new(&config());
        rig.get_all(vec![server.url("/"); 40]).await;

        // This blocks the runtime's only thread, so its reactor cannot run.
        server.break_connections(Fault::Close);

        assert_eq!(rig.post(server.url("/pay")).await.unwrap(), "done");
        assert_eq!(server.hits("/pay"), 1);
    }
}

#[tokio::test]
async fn many_hosts_fit_through_a_few_sockets() {
    for kind in each_kind() {
        let server = kind.ports(30).start(|_| Reply::ok("hi"));
        let rig = Rig::new(&capped(4));

        rig.get_all((0..120).map(|at| url_at(&server, at % 30)))
            .await;

        assert_eq!(rig.runtime.peak(), 4);
    }
}

#[tokio::test]
async fn the_idle_connections_of_hundreds_of_hosts_are_used_again_unless_they_closed() {
    let server = Server::start(|_| Reply::ok("hi"));
    let rig = Rig::with_resolver(&config(), |_: &str| Ok(vec![[127, 0, 0, 1].into()]));
    let port = server.address().port();

    for (close_first, connections) in [(false, 280), (false, 280), (true, 560)] {
        if close_first {
            server.break_connections(Fault::Close);
        }
        for host in 0..280 {
            let url = format!("http://host-{host}.test:{port}/");
            assert_eq!(rig.get(url).await.unwrap(), "hi");
        }
        assert_eq!(server.connections(), connections);
    }
}

#[tokio::test]
async fn idle_sockets_make_room_when_the_process_runs_out_of_files() {
    let server = Server::builder().ports(10).start(|_| Reply::ok("hi"));
    let rig = Rig::new(&capped(100));
    rig.runtime.limit_files(3);

    for at in 0..10 {
        assert_eq!(rig.get(url_at(&server, at)).await.unwrap(), "hi");
    }
}

#[tokio::test]
async fn a_busy_host_cannot_keep_the_only_socket() {
    for kind in each_kind() {
        let server = kind.ports(2).start(|_| Reply::ok("hi"));
        let rig = Rig::new(&capped(1));
        let (sent, other_is_done) = (Cell::new(0), Cell::new(false));
        let busy = join_all((0..8).map(|_| async {
            while !other_is_done.get() {
                rig.get(url_at(&server, 0)).await.unwrap();
                assert!(sent.replace(sent.get() + 1) < 100, "the other host starves");
            }
        }));
        let other = async {
            rig.get(url_at(&server, 1)).await.unwrap();
            other_is_done.set(true);
        };

        join(busy, other).await;

        assert_eq!(rig.runtime.peak(), 1);
    }
}

#[tokio::test]
async fn waiters_for_one_host_go_in_order_on_the_same_connection() {
    let server = Server::start(|_| Reply::ok("hi"));
    let rig = Rig::new(&capped(1));
    let paths = || (0..20).map(|at| format!("/{at}"));

    rig.get_all(paths().map(|path| server.url(path))).await;

    let requests = server.requests();
    assert!(requests.iter().map(|request| request.path()).eq(paths()));
    assert_eq!(rig.runtime.dialled(), 1);
}

#[tokio::test]
async fn requests_dropped_at_any_stage_give_their_sockets_back() {
    for kind in each_kind() {
        let server = kind.ports(3).start(|_| Reply::ok("hi"));
        let rig = Rig::new(&capped(2));
        for polls in 0..40 {
            let mut batch = rig
                .get_all((0..6).map(|at| url_at(&server, at % 3)))
                .boxed_local();
            for _ in 0..polls {
                if poll!(&mut batch).is_ready() {
                    break;
                }
                tokio::time::sleep(Duration::from_micros(1)).await;
            }
        }

        rig.get_all((0..3).map(|at| url_at(&server, at))).await;

        assert_eq!((rig.runtime.open(), rig.runtime.peak()), (2, 2));
    }
}

#[tokio::test]
async fn an_https_host_that_speaks_http1_gets_a_connection_for_each_request() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::builder().tls(Certificate::Good);
    let server = server.start(move |_| Reply::ok("hi").after(&held));
    let rig = Rig::new(&config());

    join(rig.get_all(vec![server.url("/"); 20]), async {
        until("all are in flight", || server.in_flight() == 20).await;
        gate.open();
    })
    .await;

    assert_eq!(rig.runtime.dialled(), 20);
}

#[tokio::test]
async fn idle_connections_expire() {
    for kind in each_kind() {
        let server = kind.start(|_| Reply::ok("hi"));
        let rig = Rig::new(&config());
        for _ in 0..2 {
            rig.get(server.url("/")).await.unwrap();
            assert_eq!(rig.runtime.open(), 1);

            rig.runtime.skip(Duration::from_secs(31));

            until("it closes", || rig.runtime.open() == 0).await;
        }
    }
}

#[tokio::test]
async fn dropping_the_transport_closes_its_connections_and_ends_its_tasks() {
    for kind in each_kind() {
        let server = kind.start(|_| Reply::ok("hi"));
        let rig = Rig::new(&config());
        rig.get_all(vec![server.url("/"); 5]).await;

        drop(rig.transport);

        assert_eq!(rig.runtime.open(), 0);
        let metrics = tokio::runtime::Handle::current().metrics();
        until("no task is left", || metrics.num_alive_tasks() == 0).await;
    }
}
