//! What a next page is trusted with.

use reqflow_tests::Server;
use serde_json::json;

use super::{listing, parameter};
use crate::harness::{Folder, json_reply};

#[test]
fn another_origin_gets_no_credentials_in_this_run_or_the_next() {
    let other = Server::start(listing);
    let next = other.url("/c/25");
    let home = Server::start(move |request| {
        let key = parameter(request, "api_key").unwrap();
        json_reply(json!({ "items": [0], "next": format!("{next}?api_key={key}") }))
    });
    let folder = Folder::with("in.txt", "x");
    let job = format!(
        "in.txt --url '{}' -H 'X-Secret: {{{{env.KEY}}}}' -u me:password --next /next --items /items",
        home.url("/?api_key={{env.KEY}}")
    );
    folder
        .run(format!("{job} -o out.jsonl --max-pages 2"))
        .exits(0);
    folder.run(format!("{job} -o out.jsonl --resume")).exits(0);
    assert_eq!(folder.records("out.jsonl").len(), 26);

    let run = folder.run(format!(r#"{job} --json '{{"key":"{{{{env.KEY}}}}"}}'"#));
    run.exits(1).says("another origin");
    assert_eq!(other.requests().len(), 3);
    for request in other.requests() {
        let head = String::from_utf8_lossy(&request.raw_head).to_lowercase();
        assert!(
            !head.contains("s3cr3t") && !head.contains("authorization"),
            "{head}"
        );
    }
}

#[test]
fn a_key_in_the_query_goes_to_each_page_and_into_no_file() {
    let server = Server::start(|request| {
        let key = parameter(request, "api_key").unwrap();
        json_reply(match parameter(request, "at") {
            None => json!({ "next": format!("/more?at=2&api_key={key}") }),
            Some("2") => json!({ "next": "/more?at=3" }),
            _ => json!({ "next": null }),
        })
    });
    let folder = Folder::with("in.txt", "x");
    let job = format!(
        "in.txt --url '{}' --next /next -o out.jsonl --resume",
        server.url("/?api_key={{env.KEY}}")
    );
    folder.run(format!("{job} --max-pages 1")).exits(0);
    folder
        .script(&format!("KEY=an0ther-key; reqflow {job}"))
        .finish()
        .exits(0);

    assert_eq!(
        server.requests()[2].target,
        "/more?at=3&api_key=an0ther-key"
    );
    assert_eq!(
        folder.records("out.jsonl")[1]["url"],
        server.url("/more?at=2&api_key={{env.KEY}}")
    );
    let written = folder.read("out.jsonl") + &folder.read("out.jsonl.journal");
    assert!(!written.contains("s3cr3t") && !written.contains("an0ther"));
}

#[test]
fn a_key_in_the_path_is_the_current_one_and_goes_into_no_file() {
    for (key, options) in [
        ("{{env.KEY}}", ""),
        ("{{token}}", "--token-command 'echo $KEY'"),
    ] {
        let server = Server::start(|request| {
            let next = request
                .path()
                .strip_suffix("p1")
                .map(|start| format!("{start}p2"));
            json_reply(json!({ "next": next }))
        });
        let folder = Folder::with("in.txt", "x");
        let url = server.url(format!("/bot{key}/p1"));
        let job = format!("in.txt --url '{url}' {options} --next /next -o out.jsonl --resume");
        folder.run(format!("{job} --max-pages 1")).exits(0);
        assert!(!folder.read("out.jsonl.journal").contains("s3cr3t"));
        folder
            .script(&format!("KEY=an0ther-key; reqflow {job}"))
            .finish()
            .exits(0);
        assert_eq!(server.requests()[1].target, "/botan0ther-key/p2");
    }
}

#[test]
fn a_body_that_a_later_run_adds_does_not_go_to_another_origin() {
    let other = Server::start(listing);
    let next = other.url("/c/5");
    let home = Server::start(move |_| json_reply(json!({ "next": next })));
    let folder = Folder::with("in.txt", home.url("/"));
    let job = "in.txt -X POST --next /next -o out.jsonl --resume";
    folder.run(format!("{job} --max-pages 1")).exits(0);

    let run = folder.run(format!("{job} -d password=in-the-clear"));
    run.exits(1).says("another origin");
    assert_eq!(other.requests().len(), 0);
}
