//! Lookups, and the race between a name's addresses.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use futures_util::future::{join, join_all};
use reqflow_core::ErrorKind;
use reqflow_tests::{Reply, Server};
use reqflow_transport_hyper::Resolver;

use crate::rig::{DEAD, Rig, capped, config, until};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// Replies in a way that makes each request connect anew.
fn server() -> Server {
    Server::start(|_| Reply::ok("hi").header("connection", "close"))
}

fn url(name: &str, server: &Server) -> String {
    format!("http://{name}:{}/", server.address().port())
}

/// A resolver that is told how many lookups came before, and its count of them.
fn counting(
    answer: impl Fn(usize) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static,
) -> (impl Resolver, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    (move |_: &str| answer(counter.fetch_add(1, SeqCst)), count)
}

#[tokio::test]
async fn a_name_is_looked_up_once_until_its_answer_is_old() {
    let (resolver, lookups) = counting(|_| Ok(vec![LOOPBACK]));
    let (server, rig) = (server(), Rig::with_resolver(&config(), resolver));

    rig.get_all(vec![url("a.test", &server); 50]).await;
    rig.get(url("a.test", &server)).await.unwrap();
    assert_eq!(lookups.load(SeqCst), 1);

    rig.runtime.skip(Duration::from_secs(61));
    rig.get(url("a.test", &server)).await.unwrap();
    assert_eq!(lookups.load(SeqCst), 2);
}

#[tokio::test]
async fn a_failed_lookup_is_transient_and_is_tried_again() {
    let (resolver, _) = counting(|earlier| match earlier {
        0 => Err(io::Error::other("no name server answered")),
        _ => Ok(vec![LOOPBACK]),
    });
    let (server, rig) = (server(), Rig::with_resolver(&config(), resolver));

    let error = rig.get(url("a.test", &server)).await.unwrap_err();

    assert_eq!((error.kind(), error.is_transient()), (ErrorKind::Dns, true));
    assert_eq!(rig.get(url("a.test", &server)).await.unwrap(), "hi");
}

#[tokio::test]
async fn no_such_host_is_final() {
    let rig = Rig::with_resolver(&config(), |_: &str| Ok(Vec::new()));

    let error = rig.get("http://gone.test/").await.unwrap_err();

    assert_eq!(
        (error.kind(), error.is_transient()),
        (ErrorKind::Dns, false)
    );
    assert_eq!(error.to_string(), "no such host: gone.test");
}

#[tokio::test]
async fn a_slow_name_holds_up_only_itself() {
    let release = Arc::new(Barrier::new(2));
    let held = release.clone();
    let rig = Rig::with_resolver(&config(), move |name: &str| {
        if name == "slow.test" {
            held.wait();
        }
        Ok(vec![LOOPBACK])
    });
    let server = server();

    join(rig.get_all(vec![url("slow.test", &server); 300]), async {
        rig.get(url("quick.test", &server)).await.unwrap();
        assert_eq!(server.requests().len(), 1);
        release.wait();
    })
    .await;
}

#[tokio::test]
async fn a_lookup_that_outlasts_the_timeout_serves_the_next_try() {
    let release = Arc::new(Barrier::new(2));
    let held = release.clone();
    let (resolver, lookups) = counting(move |_| {
        held.wait();
        Ok(vec![LOOPBACK])
    });
    let (server, rig) = (server(), Rig::with_resolver(&config(), resolver));

    let (first, ()) = join(rig.get(url("a.test", &server)), async {
        until("it is asked", || lookups.load(SeqCst) == 1).await;
        rig.runtime.skip(config().connect_timeout);
    })
    .await;
    release.wait();

    assert_eq!(first.unwrap_err().kind(), ErrorKind::Dns);
    assert_eq!(rig.get(url("a.test", &server)).await.unwrap(), "hi");
    assert_eq!(lookups.load(SeqCst), 1);
}

#[tokio::test]
async fn a_dead_family_is_overtaken_and_then_avoided() {
    let rig = Rig::with_resolver(&config(), |_: &str| Ok(vec![DEAD, DEAD, DEAD, LOOPBACK]));
    let server = server();

    rig.get(url("a.test", &server)).await.unwrap();
    rig.get(url("a.test", &server)).await.unwrap();

    assert_eq!((rig.runtime.dialled(), rig.runtime.open()), (3, 0));
}

#[tokio::test]
async fn a_race_keeps_to_the_cap_on_sockets() {
    let rig = Rig::with_resolver(&capped(1), |_: &str| Ok(vec![DEAD, LOOPBACK]));
    let server = server();

    let (reply, ()) = join(rig.get(url("a.test", &server)), async {
        until("it dials", || rig.runtime.open() == 1).await;
        rig.runtime.skip(config().connect_timeout / 4);
    })
    .await;

    assert_eq!(reply.unwrap(), "hi");
    assert_eq!(rig.runtime.peak(), 1);
}

#[tokio::test]
async fn requests_that_wait_on_one_dial_time_out_with_it() {
    let rig = Rig::with_resolver(&config(), |_: &str| Ok(vec![DEAD]));

    let requests = join_all((0..10).map(|_| rig.get("https://a.test/")));
    let (replies, ()) = join(requests, async {
        until("it dials", || rig.runtime.open() == 1).await;
        rig.runtime.skip(config().connect_timeout);
    })
    .await;

    for reply in replies {
        assert_eq!(reply.unwrap_err().kind(), ErrorKind::Connect);
    }
    assert_eq!(rig.runtime.dialled(), 1);
}

#[tokio::test]
async fn names_under_localhost_are_loopback() {
    let (server, rig) = (server(), Rig::new(&config()));
    for name in ["localhost", "LOCALHOST.", "app.localhost"] {
        assert_eq!(rig.get(url(name, &server)).await.unwrap(), "hi");
    }
}
