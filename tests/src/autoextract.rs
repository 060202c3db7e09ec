//! A stand-in for the AutoExtract service, which has closed.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Reply, Server};

impl Server {
    /// Starts a server that follows the AutoExtract protocol, for the key `demo`.
    ///
    /// It answers its first request with 429 and its second with 502. After that it answers each
    /// query, in reverse order, by the end of its URL:
    ///
    /// | end | answer |
    /// |---|---|
    /// | `/gone` | an error that is not worth a retry |
    /// | `/banned` | an error that is, every time |
    /// | `/flaky` | such an error the first time |
    /// | `/busy` | the first time, that the domain is occupied for 0.3 seconds |
    /// | `/jammed` | that the domain is occupied for a time that cannot be read |
    /// | `/lost` | none |
    /// | any other | a page with its `url` |
    pub fn autoextract() -> Self {
        let (requests, seen) = (AtomicUsize::new(0), Mutex::new(HashSet::new()));
        Self::start(move |request| {
            if request.header("authorization") != Some("Basic ZGVtbzo=") {
                return Reply::status(401);
            }
            let queries = serde_json::from_slice::<Vec<Value>>(&request.body).ok();
            let Some(queries) = queries.filter(|queries| queries.len() <= 100) else {
                return Reply::status(400);
            };
            match requests.fetch_add(1, SeqCst) {
                0 => return Reply::status(429),
                1 => return Reply::status(502),
                _ => {}
            }
            let mut seen = seen.lock();
            let answers = queries
                .into_iter()
                .enumerate()
                .rev()
                .filter_map(|(id, query)| {
                    let is_first = seen.insert(query.to_string());
                    answer(id, query, is_first)
                });
            Reply::ok(answers.collect::<Value>().to_string())
                .header("content-type", "application/json")
        })
    }
}

fn answer(id: usize, mut query: Value, is_first: bool) -> Option<Value> {
    let url = query["url"].as_str()?.to_owned();
    let page_type = query["pageType"].as_str()?.to_owned();
    let domain = url.split('/').nth(2)?;
    let occupied = |wait| format!("Domain {domain} is occupied, please retry in {wait} seconds");
    let (field, value) = match (url.rsplit('/').next()?, is_first) {
        ("lost", _) => return None,
        ("gone", _) => ("error", json!("Downloader error: http404")),
        ("banned", _) => ("error", json!("Proxy error: banned")),
        ("flaky", true) => ("error", json!("Query timed out")),
        ("busy", true) => ("error", json!(occupied("0.3"))),
        ("jammed", _) => ("error", json!(occupied("a few"))),
        _ => (page_type.as_str(), json!({ "url": url })),
    };
    query["receivedBy"] = "the stand-in".into();
    let echo = json!({ "id": id.to_string(), "domain": domain, "userQuery": query });
    Some(json!({ "query": echo, field: value }))
}
