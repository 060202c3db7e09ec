//! Chains that end early, end badly, or would never end.

use reqflow_tests::{Gate, Reply, Server, wait_until};
use serde_json::json;

use super::{assert_whole, chains, export, listing, page_from, parameter};
use crate::harness::{Folder, column, json_reply, parse};

#[test]
fn a_higher_maximum_goes_on_from_the_last_page() {
    let (server, folder) = (Server::start(listing), chains(&[45, 5]));
    let job = format!(
        "{} --next link --ordered -o out.jsonl --resume",
        export(&server)
    );
    for _ in 0..2 {
        let run = folder.run(format!("{job} --max-pages 2"));
        assert!(!run.exits(0).stderr.contains("Stopped early"));
        assert_whole(&parse(&folder.read("out.jsonl")), &[20, 5]);
    }
    folder
        .run(job.replace("link", "/next"))
        .refuses("it was begun as");
    folder.run(&job).exits(0);
    assert_whole(&parse(&folder.read("out.jsonl")), &[45, 5]);
    assert_eq!(server.requests().len(), 6);
}

#[test]
fn a_page_that_fails_is_recorded_and_redone_from_there() {
    let failures = [
        (Reply::status(400), "status"),
        (Reply::ok("<html>"), "decode"),
        (json_reply(json!({ "message": "busy" })), "decode"),
        (json_reply(json!({ "items": [], "error": "busy" })), "item"),
        (json_reply(json!({ "items": [1], "next": "abc" })), "decode"),
        (
            json_reply(json!({ "items": [1], "next": "file:///etc/passwd" })),
            "redirect",
        ),
    ];
    for (failure, kind) in failures {
        let failure = std::sync::Mutex::new(Some(failure));
        let server = Server::start(move |request| {
            let is_second = |_: &mut _| parameter(request, "from") == Some("10");
            failure
                .lock()
                .unwrap()
                .take_if(is_second)
                .unwrap_or_else(|| listing(request))
        });
        let folder = chains(&[25]);
        let job = format!(
            "{} --next /next --item-error /error -o out.jsonl",
            export(&server)
        );
        folder.run(&job).exits(1);
        let records = folder.records("out.jsonl");
        assert_eq!(
            (
                records.len(),
                &records[10]["page"],
                &records[10]["error"]["kind"]
            ),
            (11, &json!(2), &json!(kind))
        );

        folder.run(format!("{job} --retry-failed")).exits(0);
        assert_whole(&folder.records("out.jsonl"), &[25]);
        assert_eq!(server.requests().len(), 4);
    }
}

#[test]
fn a_loop_is_an_error_even_across_runs_and_doubles_nothing() {
    let server = Server::start(|request| match parameter(request, "from") {
        Some("30") => json_reply(json!({ "items": [30], "next": "?from=10" })),
        _ => listing(request),
    });
    let folder = chains(&[99]);
    let job = format!(
        "{} --next /next -o out.jsonl --retry-failed",
        export(&server)
    );
    folder.run(format!("{job} --max-pages 3")).exits(0);
    for _ in 0..2 {
        folder.run(&job).exits(1).says("repeats an earlier one");
        assert_eq!(
            (folder.records("out.jsonl").len(), server.requests().len()),
            (32, 4)
        );
    }
}

#[test]
fn a_server_that_ignores_the_parameter_is_an_error_and_doubles_nothing() {
    let server = Server::start(|request| page_from(request, 0));
    for way in ["offset+10", "after=/cursor", "link"] {
        let run = chains(&[99]).run(format!("{} --next {way}", export(&server)));
        let records = run.exits(1).says("repeats an earlier one").records();
        assert_whole(&records[..records.len() - 1], &[10]);
    }
}

#[test]
fn an_empty_page_ends_a_chain_unless_it_says_that_there_are_more() {
    let server = Server::start(|request| match parameter(request, "at") {
        None => json_reply(json!({ "items": [], "at": "b", "more": true })),
        Some("b") => json_reply(json!({ "items": [7], "at": "c", "more": "false" })),
        _ => Reply::status(500),
    });
    let job = format!("{} --next at=/at --items /items", server.url("/"));
    let run = Folder::new().run(&job);
    assert!(run.exits(0).says("give --while\n").records().is_empty());
    let records = Folder::new()
        .run(format!("{job} --while /more"))
        .exits(0)
        .records();
    assert_eq!(column(&records, "/json"), json!([7]));
}

#[test]
fn an_accepted_status_ends_a_count() {
    let server = Server::start(|request| match parameter(request, "from") {
        Some("20") => Reply::status(404).body("no such page"),
        _ => listing(request),
    });
    let run = chains(&[20]).run(format!(
        "{} --next from+10 --accept 200,404",
        export(&server)
    ));
    assert_whole(&run.exits(0).records(), &[20]);
}

#[test]
fn a_mistyped_pointer_does_not_pass_for_the_end() {
    let server = Server::start(listing);
    let run = |options| chains(&[25]).run(format!("{} {options}", export(&server)));
    run("--next /nxt")
        .exits(0)
        .says("no page had anything at the pointer of --next");
    run("--next link --while /mor")
        .exits(1)
        .says("nothing at /mor");
    run("--next link --items /data")
        .exits(1)
        .says("no array at /data");
}

#[test]
fn an_offset_that_is_not_the_size_of_a_page_is_an_error() {
    let server = Server::start(listing);
    for (step, reason, written) in [(15, "had fewer items", 10), (5, "has 10 items", 0)] {
        let run = chains(&[99]).run(format!("{} --next from+{step}", export(&server)));
        assert_eq!(run.exits(1).says(reason).records().len(), written + 1);
    }
}

#[test]
fn the_same_items_under_a_fresh_cursor_are_an_error() {
    let server = Server::start(|request| {
        let cursor = format!("{}x", parameter(request, "typo").unwrap_or_default());
        json_reply(json!({ "items": [1, 2], "cursor": cursor }))
    });
    let options = "--next typo=/cursor --items /items --max-pages 5";
    let run = Folder::new().run(format!("{} {options}", server.url("/")));
    let records = run.exits(1).says("repeats an earlier one").records();
    assert_eq!(column(&records, "/page"), json!([1, 1, 2]));
}

#[test]
fn a_page_whose_records_would_fill_the_memory_fails() {
    let server = Server::start(|_| json_reply(json!(vec![0; 30_000])));
    let row = format!("url,note\n{},{}\n", server.url("/"), "x".repeat(10_000));
    let run = Folder::with("in.csv", row).run("in.csv --items ''");
    assert_eq!(run.exits(1).says("over 256 MiB").records().len(), 1);
}

#[test]
fn a_later_chain_waits_once_64_mib_of_it_are_held_back() {
    let (gate, page) = (Gate::new(), vec![b'x'; 8 << 20]);
    let server = Server::start({
        let gate = gate.clone();
        move |request| match request.path() {
            "/first" => Reply::ok("").after(&gate),
            _ => Reply::ok(page.clone()).header("x-next", request.target.clone() + "x"),
        }
    });
    let folder = Folder::with(
        "in.txt",
        crate::harness::list(&server, ["/first", "/later"]),
    );
    let mut run = folder.start("in.txt --next header:x-next --max-pages 12 --ordered --no-body");

    // The page that fills the room has asked for one more.
    wait_until("the pages that fit", || server.requests().len() == 1 + 9);
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(server.requests().len(), 1 + 9);
    gate.open();
    let records = parse(&run.finish().exits(0).stdout);
    let pages = json!([1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
    assert_eq!(column(&records, "/page"), pages);
}
