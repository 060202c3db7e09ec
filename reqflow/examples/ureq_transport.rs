//! ureq, a blocking HTTP client, as the transport: it gains reqflow's limits, retries and batches.

use std::io::ErrorKind::ConnectionRefused;
use std::time::Duration;

use reqflow::{
    BlockingTransport, BoxError, Bytes, Client, ErrorKind, Limits, Request, Tokio, TransportError,
    http,
};
use reqflow_tests::{Fault, Reply, Server};

fn ureq_transport() -> BlockingTransport {
    let config = ureq::Agent::config_builder()
        // One exchange and no more: statuses and redirects are the client's to judge.
        .http_status_as_error(false)
        .max_redirects(0)
        // The client cannot interrupt a call, so it has to end by itself.
        .timeout_global(Some(Duration::from_secs(60)))
        .proxy(None);
    let agent = config.build().new_agent();
    BlockingTransport::new(move |request| exchange(&agent, request).map_err(explain))
}

fn exchange(
    agent: &ureq::Agent,
    request: http::Request<Bytes>,
) -> Result<http::Response<Bytes>, ureq::Error> {
    let (head, mut body) = agent.run(request.map(Vec::from))?.into_parts();
    Ok(http::Response::from_parts(head, body.read_to_vec()?.into()))
}

/// `Dns` and `Connect` promise that nothing was sent, so any doubt goes to another kind.
fn explain(error: ureq::Error) -> TransportError {
    let kind = match &error {
        ureq::Error::HostNotFound => ErrorKind::Dns,
        ureq::Error::Io(cause) if cause.kind() == ConnectionRefused => ErrorKind::Connect,
        ureq::Error::Timeout(_) => ErrorKind::Timeout,
        ureq::Error::Protocol(_) => ErrorKind::Protocol,
        ureq::Error::BodyExceedsLimit(_) => ErrorKind::BodyTooLarge,
        _ => ErrorKind::Connection,
    };
    TransportError::new(kind, error)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let server = Server::start(|request| match (request.path(), request.visit) {
        ("/3", 1) => Reply::status(502),
        ("/4", _) => Reply::redirect(302, "/moved"),
        ("/pay", _) => Reply::fault(Fault::Close),
        (path, _) => Reply::ok(path.to_owned()).delay(Duration::from_millis(10)),
    });
    let client = Client::builder(
        ureq_transport(),
        Tokio::new(tokio::runtime::Handle::current()),
    )
    .limits(Limits::new().concurrency(4))
    .build()?;

    let urls = (0..40).map(|n| server.url(format!("/{n}")));
    let pages = client
        .batch(urls)
        .parse(|reply| reply.text())
        .try_all()
        .await?;
    assert_eq!(pages[2..5], ["/2", "/3", "/moved"]);
    assert!(server.peak_in_flight() <= 4);
    println!(
        "{} pages, with a retry and a redirect, at most 4 at a time",
        pages.len()
    );

    let payment = Request::post(server.url("/pay")).body("100");
    let error = client.send(payment).await.expect_err("the server hangs up");
    assert!(error.may_have_run());
    assert_eq!(server.hits("/pay"), 1);
    println!("a POST whose reply was lost was not sent again: {error}");
    Ok(())
}
