//! The blocking client, on each enabled transport and runtime.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use reqflow::blocking::{Client, Iterate, Wait};
use reqflow::{Backend, ErrorKind, Proxy, RuntimeKind, TransportConfig, TransportKind};
use reqflow_tests::{Fault, Gate, Reply, Server, wait_until};

fn backends() -> impl Iterator<Item = Backend> {
    let transports = [
        cfg!(feature = "hyper").then_some(TransportKind::Hyper),
        cfg!(feature = "isahc").then_some(TransportKind::Isahc),
    ];
    let runtimes = [
        cfg!(feature = "tokio").then_some(RuntimeKind::Tokio),
        cfg!(feature = "smol").then_some(RuntimeKind::Smol),
    ];
    let pair = |transport, runtime| {
        let mut config = TransportConfig::default();
        config.proxy = Proxy::None;
        let backend = Backend::new().config(config);
        backend.transport(transport).runtime(runtime)
    };
    let pairs = move |transport| (runtimes.into_iter().flatten()).map(move |r| pair(transport, r));
    transports.into_iter().flatten().flat_map(pairs)
}

pub(crate) fn clients() -> impl Iterator<Item = Client> {
    backends().map(|backend| Client::with(backend, |builder| builder).unwrap())
}

/// Answers with the path, but with 404 to `/bad`.
fn echo() -> Server {
    Server::start(|request| match request.path() {
        "/bad" => Reply::status(404),
        path => Reply::ok(path.to_owned()),
    })
}

#[test]
fn pages_come_from_an_iterator() {
    let server = Server::start(|request| match request.path() {
        "/1" => Reply::ok("one").header("link", "<2>; rel=next"),
        _ => Reply::ok("two"),
    });
    for client in clients() {
        let pages = client.pages(server.url("/1"), |request, reply| {
            Ok(reply.link("next")?.map(|url| request.follow(reply, &url)))
        });

        let bodies = Vec::from_iter(pages.map(|page| page.unwrap().into_body()));
        assert_eq!(bodies, ["one", "two"]);
    }
}

#[test]
fn every_mode_works_without_a_runtime() {
    let server = echo();
    let urls = ["/a", "/bad", "/c"].map(|path| server.url(path));
    for client in clients() {
        let texts = || client.batch(urls.clone()).parse(|reply| reply.text());
        let or_dash = || texts().fallback("-".into());

        assert_eq!(client.send(&urls[0]).unwrap().text().unwrap(), "/a");
        assert_eq!(texts().try_all().wait().unwrap_err().index, 1);
        assert_eq!(or_dash().all().wait(), ["/a", "-", "/c"]);
        assert!(or_dash().stream_ordered().iterate().eq(["/a", "-", "/c"]));
        assert_eq!(texts().stream().iterate().count(), 3);
        assert_eq!(client.batch_borrowed(&urls).all().wait().len(), 3);
    }
}

#[test]
fn an_iterator_takes_more_work_and_outlives_its_client() {
    let server = echo();
    for client in clients() {
        let mut pages = client.batch([server.url("/1")]).stream().iterate();
        drop(client);
        pages.next().unwrap().result.unwrap();
        pages.push(server.url("/2"));

        assert_eq!(pages.next().unwrap().result.unwrap().body(), "/2");
        assert!(pages.next().is_none());
    }
}

#[test]
fn outcomes_arrive_while_the_source_is_blocked() {
    let server = echo();
    for client in clients() {
        let (input, source) = mpsc::channel();
        let mut outcomes = client.batch(source).stream().iterate();
        for path in ["/1", "/2"] {
            input.send(server.url(path)).unwrap();
            assert_eq!(outcomes.next().unwrap().result.unwrap().body(), path);
        }
        drop(input);
        assert!(outcomes.next().is_none());
    }
}

#[test]
fn a_stopped_batch_does_not_wait_for_its_source() {
    for client in clients() {
        let (_input, source) = mpsc::channel::<String>();
        let outcomes = client.batch(source).stream().iterate();
        outcomes.stop();
        assert_eq!(outcomes.count(), 0);
    }
}

#[test]
fn what_was_read_ahead_of_a_stop_gets_its_outcome() {
    let server = echo();
    for client in clients() {
        let (url, read) = (server.url("/"), Arc::new(AtomicUsize::new(0)));
        let counter = read.clone();
        let endless = std::iter::repeat(url).inspect(move |_| _ = counter.fetch_add(1, SeqCst));
        let mut outcomes = client.batch(endless).concurrency(1).stream().iterate();
        outcomes.next().unwrap();
        outcomes.stop();
        let count = 1 + outcomes.count();

        wait_until("the source is dropped", || Arc::strong_count(&read) == 1);
        // One read may have been under way.
        assert!((count..=count + 1).contains(&read.load(SeqCst)));
    }
}

#[test]
#[should_panic(expected = "bad row")]
fn a_panic_in_the_source_reaches_the_caller() {
    let source = std::iter::from_fn(|| -> Option<String> { panic!("bad row") });
    clients().next().unwrap().batch(source).all().wait();
}

#[test]
fn requests_go_on_while_the_consumer_is_busy() {
    for client in clients() {
        let gate = Gate::new();
        let held = gate.clone();
        let server = Server::start(move |request| match request.path() {
            "/9" => Reply::ok(""),
            _ => Reply::ok("").after(&held),
        });
        let urls: Vec<_> = (0..10).map(|n| server.url(format!("/{n}"))).collect();
        let mut outcomes = client.batch(urls).stream().iterate();
        outcomes.next().unwrap();
        gate.open();

        wait_until("all have finished", || client.stats().succeeded == 10);
    }
}

/// Builds, calls and drops each client, and waits for more timers than a tokio task's budget.
fn use_each_client() {
    let server = echo();
    for client in clients() {
        client.send(server.url("/")).unwrap();
        let outcomes = client.batch([server.url("/")]).try_all().wait();
        assert_eq!(outcomes.unwrap().len(), 1);
        let past = client.spawner().now() - Duration::from_secs(1);
        (0..300).for_each(|_| client.spawner().sleep_until(past).wait());
    }
}

#[tokio::test]
async fn it_works_inside_single_threaded_tokio() {
    use_each_client();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn it_works_inside_a_tokio_task() {
    tokio::spawn(async { use_each_client() }).await.unwrap();
}

#[test]
fn its_async_client_outlives_the_runtimes_that_build_and_use_it() {
    let (server, shared) = (echo(), OnceLock::new());
    for _ in 0..2 {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        runtime.unwrap().block_on(async {
            for client in shared.get_or_init(|| clients().collect::<Vec<_>>()) {
                let client: &reqflow::Client = client;
                client.send(server.url("/")).await.unwrap();
            }
        });
    }
}

#[test]
fn it_works_inside_a_smol_task() {
    smol::block_on(smol::spawn(async { use_each_client() }));
}

#[test]
fn a_callback_that_calls_its_own_client_gets_an_error() {
    let server = echo();
    for backend in backends() {
        let own = Arc::new(OnceLock::<Client>::new());
        let (weak, (results, result)) = (Arc::downgrade(&own), mpsc::channel());
        let call_back = move |reply: &reqflow::Response| {
            let own = weak.upgrade()?;
            results.send(own.get()?.send(reply.url())).unwrap();
            None
        };
        let client = Client::with(backend, |builder| builder.classify(call_back)).unwrap();

        own.get_or_init(|| client).send(server.url("/")).unwrap();

        let error = result.recv().unwrap().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidRequest);
    }
}

#[test]
fn dropping_the_client_ends_its_runtime_and_connections() {
    let server = echo();
    for client in clients() {
        client.send(server.url("/")).unwrap();
        let alive = Arc::new(());
        let held = alive.clone();
        let spawner = client.spawner();
        let far_off = spawner.sleep_until(spawner.now() + Duration::from_secs(3600));
        spawner.spawn(Box::pin(async move {
            far_off.await;
            drop(held);
        }));

        drop(client);

        wait_until("its tasks are dropped", || Arc::strong_count(&alive) == 1);
        wait_until("its sockets close", || server.open_connections() == 0);
    }
}

#[test]
fn a_streamed_reply_is_read_as_it_arrives_and_a_cut_stays_an_error() {
    use std::io::{BufRead, Read};
    let server = Server::start(|request| {
        let lines = Reply::status(200).chunks(["one\nt", "wo\n"]);
        let lines = lines.trickle(Duration::from_millis(1));
        match request.path() {
            "/open" => lines.then(Fault::Stall),
            _ => lines.then(Fault::HangUp),
        }
    });
    for client in clients() {
        let reply = client.send_streaming(server.url("/open")).unwrap();
        assert_eq!(reply.status(), 200);
        let lines: Vec<_> = reply.lines().take(2).map(Result::unwrap).collect();
        assert_eq!(lines, ["one", "two"]);

        let mut reply = client.send_streaming(server.url("/cut")).unwrap();
        for _ in 0..2 {
            let error = reply.read_to_end(&mut Vec::new()).unwrap_err();
            let error = error.downcast::<reqflow::Error>().unwrap();
            assert_eq!(error.kind(), ErrorKind::Connection);
        }
    }
}
