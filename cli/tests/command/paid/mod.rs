//! Calls that cost money: their answers, their cost, their ids and their tokens.

mod budget;
mod errors;
mod extract;
mod ids;
mod tokens;

use std::collections::HashSet;

use reqflow_tests::{Received, Reply, Server};
use serde_json::{Value, json};

use crate::harness::{Folder, json_reply};

/// Answers a call's `prompt` in capitals, at a cost of 200.
fn completion(request: &Received) -> Reply {
    json_reply(json!({
        "choices": [{ "text": prompt(request).to_uppercase() }],
        "usage": { "total_tokens": 200 },
    }))
}

fn prompt(request: &Received) -> String {
    let body: Value = serde_json::from_slice(&request.body).unwrap();
    body["prompt"].as_str().unwrap().into()
}

/// A folder whose `in.csv` has the prompts `p1` to `pCOUNT`.
fn prompts(count: usize) -> Folder {
    let rows: String = (1..=count).map(|n| format!("p{n}\n")).collect();
    Folder::with("in.csv", format!("prompt\n{rows}"))
}

/// The arguments that send each of those to `server`.
fn calls(server: &Server) -> String {
    let url = server.url("/");
    format!(r#"in.csv --url {url} --json '{{"prompt":"{{{{prompt}}}}"}}'"#)
}

#[track_caller]
fn assert_none_paid_twice<'a>(requests: impl IntoIterator<Item = &'a Received>) {
    let mut seen = HashSet::new();
    for prompt in requests.into_iter().map(prompt) {
        assert!(seen.insert(prompt.clone()), "{prompt} was sent twice");
    }
}
