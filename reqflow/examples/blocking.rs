//! The blocking client, in a program that has no async runtime.

use std::sync::mpsc;

use reqflow::blocking::{Client, Iterate, Wait};
use reqflow::{Backend, BoxError, Limits, Proxy, TransportConfig};
use reqflow_tests::{Reply, Server};

fn main() -> Result<(), BoxError> {
    let server = Server::start(|request| match (request.path(), request.visit) {
        ("/7", 1) => Reply::status(502),
        (path, _) => Reply::ok(format!("page {path}")),
    });
    let mut config = TransportConfig::default();
    config.proxy = Proxy::None;

    let client = Client::with(Backend::new().config(config), |builder| {
        builder.per_host(Limits::new().concurrency(8))
    })?;

    let reply = client.send(server.url("/home"))?;
    assert_eq!(reply.text()?, "page /home");

    // `wait` stands where async code has `.await`.
    let urls: Vec<_> = (0..100).map(|n| server.url(format!("/{n}"))).collect();
    let pages = client
        .batch(urls)
        .parse(|reply| reply.text())
        .try_all()
        .wait()?;
    assert_eq!((pages.len(), &*pages[7]), (100, "page /7"));
    assert_eq!(client.stats().retries, 1);
    println!(
        "fetched {} pages, one of them on its second attempt",
        pages.len()
    );

    // The source may block. Each outcome arrives while the channel is still open.
    let (input, source) = mpsc::channel();
    let mut outcomes = client.batch(source).stream().iterate();
    for path in ["/first", "/second"] {
        input.send(server.url(path))?;
        let text = outcomes.next().ok_or("no outcome")?.result?.text()?;
        assert_eq!(text, format!("page {path}"));
        println!("{text}");
    }
    drop(input);
    assert!(outcomes.next().is_none());
    Ok(())
}
