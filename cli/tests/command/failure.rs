//! What counts as a failure, and what is done about one.

use reqflow_tests::{Fault, Reply, Server};
use serde_json::json;

use crate::harness::{Folder, column, dead, list, server};

/// Answers the first visit to each path with `status`.
fn flaky(status: u16) -> Server {
    Server::start(move |request| Reply::status(if request.visit == 1 { status } else { 200 }))
}

fn attempts(server: &Server, arguments: &str) -> (u64, bool) {
    let record = &Folder::new()
        .run(format!("{} --format jsonl {arguments}", server.url("/")))
        .records()[0];
    (record["attempts"].as_u64().unwrap(), record["ok"] == true)
}

#[test]
fn only_idempotent_requests_are_retried() {
    assert_eq!(attempts(&flaky(500), ""), (2, true));
    assert_eq!(attempts(&flaky(500), "--retries 0"), (1, false));
    assert_eq!(attempts(&flaky(500), "--no-idempotent"), (1, false));
    assert_eq!(attempts(&flaky(500), "-X POST"), (1, false));
    assert_eq!(attempts(&flaky(500), "-X POST --idempotent"), (2, true));
}

#[test]
fn named_statuses_are_retried_even_for_a_post() {
    assert_eq!(attempts(&flaky(409), "-X POST --retry-on 409"), (2, true));
    assert_eq!(
        attempts(&flaky(403), "-X POST --pushback-on 403"),
        (2, true)
    );
}

#[test]
fn accept_replaces_the_successes() {
    let server = server();
    let folder = Folder::with(
        "urls.txt",
        list(&server, ["/status/200", "/status/204", "/status/404"]),
    );
    let run = folder.run("urls.txt --format jsonl --accept 200-201,404");
    assert_eq!(
        column(&run.exits(1).records(), "/ok"),
        json!([true, false, true])
    );
}

#[test]
fn a_silent_server_times_out() {
    let server = Server::start(|_| Reply::fault(Fault::Stall));
    let run = Folder::new().run(format!("{} --timeout 500ms --retries 0", server.url("/")));
    assert!(
        run.exits(1)
            .stdout
            .starts_with(&format!("error {} timeout: ", server.url("/")))
    );
}

#[test]
fn patience_bounds_the_wait_for_a_server_that_pushes_back() {
    let server = Server::start(|_| Reply::status(429).header("retry-after", "60"));
    let run = Folder::new().run(format!("{} --patience 1 --format jsonl", server.url("/")));
    assert_eq!(run.exits(1).records()[0]["error"]["kind"], "throttled");
}

#[test]
fn a_dead_host_is_given_up_unless_the_breaker_is_off() {
    let (_server, url) = dead();
    let folder = Folder::with("urls.txt", format!("{url}\n").repeat(60));
    assert!(
        folder
            .run("urls.txt -c 1 --retries 0")
            .stdout
            .contains("host_down")
    );
    assert_eq!(
        folder
            .run("urls.txt -c 1 --retries 0 --no-breaker")
            .stdout
            .matches(" connection: ")
            .count(),
        60
    );
}

#[test]
fn fail_fast_starts_nothing_after_the_first_failure() {
    let server = server();
    let folder = Folder::with("urls.txt", list(&server, ["/a", "/status/404", "/b", "/c"]));
    let run = folder.run("urls.txt -c 1 --fail-fast");
    assert_eq!(
        (run.exits(1).stdout.lines().count(), server.requests().len()),
        (2, 2)
    );
}

#[test]
fn the_fallback_is_the_body_of_failed_records() {
    let server = server();
    let folder = Folder::with(
        "urls.txt",
        list(&server, ["/a", "/status/404"]) + "ftp://x\n",
    );
    let records = folder.run("urls.txt --fallback none").exits(1).records();
    assert_eq!(column(&records, "/body"), json!(["/a", "none", "none"]));
}

#[test]
fn an_idempotency_key_that_is_removed_allows_no_retry() {
    let server = server();
    let row = json!({ "url": server.url("/status/500"), "body": "x", "headers": { "Idempotency-Key": "1" } });
    Folder::with("a.jsonl", row.to_string())
        .run("a.jsonl -H Idempotency-Key:")
        .exits(1);
    assert_eq!(server.requests().len(), 1);
}
