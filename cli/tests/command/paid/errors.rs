//! Errors that come inside a 200.

use std::collections::HashMap;
use std::sync::Mutex;

use reqflow_tests::Server;
use serde_json::{Value, json};

use super::{assert_none_paid_twice, calls, completion, prompt, prompts};
use crate::harness::{column, json_reply, parse};

const RULES: &str = "--item-error /error --item-retry 'busy for (?<wait>[0-9.]+)'";

/// Finds `p2` bad, and is busy the first five times for each prompt that ends in 1.
fn moody() -> Server {
    let visits = Mutex::new(HashMap::<String, u32>::new());
    Server::start(move |request| {
        let (prompt, mut visits) = (prompt(request), visits.lock().unwrap());
        let visit = visits.entry(prompt.clone()).or_default();
        *visit += 1;
        match &*prompt {
            "p2" => json_reply(json!({ "error": "bad prompt" })),
            busy if busy.ends_with('1') && *visit <= 5 => {
                json_reply(json!({ "error": "busy for 0.01" }))
            }
            _ => completion(request),
        }
    })
}

#[test]
fn an_error_fails_its_row_and_a_transient_one_has_retries_of_its_own() {
    let server = moody();
    let job = format!(
        "{} {RULES} --item-retries 5 --retries 0 --ordered",
        calls(&server)
    );
    let records = parse(&prompts(3).run(job).exits(1).stdout);
    assert_eq!(column(&records, "/attempts"), json!([6, 1, 1]));
    let error = json!({ "kind": "item", "message": "bad prompt", "may_have_run": true });
    assert_eq!(column(&records, "/error"), json!([null, error, null]));
    assert_eq!(records[1]["json"]["error"], "bad prompt");
}

#[test]
fn only_a_transient_error_is_safe_to_redo() {
    let (server, folder) = (moody(), prompts(2));
    let job = format!("{} {RULES} --item-retries 2 -o out.jsonl", calls(&server));
    folder.run(&job).exits(1);
    folder.run(format!("{job} --resume")).exits(1);
    assert_eq!(server.requests().len(), 3 + 1);
    folder.run(format!("{job} --retry-failed")).exits(1);
    assert_eq!(server.requests().len(), 6 + 1);
    assert_eq!(
        column(&folder.records("out.jsonl"), "/ok"),
        json!([true, false])
    );
}

#[test]
fn failing_fast_stops_at_an_error_and_not_at_a_retry() {
    let server = moody();
    let job = format!(
        "{} {RULES} --item-retries 5 --fail-fast -c 1",
        calls(&server)
    );
    prompts(1).run(&job).exits(0);
    assert_eq!(prompts(9).run(&job).exits(1).records().len(), 2);
    assert_eq!(server.requests().len(), 6 + 2);
}

#[test]
fn kills_never_pass_an_error_off_as_an_answer() {
    let (server, folder) = (moody(), prompts(400));
    let job = format!(
        "{} {RULES} --item-retries 5 --ordered -c 8 -o out.jsonl --resume",
        calls(&server)
    );
    folder.kill_repeatedly(&job, &server, 20);
    folder.run(&job).exits(1);

    let records = parse(&folder.read("out.jsonl"));
    assert_eq!(column(&records, "/line"), (2..=401).collect::<Value>());
    for record in records.iter().filter(|record| record["ok"] == true) {
        assert!(record["json"]["choices"].is_array(), "{record}");
    }
    let requests = server.requests();
    assert_none_paid_twice(
        requests
            .iter()
            .filter(|request| !prompt(request).ends_with('1')),
    );
}
