//! What `--save` puts in a file, and what it leaves alone.

use std::io::Write;
use std::iter;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use reqflow_tests::{Fault, Reply, Server, wait_until};
use serde_json::json;

use crate::harness::{Folder, column, list, numbered};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn only_a_reply_that_carries_the_resource_replaces_a_file() {
    let server = Server::start(
        |request| match (request.visit, request.path()[1..].parse()) {
            (1, _) => Reply::ok("first"),
            (_, Ok(status @ (204 | 304))) => Reply::status(status),
            (_, status) => Reply::status(status.unwrap()).body("second"),
        },
    );
    let folder = Folder::with(
        "urls.txt",
        list(&server, ["/200", "/204", "/206", "/304", "/404"]),
    );
    let job = "urls.txt --save files --accept 200-299,304,404";
    let files = || ["1", "2", "3", "4", "5"].map(|name| folder.read(&format!("files/{name}")));
    folder.run(job).exits(0);
    folder.run(format!("{job} -X HEAD")).exits(0);
    assert_eq!(files(), ["first"; 5]);

    let records = folder.run(job).exits(0).records();
    assert_eq!(records[4]["body"], "second");
    assert_eq!(files(), ["second", "first", "first", "first", "first"]);
    assert_eq!(
        column(&records, "/file"),
        json!(["files/1", null, null, null, null])
    );
}

#[test]
fn what_a_kill_left_of_a_body_is_gone_after_the_resume() {
    let server = Server::start(|request| match (request.visit, request.path()) {
        (1, _) => Reply::status(200)
            .chunks([vec![0; 300_000]])
            .then(Fault::Stall),
        (_, "/1") => Reply::ok("whole"),
        _ => Reply::status(404),
    });
    let rows = [("/1", "GET"), ("/2", "GET"), ("/3", "POST")];
    let rows =
        rows.map(|(path, method)| json!({ "url": server.url(path), "method": method }).to_string());
    let folder = Folder::with("rows.jsonl", rows.join("\n"));
    let job = "rows.jsonl --save files -o out.jsonl --resume";
    let run = folder.start(job);
    wait_until("three partial files", || {
        server.in_flight() == 3 && folder.names("files").len() == 3
    });
    drop(run);

    folder.run(job).exits(1);
    assert_eq!(folder.names("files"), ["1"]);
    assert_eq!(folder.read("files/1"), "whole");
}

#[test]
fn a_live_stream_ends_at_the_timeout() {
    let server = Server::start(|_| {
        let chunks = iter::repeat(vec![0; 20_000]);
        Reply::status(200)
            .chunks(chunks)
            .trickle(Duration::from_millis(20))
    });
    let folder = Folder::with("urls.txt", numbered(&server, 1));
    let run = folder
        .start("urls.txt --save files --timeout 1s --retries 0")
        .exit();
    assert_eq!(
        column(&run.exits(1).records(), "/error/kind"),
        json!(["timeout"])
    );
    assert!(folder.names("files").is_empty());
}

#[test]
fn an_archive_is_saved_as_it_was_published() {
    let mut random = fastrand::Rng::with_seed(1);
    let content: Vec<_> = iter::repeat_with(|| random.u8(..16)).take(50_000).collect();
    let archive = gzip(&content);
    let server = Server::start({
        let archive = archive.clone();
        move |request| {
            let reply = match request.path() {
                "/twice.tgz" => Reply::ok(gzip(&archive)),
                "/small.gz" => Reply::ok(gzip(b"x")),
                "/typed" => Reply::ok(archive.clone()).header("content-type", "application/x-gzip"),
                _ => Reply::ok(archive.clone()),
            };
            reply.header("content-encoding", "gzip")
        }
    });
    let paths = [
        "/a.tar.gz?v=1",
        "/twice.tgz",
        "/typed",
        "/small.gz",
        "/page.html",
    ];
    let folder = Folder::with("urls.txt", list(&server, paths));

    folder.run("urls.txt --save .").exits(0);
    for (name, expected) in (1..).zip([&archive, &archive, &archive, &gzip(b"x"), &content]) {
        assert!(folder.bytes(&name.to_string()) == *expected, "{name}");
    }
    folder
        .run("urls.txt --save . -H 'Accept-Encoding: identity'")
        .exits(0);
    assert!(folder.bytes("5") == archive);
}

#[test]
fn a_row_that_has_left_the_input_keeps_its_file() {
    let (server, folder) = (crate::harness::server(), Folder::new());
    for path in ["/old/a.txt", "/new/a.txt", "/newer/a.txt"] {
        folder.write("urls.txt", list(&server, [path]));
        folder
            .run("urls.txt --id '{{url}}' --save got -O -o out.jsonl --resume")
            .exits(0);
    }
    assert_eq!(folder.names("got"), ["a.txt", "a~2.txt", "a~3.txt"]);
    assert_eq!(folder.read("got/a.txt"), "/old/a.txt");
}
