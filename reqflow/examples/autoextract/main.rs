//! A typed client for a bulk API: AutoExtract, which turned web pages into data.
//!
//! The public service has closed, so this runs against a local stand-in. `api.rs` and `query.rs`
//! are all that a real program needs, and `autoextract.conf` says the same to the command.

mod api;
mod query;

use std::time::Duration;

use reqflow::blocking::{Client, Iterate, Wait};
use reqflow::{Backend, BoxError, ItemOutcome, Proxy, Retry, TransportConfig};
use reqflow_tests::Server;
use serde_json::{Value, json};

use api::AutoExtract;
use query::Query;

fn main() -> Result<(), BoxError> {
    let server = Server::autoextract();
    let api = || AutoExtract {
        endpoint: server.url("/v1/extract"),
        // For the real service, this came from SCRAPINGHUB_AUTOEXTRACT_KEY.
        key: "demo".into(),
        queries_per_request: 2,
    };
    let mut config = TransportConfig::default();
    config.proxy = Proxy::None;
    let client = Client::with(Backend::new().config(config), |builder| {
        builder.patience(Duration::from_secs(15 * 60))
    })?;

    let queries = [
        Query::article("https://news.example/1").meta("front page"),
        Query::article("https://news.example/1").article_body_raw(true),
        Query::product("https://shop.example/flaky").full_html(true),
        Query::product("https://shop.example/busy"),
        Query::job_posting("https://jobs.example/7").extra("articleBodyRaw", true),
        Query::article("https://news.example/gone"),
        Query::article("https://news.example/banned"),
        Query::article("https://news.example/lost"),
    ];
    let bulk = client.bulk(api(), queries).concurrency(20);
    let mut outcomes = Vec::new();
    for outcome in bulk.item_retry(Retry::times(2)).stream_ordered().iterate() {
        match &outcome.result {
            Ok(page) => println!("{}: {page}", outcome.index),
            Err(error) => println!("{}: failed: {error}", outcome.index),
        }
        outcomes.push(outcome);
    }
    check(&outcomes, &server);

    // Items are not retried unless asked, so this fails at once, and says how long to wait.
    let jammed = [Query::article("https://news.example/jammed")];
    let error = client
        .bulk(api(), jammed)
        .all()
        .wait()
        .remove(0)
        .result
        .err();
    let wait = error.and_then(|error| error.retry_after());
    assert_eq!(wait, Some(Duration::from_secs(300)));
    Ok(())
}

fn check(outcomes: &[ItemOutcome<Query, Value>], server: &Server) {
    let (pages, failures) = outcomes.split_at(5);
    for outcome in pages {
        let page = outcome.result.as_ref().expect("a page");
        assert_eq!(page["url"], outcome.item.to_json()["url"]);
    }
    let errors = failures
        .iter()
        .flat_map(|failure| failure.result.as_ref().err());
    let expected = [
        "Downloader error: http404",
        "Proxy error: banned",
        "the reply leaves this item out",
    ];
    assert!(errors.map(ToString::to_string).eq(expected));
    assert!(pages[3].elapsed >= Duration::from_millis(300));

    // The stand-in refuses its first two requests whole.
    let requests = server.requests();
    let sent: Vec<_> = (requests[2..].iter())
        .flat_map(|request| serde_json::from_slice::<Vec<Value>>(&request.body).expect("an array"))
        .collect();
    let times_sent = outcomes.iter().map(|outcome| {
        let query = outcome.item.to_json();
        sent.iter().filter(|&sent| *sent == query).count()
    });
    assert!(times_sent.eq([1, 1, 2, 2, 1, 1, 3, 1]));
    for query in [
        json!({ "url": "https://shop.example/busy", "pageType": "product", "articleBodyRaw": false }),
        json!({ "url": "https://jobs.example/7", "pageType": "jobPosting", "articleBodyRaw": true }),
    ] {
        assert!(sent.contains(&query), "{query} was not sent");
    }
}
