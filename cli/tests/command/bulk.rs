//! `--bulk`, against a JSON-RPC server and the AutoExtract stand-in.

use std::collections::HashSet;
use std::time::Duration;

use reqflow_tests::{Gate, Received, Reply, Server, wait_until};
use serde_json::{Value, json};

use crate::harness::{Finished, Folder, column, parse};

const AUTOEXTRACT: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../reqflow/examples/autoextract/autoextract.conf"
);

fn items(request: &Received) -> Vec<Value> {
    serde_json::from_slice(&request.body).unwrap()
}

/// The ids in each request.
fn packs(server: &Server) -> Value {
    let ids = |request| column(&items(request), "/id");
    server.requests().iter().map(ids).collect()
}

/// Answers in reverse order with each call's id, unless its method is `fail` or `drop`.
fn answer(request: &Received) -> Reply {
    let answer = |call: Value| match call["method"].as_str() {
        Some("drop") => None,
        Some("fail") => Some(json!({ "id": call["id"], "error": { "code": -1 } })),
        _ => Some(json!({ "id": call["id"], "error": null, "result": call["id"] })),
    };
    let answers: Value = items(request)
        .into_iter()
        .rev()
        .filter_map(answer)
        .collect();
    Reply::ok(format!("{answers:#}"))
}

/// A call for each of `methods`, with ids from 1.
fn calls<'a>(methods: impl IntoIterator<Item = &'a str>) -> Folder {
    let call = |(id, method)| format!("{}\n", json!({ "id": id, "method": method }));
    Folder::with("in.jsonl", (1..).zip(methods).map(call).collect::<String>())
}

fn rpc(server: &Server, size: usize) -> String {
    let url = server.url("/");
    format!("--url {url} --bulk {size} --match id=/id --item-error /error")
}

fn call(folder: &Folder, server: &Server, more: &str) -> Finished {
    folder.run(format!("in.jsonl {} {more}", rpc(server, 2)))
}

#[test]
fn each_row_gets_its_own_element_of_the_reply() {
    let server = Server::start(answer);
    let folder = calls(["get", "fail", "drop", "get", "get"]);

    let records = parse(&call(&folder, &server, "-c 1 --ordered").exits(1).stdout);

    assert_eq!(packs(&server), json!([[1, 2], [3, 4], [5]]));
    assert_eq!(server.requests()[0].method, "POST");
    assert_eq!(column(&records, "/json/id"), json!([1, 2, null, 4, 5]));
    assert_eq!(column(&records, "/status"), json!(vec![200; 5]));
    assert_eq!(records[0]["input"], json!({ "id": 1, "method": "get" }));
    assert_eq!(records[1]["error"]["kind"], "item");
    assert_eq!(records[1]["json"]["error"]["code"], -1);
    let message = "the reply leaves this item out";
    assert_eq!(records[2]["error"]["message"], message);
}

#[test]
fn every_request_from_a_long_file_is_full() {
    let server = Server::start(answer);
    let folder = calls(vec!["get"; 3000]);

    let run = folder.run(format!("in.jsonl {}", rpc(&server, 100)));

    let records = run.exits(0).records();
    assert_eq!(
        column(&records, "/json/result"),
        (1..=3000).collect::<Value>()
    );
    assert_eq!(server.requests().len(), 30);
}

#[test]
fn a_silent_pipe_does_not_hold_a_row_back() {
    let server = Server::start(answer);
    let folder = Folder::new();
    let mut running = folder.start(rpc(&server, 100));
    let next_line = running.lines();

    running.type_in("{\"id\":1}\n");

    assert_eq!(parse(&next_line())[0]["json"]["result"], 1);
    running.finish().exits(0);
}

#[test]
fn csv_goes_through_a_template_and_comes_back_as_csv_or_text() {
    let server = Server::start(answer);
    let folder = Folder::with("in.csv", "ID;verb\n007;get\n8;drop\n");
    let template = r#"--json '{"id":"{{id}}","method":"{{verb}}"}'"#;
    let run = |format| folder.run(format!("in.csv {} {template} {format}", rpc(&server, 2)));

    let csv = run("--ordered --format csv").exits(1).stdout.clone();
    let lines: Vec<_> = csv.lines().collect();
    assert!(lines[1].starts_with("007,get,2,") && lines[1].contains(r#"""result"": ""007"""#));
    assert!(lines[2].contains(",item,the reply leaves this item out,true,"));

    let url = server.url("/");
    let text = format!("200 {url}\nerror {url} item: the reply leaves this item out (line 3)\n");
    assert_eq!(run("--ordered --format text").exits(1).stdout, text);
    assert_eq!(run("--no-body").exits(1).records()[0].get("json"), None);
}

#[test]
fn rows_share_a_request_only_if_they_agree_on_all_but_their_items() {
    let server = Server::start(answer);
    let row = |(id, user)| {
        let headers = json!({ "x-user": user });
        let row = json!({ "url": server.url("/"), "headers": headers, "json": { "id": id } });
        format!("{row}\n")
    };
    let rows = [(1, "ann"), (2, "bob"), (1, "ann"), (3, "ann"), (4, "bob")];
    let folder = Folder::with("in.jsonl", rows.map(row).concat());

    folder.run("in.jsonl --bulk 2 --match id=/id -c 1").exits(0);

    assert_eq!(packs(&server), json!([[1, 3], [2, 4], [1]]));
    assert_eq!(server.requests()[1].header("x-user"), Some("bob"));
}

#[test]
fn ids_too_long_for_a_float_are_told_apart() {
    let server = Server::start(|_| {
        Reply::ok(r#"[{"id":99999999999999999992,"n":2},{"id":"99999999999999999991","n":1}]"#)
    });
    let rows = "{\"id\":99999999999999999991}\n{\"id\":99999999999999999992}\n";

    let run = call(&Folder::with("in.jsonl", rows), &server, "");

    assert_eq!(column(&run.exits(0).records(), "/json/n"), json!([1, 2]));
}

#[test]
fn matching_by_position_needs_an_array_with_as_many_elements() {
    let server = Server::start(|request| Reply::ok(["[5,6]", "[7]", "{}"][request.visit - 1]));
    let url = server.url("/");

    let run = calls(["get"; 6]).run(format!("in.jsonl --url {url} --bulk 2 --by-position -c 1"));

    let records = run.exits(1).records();
    assert_eq!(column(&records[..4], "/json"), json!([5, 6, null, null]));
    let message = |at: usize| records[at]["error"]["message"].as_str().unwrap();
    assert!(message(2).ends_with("none can be matched by position"));
    assert_eq!(message(5), "the reply is not a JSON array");
}

#[test]
fn only_the_rows_whose_errors_match_go_again_after_their_wait() {
    let server = Server::start(|request| match request.visit {
        1 => Reply::ok(r#"[{"id":1,"error":"try in 0.6 s"},{"id":2,"error":"no"}]"#),
        _ => answer(request),
    });
    let retry = "--item-retry 'try in (?<wait>.*) s' --item-retries 1";

    let records = call(&calls(["get"; 2]), &server, retry).exits(1).records();

    assert_eq!(packs(&server), json!([[1, 2], [1]]));
    assert_eq!(column(&records, "/attempts"), json!([2, 1]));
    assert_eq!(column(&records, "/ok"), json!([true, false]));
    let requests = server.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_millis(600));
}

#[test]
fn a_bad_row_fails_alone_and_a_dry_run_finds_it() {
    let server = Server::start(answer);
    let folder = Folder::with("in.jsonl", "{\"id\":1}\n{\"di\":2}\n{oops\n{\"id\":4}\n");
    let kinds = json!([null, "invalid_request", "invalid_request", null]);

    let dry = call(&folder, &server, "--dry-run").exits(1).records();
    assert_eq!(column(&dry, "/error/kind"), kinds);
    assert_eq!(dry[0]["json"], json!({ "id": 1 }));

    let records = call(&folder, &server, "").exits(1).records();
    assert_eq!(column(&records, "/error/kind"), kinds);
    assert_eq!(packs(&server), json!([[1, 4]]));
}

#[test]
fn a_mistake_that_would_fail_every_row_sends_nothing() {
    let server = Server::start(answer);
    let (folder, url) = (calls(["get"]), server.url("/"));
    folder.write("urls.txt", &url);

    for (options, reason) in [
        ("--bulk 2", "--by-position"),
        ("--match id=/id", "--bulk"),
        ("--bulk 2 --match id=id", "starts with a slash, as in /id"),
        ("--bulk 2 --match key=/id", "has no \"key\" field"),
        (
            "--bulk 2 --match id=/id --json '{}'",
            "body has no \"id\" field",
        ),
        ("--bulk 2 --by-position -d a=b", "--bulk sends JSON"),
        ("--bulk 2 --by-position --save out", "--save"),
    ] {
        folder
            .run(format!("in.jsonl --url {url} {options}"))
            .refuses(reason);
    }
    folder
        .run("urls.txt --bulk 2 --by-position")
        .refuses("--url");
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn fail_fast_stops_at_a_failed_item() {
    let server = Server::start(answer);

    call(
        &calls(["get", "fail", "get", "get"]),
        &server,
        "-c 1 --fail-fast",
    )
    .exits(1);

    assert_eq!(packs(&server), json!([[1, 2]]));
}

/// Holds the request that begins with row 1 until `gate` opens.
fn holding_the_first(gate: &Gate) -> Server {
    let gate = gate.clone();
    Server::start(move |request| match items(request)[0]["id"].as_u64() {
        Some(1) => answer(request).after(&gate),
        _ => answer(request),
    })
}

#[test]
fn after_a_kill_only_the_rows_in_flight_are_in_doubt_though_others_were_held_back() {
    let server = holding_the_first(&Gate::new());
    let folder = calls(["get"; 6]);
    let job = format!(
        "in.jsonl {} --ordered -o out.jsonl --resume",
        rpc(&server, 2)
    );

    let running = folder.start(&job);
    wait_until("three requests, and four rows in the journal", || {
        let journal = folder.read("out.jsonl.journal");
        server.requests().len() == 3 && journal.matches("\"result\"").count() == 4
    });
    drop(running);
    folder.run(&job).exits(1);

    let records = parse(&folder.read("out.jsonl"));
    assert_eq!(
        column(&records, "/json/id"),
        json!([null, null, 3, 4, 5, 6])
    );
    assert_eq!(records[1]["error"]["kind"], "interrupted");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_key_lets_a_row_go_again_only_alone_as_it_went() {
    for (size, resent) in [(1, json!([1])), (2, json!([3]))] {
        let server = holding_the_first(&Gate::new());
        let folder = calls(["get"; 3]);
        let job = |size| {
            format!(
                "in.jsonl {} -H 'Idempotency-Key: k' -c 1 -o out.jsonl --resume",
                rpc(&server, size)
            )
        };
        let running = folder.start(job(size));
        wait_until("the first request", || server.hits("/") == 1);
        drop(running);

        let _running = folder.start(job(3));
        wait_until("the first request of the next run", || {
            server.hits("/") >= 2
        });
        assert_eq!(packs(&server)[1], resent);
    }
}

#[test]
fn an_interrupt_lets_a_request_finish_and_resume_does_the_rest() {
    let gate = Gate::new();
    let server = holding_the_first(&gate);
    let folder = calls(["get"; 5]);
    let job = format!("in.jsonl {} -c 1 -o out.jsonl --resume", rpc(&server, 2));

    let mut running = folder.start(&job);
    wait_until("the first request", || server.in_flight() == 1);
    running.interrupt("INT");
    gate.open();
    running.finish().exits(130);
    assert_eq!(folder.records("out.jsonl").len(), 2);
    folder.run(&job).exits(0);

    assert_eq!(packs(&server), json!([[1, 2], [3, 4], [5]]));
    assert_eq!(folder.records("out.jsonl").len(), 5);
}

#[test]
fn no_row_is_sent_twice_however_often_the_run_is_killed() {
    let server = Server::start(|request| answer(request).delay(Duration::from_millis(5)));
    let folder = calls(vec!["get"; 2000]);
    let job = format!("in.jsonl {} -c 3 -o out.jsonl --resume", rpc(&server, 7));

    for kill in 1..=10 {
        let _running = folder.start(&job);
        wait_until("more requests", || server.hits("/") >= kill * 11);
    }
    folder.run(&job).exits(1);

    let (requests, mut seen) = (server.requests(), HashSet::new());
    for item in requests.iter().flat_map(items) {
        assert!(seen.insert(item["id"].as_u64()), "{item}");
    }
    let records = folder.records("out.jsonl");
    assert_eq!(column(&records, "/line"), (1..=2000).collect::<Value>());
    for record in &records {
        assert!(record["json"]["id"] == record["line"] || record["error"]["kind"] == "interrupted");
    }
}

#[test]
fn the_autoextract_options_file_follows_the_protocol() {
    let server = Server::autoextract();
    let pages = ["1", "1", "flaky", "busy", "gone", "banned", "lost"];
    let urls = pages.map(|page| format!("https://news.example/{page}\n"));
    let folder = Folder::with("urls.txt", urls.concat());
    let run = |more| {
        let command = format!(
            "reqflow -K '{AUTOEXTRACT}' --url {} {more}",
            server.url("/")
        );
        let script = format!("export SCRAPINGHUB_AUTOEXTRACT_KEY=demo; {command}");
        folder.script(&script).finish()
    };

    let records = run("urls.txt --item-retries 2").exits(1).records();

    for (record, url) in records.iter().zip(&urls).take(4) {
        assert_eq!(record["json"]["article"]["url"], url.trim());
    }
    let errors = json!([
        "Downloader error: http404",
        "Proxy error: banned",
        "the reply leaves this item out"
    ]);
    assert_eq!(column(&records[4..], "/error/message"), errors);
    // The stand-in refuses its first two requests whole.
    let sent: Vec<_> = server.requests()[2..].iter().flat_map(items).collect();
    let times_sent = urls.each_ref().map(|url| {
        let query = json!({ "url": url.trim(), "pageType": "article", "articleBodyRaw": false });
        sent.iter().filter(|&sent| *sent == query).count()
    });
    assert_eq!(times_sent, [2, 2, 2, 2, 1, 3, 1]);

    let products = run("https://shop.example/1 https://shop.example/flaky --set pageType=product");
    let records = products.exits(1).records();
    assert!(records[0]["json"]["product"].is_object());
    assert_eq!(records[1]["error"]["message"], "Query timed out");
}
