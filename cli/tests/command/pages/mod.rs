//! Replies that come in pages.

mod crashes;
mod endings;
mod origins;
mod ways;

use std::collections::HashMap;

use reqflow_tests::{Received, Reply};
use serde_json::{Value, json};

use crate::harness::{Folder, json_reply};

/// The options for each way in which [`listing`] can be paged.
const WAYS: [&str; 7] = [
    "--next link",
    "--next /next",
    "--next header:x-next",
    "--next from=/cursor",
    "--next from=/items/-1/after",
    "--next from+10",
    "--next from+10 --while /more",
];

fn parameter<'a>(request: &'a Received, name: &str) -> Option<&'a str> {
    let (_, query) = request.target.split_once('?')?;
    let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    pairs.find(|pair| pair.0 == name).map(|pair| pair.1)
}

/// `/CHAIN/COUNT?from=N` has ten of the items from N on, and says where the next page is in every way.
fn listing(request: &Received) -> Reply {
    page_from(
        request,
        parameter(request, "from").map_or(0, |from| from.parse().unwrap()),
    )
}

fn page_from(request: &Received, from: u64) -> Reply {
    let (chain, count) = request.path()[1..].split_once('/').unwrap();
    let (count, end) = (count.parse::<u64>().unwrap(), from + 10);
    let items = (from..end.min(count)).map(|n| json!({ "chain": chain, "n": n, "after": n + 1 }));
    let next = (end < count).then(|| format!("?from={end}"));
    let reply = json_reply(json!({
        "items": items.collect::<Value>(),
        "next": next,
        "cursor": next.as_ref().map(|_| end),
        "more": next.is_some(),
    }));
    next.iter().fold(reply, |reply, next| {
        reply
            .header("link", format!("<{next}>; rel=\"next\""))
            .header("x-next", next)
    })
}

/// A folder whose `in.csv` has a row for each chain, with that many items.
fn chains(counts: &[u64]) -> Folder {
    let rows: String = counts
        .iter()
        .enumerate()
        .map(|(chain, count)| format!("c{chain},{count}\n"))
        .collect();
    Folder::with("in.csv", format!("chain,count\n{rows}"))
}

fn export(server: &reqflow_tests::Server) -> String {
    format!(
        "in.csv --url '{}' --items /items",
        server.url("/{{chain}}/{{count}}")
    )
}

/// Each chain has all its items, once each and in order, with their pages' numbers.
#[track_caller]
fn assert_whole(records: &[Value], counts: &[u64]) {
    let mut seen = HashMap::<&str, u64>::new();
    for record in records {
        let n = seen
            .entry(record["input"]["chain"].as_str().unwrap())
            .or_default();
        assert_eq!(
            (&record["json"]["n"], &record["page"]),
            (&json!(n), &json!(*n / 10 + 1)),
            "{record}"
        );
        assert_eq!(record["json"]["chain"], record["input"]["chain"]);
        *n += 1;
    }
    let found =
        (0..counts.len()).map(|chain| seen.get(&*format!("c{chain}")).copied().unwrap_or(0));
    assert_eq!(Vec::from_iter(found), counts);
}
