//! A transport made from a blocking function.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use reqflow::blocking::{self, Wait};
use reqflow::{BlockingTransport, Bytes, Client, ErrorKind, Limits, Request, Retry, Scope, http};
use reqflow_runtime_tokio::Tokio;
use reqflow_tests::wait_until;
use tokio::runtime::{Builder, Runtime};

const SHORT: Duration = Duration::from_millis(300);

/// A client whose function blocks on `/stuck` until it is released.
struct Rig {
    client: blocking::Client,
    calls: Arc<Mutex<Vec<String>>>,
    release: Option<mpsc::Sender<()>>,
    _runtime: Runtime,
}

impl Rig {
    fn new(threads: usize) -> Self {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).max_blocking_threads(threads);
        let runtime = builder.enable_all().build().unwrap();
        let (release, released) = mpsc::channel();
        let (released, calls) = (Mutex::new(released), Arc::<Mutex<Vec<_>>>::default());
        let log = calls.clone();
        let transport = BlockingTransport::new(move |request| {
            let path = request.uri().path().to_owned();
            log.lock().unwrap().push(path.clone());
            match &*path {
                "/stuck" => _ = released.lock().unwrap().recv(),
                "/panic" => panic!("out of order"),
                _ => {}
            }
            Ok(http::Response::new(Bytes::from(path)))
        });
        let client = Client::builder(transport, Tokio::new(runtime.handle().clone()))
            .retry(Retry::times(3).backoff(Duration::ZERO, Duration::ZERO));
        Self {
            client: client.build().unwrap().into(),
            calls,
            release: Some(release),
            _runtime: runtime,
        }
    }

    /// Leaves a call running whose POST has timed out.
    fn strand_a_post(&self) -> reqflow::Error {
        let post = Request::post("http://a.test/stuck").timeout(SHORT);
        self.client.send(post).unwrap_err()
    }

    fn calls(&self) -> Vec<String> {
        self.calls.lock().unwrap().clone()
    }
}

#[test]
fn a_call_that_times_out_may_have_run_and_is_not_made_again() {
    let mut rig = Rig::new(8);

    let error = rig.strand_a_post();
    rig.release = None;
    wait_until("the call returns", || rig.client.stats().in_flight == 0);

    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert!(error.may_have_run());
    assert_eq!(rig.calls(), ["/stuck"]);
}

#[test]
fn a_call_that_times_out_keeps_its_slot_until_it_returns() {
    let mut rig = Rig::new(8);
    let one = Limits::new().concurrency(1);
    rig.client.set_limits(Scope::host("a.test"), one).unwrap();
    rig.strand_a_post();

    let blocked = Request::get("http://a.test/blocked").deadline(SHORT);
    rig.client.send(blocked).unwrap_err();
    rig.client.send("http://b.test/elsewhere").unwrap();
    rig.release = None;
    rig.client.send("http://a.test/after").unwrap();

    assert_eq!(rig.calls(), ["/stuck", "/elsewhere", "/after"]);
}

#[test]
fn a_retry_does_not_wait_for_the_call_that_timed_out() {
    let rig = Rig::new(8);

    let get = Request::get("http://a.test/stuck").timeout(SHORT);
    let outcome = rig.client.batch([get]).all().wait().remove(0);

    assert_eq!(outcome.attempts, 4);
    assert_eq!(rig.client.stats().in_flight, 4);
}

#[test]
fn a_call_that_times_out_waiting_for_a_thread_is_never_made() {
    let mut rig = Rig::new(1);
    rig.strand_a_post();

    let queued = Request::post("http://a.test/queued").timeout(SHORT);
    let error = rig.client.send(queued.retry(Retry::times(0))).unwrap_err();
    rig.release = None;
    wait_until("the pool drains", || rig.client.stats().in_flight == 0);

    assert!(!error.may_have_run());
    assert_eq!(rig.calls(), ["/stuck"]);
}

#[test]
fn a_panic_fails_its_own_request_alone() {
    let rig = Rig::new(1);

    let error = rig.client.send("http://a.test/panic").unwrap_err();

    assert_eq!(error.kind(), ErrorKind::Panic);
    assert!(error.may_have_run());
    assert_eq!(rig.client.send("http://a.test/ok").unwrap().body(), "/ok");
}
