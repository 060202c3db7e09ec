//! Rates, as the server counts them, while connections open and replies are slow.

use std::time::Duration;

use reqflow::{Client, Limits, Rate, Request, Scope};
use reqflow_tests::{Certificate, Gate, Received, Server};
use smol::future::zip;

use crate::harness::{Case, each_protocol, ok, until};

on_every_pair!(
    slow_handshakes_do_not_bunch_requests_up,
    a_request_on_an_open_connection_does_not_hold_the_rate_until_its_reply,
    a_rate_loses_nothing_to_a_server_that_closes_after_each_reply,
);

const SECOND: Duration = Duration::from_secs(1);

/// No connection runs out of time within a test.
fn limited(case: Case, rate: Rate) -> Client {
    let builder = case.builder_with(|config| config.connect_timeout = 100 * SECOND);
    builder.limits(Limits::new().rate(rate)).build().unwrap()
}

async fn slow_handshakes_do_not_bunch_requests_up(case: Case) {
    const QUOTA: usize = 4;
    let check = async |request: fn(String) -> Request| {
        let tls = Server::builder().tls(Certificate::Good);
        for builder in [tls, Server::builder().http2()] {
            let server = builder.slow_to_accept(SECOND).start(ok);
            let client = limited(case, Rate::per_second(QUOTA as u64));

            let requests = vec![request(server.url("/")); 2 * QUOTA];
            client.batch(requests).try_all().await.unwrap();

            // A busy machine makes the server late to read its clock, but not by this much.
            for run in server.requests().windows(QUOTA + 1) {
                let span = run[QUOTA].at - run[0].at;
                assert!(span > SECOND * 3 / 4, "over the quota within {span:?}");
            }
        }
    };
    let post = |url| Request::post(url).body("pay");
    zip(check(Request::get), check(post)).await;
}

async fn a_request_on_an_open_connection_does_not_hold_the_rate_until_its_reply(case: Case) {
    const COUNT: usize = 6;
    let gates = [(); 6].map(|()| Gate::new());
    let held = gates.clone();
    let at_its_gate = move |request: &Received| {
        ok(request).after(&held[request.path()[1..].parse::<usize>().unwrap()])
    };
    let mut gates = gates.iter().enumerate();
    for server in each_protocol(at_its_gate) {
        let client = limited(case, Rate::per_second(1000));
        let mut all_in_flight_at_once = async || {
            let (number, gate) = gates.next().unwrap();
            let path = format!("/{number}");
            let replies = client.batch(vec![server.url(&path); COUNT]).try_all();
            let release = async {
                until("all have arrived", || server.hits(&path) == COUNT).await;
                gate.open();
            };
            zip(replies, release).await.0.unwrap();
        };
        all_in_flight_at_once().await;

        let half = Limits::new().rate(Rate::new(COUNT as u64 / 2, SECOND / 5));
        client.set_limits(Scope::Client, half).unwrap();
        all_in_flight_at_once().await;
    }
}

async fn a_rate_loses_nothing_to_a_server_that_closes_after_each_reply(case: Case) {
    let builder = Server::builder().tls(Certificate::Good);
    let server = builder.closes_after(1, SECOND / 20).start(ok);
    let client = limited(case, Rate::per_second(50));

    let batch = client.batch(vec![server.url("/"); 40]).concurrency(1);

    batch.try_all().await.unwrap();
    assert_eq!(server.hits("/"), 40);
}
