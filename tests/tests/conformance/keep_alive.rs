//! Connections that a server closes without notice, or that something on the way would drop.

use std::time::Duration;

use reqflow::{Client, Request};
use reqflow_tests::{Certificate, Fault, Received, Reply, Server};
use smol::Timer;

use crate::harness::{Case, Sending, ok};

on_every_pair!(
    few_posts_are_lost_to_a_server_that_closes_after_each_reply,
    a_server_that_closes_after_three_replies_is_soon_understood,
    no_post_is_lost_to_a_server_that_states_its_keep_alive_time,
    a_post_avoids_a_connection_that_has_been_idle_for_long,
    a_short_idle_limit_is_learnt_from_one_close,
    connections_are_reused_again_after_a_restart,
);

// isahc gives no POST a connection that has been idle for a second.
on_hyper!(a_stated_keep_alive_time_is_made_use_of);

on_every_pair!(posts_to_a_healthy_server_open_no_more_connections_than_run_at_once);

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn stating(seconds: u32) -> impl Fn(&Received) -> Reply {
    move |request| ok(request).header("keep-alive", format!("max=100, timeout={seconds}"))
}

/// Sends `count` POSTs, and says how many failed.
async fn lost(client: &Client, server: &Server, count: usize, concurrency: usize) -> usize {
    let posts = vec![Request::post(server.url("/")).body("pay"); count];
    let outcomes = client.batch(posts).concurrency(concurrency).all().await;
    outcomes.iter().filter(|it| it.result.is_err()).count()
}

async fn few_posts_are_lost_to_a_server_that_closes_after_each_reply(case: Case) {
    let tls = Server::builder().tls(Certificate::Good);
    for (builder, lag, count, concurrency) in [
        (Server::builder(), ms(0), 2000, 64),
        (Server::builder(), ms(40), 2000, 256),
        (Server::builder(), ms(2), 100, 1),
        (tls, ms(10), 64, 32),
    ] {
        let server = builder.closes_after(1, lag).start(ok);

        let lost = lost(&case.client(), &server, count, concurrency).await;

        println!("{lost} of {count} lost");
        assert!(lost <= 16);
        assert_eq!(server.hits("/"), count - lost);
    }
}

async fn a_server_that_closes_after_three_replies_is_soon_understood(case: Case) {
    let server = Server::builder().closes_after(3, ms(20)).start(ok);

    assert!(lost(&case.client(), &server, 60, 1).await <= 3);
}

async fn no_post_is_lost_to_a_server_that_states_its_keep_alive_time(case: Case) {
    let server = Server::builder().closes_idle(ms(1000), ms(400));
    let (client, server) = (case.client(), server.start(stating(1)));
    for pause in [0, 900, 1000, 1100] {
        Timer::after(ms(pause)).await;

        assert_eq!(lost(&client, &server, 500, 64).await, 0, "after {pause} ms");
    }
    Timer::after(ms(1000)).await;
    assert_eq!(client.outcome(server.url("/")).await.attempts, 1);
}

async fn a_stated_keep_alive_time_is_made_use_of(case: Case) {
    let (client, server) = (case.client(), Server::start(stating(60)));
    for pause in [0, 2000] {
        Timer::after(ms(pause)).await;

        client.success(Request::post(server.url("/"))).await;
    }
    assert_eq!(server.connections(), 1);
}

async fn a_post_avoids_a_connection_that_has_been_idle_for_long(case: Case) {
    let server = Server::builder().closes_idle(ms(2000), ms(500)).start(ok);
    let client = case.client();
    for pause in [0, 2050, 2050] {
        Timer::after(ms(pause)).await;

        client
            .success(Request::post(server.url("/")).body("pay"))
            .await;
    }
}

async fn a_short_idle_limit_is_learnt_from_one_close(case: Case) {
    let server = Server::builder().closes_idle(ms(400), ms(300)).start(ok);
    let (client, mut failures) = (case.client(), 0);
    for _ in 0..6 {
        failures += lost(&client, &server, 1, 1).await;
        Timer::after(ms(420)).await;
    }
    assert!(failures <= 1, "{failures} lost");
}

async fn connections_are_reused_again_after_a_restart(case: Case) {
    let (client, server) = (case.client(), Server::start(ok));
    client.success(server.url("/")).await;
    server.break_connections(Fault::Close);

    assert_eq!(lost(&client, &server, 200, 1).await, 0);

    assert!(server.connections() <= 3, "{}", server.connections());
}

async fn posts_to_a_healthy_server_open_no_more_connections_than_run_at_once(case: Case) {
    // Otherwise a busy machine could leave a connection idle for long enough to be given up.
    let server = Server::start(stating(60));

    assert_eq!(lost(&case.client(), &server, 2000, 64).await, 0);

    // isahc opens one for each, until it has seen the server answer twice on one.
    let most = if case.is_libcurl() { 1000 } else { 64 };
    assert!(server.connections() <= most, "{}", server.connections());
}

#[cfg(target_os = "linux")]
on_every_pair!(a_silent_connection_is_probed_within_a_minute);

#[cfg(target_os = "linux")]
async fn a_silent_connection_is_probed_within_a_minute(case: Case) {
    const KEEPALIVE_TIMER: &str = "02:";
    const TICKS_PER_SECOND: u64 = 100;
    let client = case.client();
    for server in crate::harness::each_protocol(|_| Reply::fault(Fault::Stall)) {
        let port = format!(":{:04X}", server.address().port());
        let is_due = |socket: &str| {
            let fields: Vec<_> = socket.split_whitespace().collect();
            let (remote, timer) = (fields[2], fields[5]);
            let ticks = timer.strip_prefix(KEEPALIVE_TIMER);
            let ticks = ticks.map(|ticks| u64::from_str_radix(ticks, 16).unwrap());
            remote.ends_with(&port) && ticks.is_some_and(|ticks| ticks <= 60 * TICKS_PER_SECOND)
        };
        let call = client.send(Request::post(server.url("/")));

        crate::harness::drive_until(call, "a probe is due", || {
            let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
            server.in_flight() == 1 && sockets.lines().any(is_due)
        })
        .await;
    }
}
