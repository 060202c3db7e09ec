//! Running a finished job again, for the files that have changed.

use std::fs;

use reqflow_tests::{Reply, Server};
use serde_json::{Value, json};

use super::{SAVE, Site, paths};
use crate::harness::{Folder, column, list};

#[test]
fn an_update_fetches_exactly_what_has_changed_or_is_gone() {
    let (site, paths) = (Site::default(), paths(5, 100));
    let server = site.start();
    let folder = Folder::with("urls.txt", list(&server, &paths[..4]));
    let update = |statuses: Value| {
        folder.run(format!("{SAVE} --update")).exits(0);
        let records = folder.records("out.jsonl");
        assert_eq!(column(&records, "/status"), statuses);
        assert!(records.iter().all(|record| record["file"].is_string()));
    };
    update(json!([200, 200, 200, 200]));
    update(json!([304, 304, 304, 304]));
    site.change(&paths[1]);
    fs::remove_file(folder.path("got/2.bin")).unwrap();
    folder.write("got/3.bin", "cut short");
    folder.write("urls.txt", list(&server, &paths));

    let shown = folder.run(format!("{SAVE} --update --dry-run"));
    assert_eq!(shown.exits(0).records().len(), 5);
    update(json!([304, 200, 200, 200, 200]));
    site.assert_saved(&folder, &paths);
    update(json!([304, 304, 304, 304, 304]));
}

#[test]
fn a_file_keeps_its_date_through_a_failure_and_is_not_vouched_for_by_another_url() {
    const DATE: &str = "Wed, 21 Oct 2015 07:28:00 GMT";
    let server =
        Server::start(
            |request| match (request.visit, request.header("if-modified-since")) {
                (2, _) => Reply::status(404),
                (_, Some(DATE)) => Reply::status(304),
                _ => Reply::ok(request.path().to_owned()).header("last-modified", DATE),
            },
        );
    let folder = Folder::with("urls.txt", server.url("/a/file"));
    for (code, status) in [(0, 200), (1, 404), (0, 304)] {
        folder.run(format!("{SAVE} --update")).exits(code);
        assert_eq!(
            column(&folder.records("out.jsonl"), "/status"),
            json!([status])
        );
        assert_eq!(folder.read("got/file"), "/a/file");
    }
    folder.write("urls.txt", server.url("/b/file"));
    folder.run(format!("{SAVE} --update")).exits(0);
    assert_eq!(folder.read("got/file"), "/b/file");
}

#[test]
fn an_update_asks_the_origin_that_a_file_is_redirected_to() {
    let (site, paths) = (Site::default(), paths(1, 100));
    let store = site.start();
    let target = store.url(&paths[0]);
    let portal = Server::start(move |_| Reply::redirect(302, &target));
    let folder = Folder::with("urls.txt", list(&portal, &paths));
    for status in [200, 304] {
        folder.run(format!("{SAVE} --update")).exits(0);
        assert_eq!(folder.records("out.jsonl")[0]["status"], status);
    }
}

#[test]
fn kills_in_an_update_lose_no_validator() {
    let (site, paths) = (Site::default(), paths(300, 100));
    let server = site.start();
    let folder = Folder::with("urls.txt", list(&server, &paths));
    folder.run(SAVE).exits(0);
    paths.iter().step_by(50).for_each(|path| site.change(path));
    folder.run(format!("{SAVE} --update --take 1")).exits(0);
    for restart in ["--update", "--resume"] {
        folder.kill_repeatedly(&format!("{SAVE} {restart} --ordered -c 4"), &server, 10);
    }
    folder.run(format!("{SAVE} --resume")).exits(0);

    site.assert_saved(&folder, &paths);
    assert_eq!(
        column(&folder.records("out.jsonl"), "/line"),
        (1..=300).collect::<Value>()
    );
    assert!(
        server.requests()[300..]
            .iter()
            .all(|request| request.header("if-none-match").is_some())
    );
}

#[test]
fn an_update_sends_no_post_again() {
    let server = Server::start(|_| Reply::ok("paid for").header("etag", "\"1\""));
    let row = json!({ "url": server.url("/a"), "method": "POST" });
    let folder = Folder::with("urls.txt", row.to_string());
    for _ in 0..2 {
        folder.run(format!("{SAVE} --update")).exits(0);
    }
    assert_eq!(server.requests().len(), 1);
    folder
        .run(format!("{SAVE} --update -X POST"))
        .refuses("only a GET");
    folder
        .run("urls.txt --update -o out.jsonl")
        .refuses("--save");
    folder
        .run("urls.txt --update --save got")
        .refuses("name one with -o");
}

#[test]
fn an_update_keeps_its_validators_when_the_token_is_new_or_goes_stale() {
    let (site, paths) = (Site::default(), paths(3, 100));
    let server = Server::start({
        let site = site.clone();
        move |request| match request.header("authorization") {
            Some("token-1" | "token-3") => site.answer(request),
            _ => Reply::status(401),
        }
    });
    let folder = Folder::with("urls.txt", list(&server, &paths));
    folder.write("runs", "0\n");
    let command = "read n < runs; echo $((n+1)) > runs; echo token-$((n+1))";
    let job =
        format!("{SAVE} --update --token-command '{command}' -H 'Authorization: {{{{token}}}}'");
    folder.run(&job).exits(0);
    site.change(&paths[1]);

    folder.run(&job).exits(0);
    let statuses = column(&folder.records("out.jsonl"), "/status");
    assert_eq!(
        (statuses, &*folder.read("runs")),
        (json!([304, 200, 304]), "3\n")
    );
    site.assert_saved(&folder, &paths);
}
