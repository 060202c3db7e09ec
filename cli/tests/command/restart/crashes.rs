//! Kills, power cuts and full disks.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use reqflow_tests::{Reply, Server, wait_until};
use serde_json::json;

use super::{POSTS, assert_accounted_for, gated};
use crate::harness::{Folder, answer, column, numbered, parse, server};

fn kill_fifty_times(options: &str) -> (Server, Folder) {
    let count = AtomicUsize::new(0);
    let server = Server::start(move |request| {
        let delay = count.fetch_add(1, Relaxed) as u64 % 7;
        answer(request).delay(Duration::from_millis(delay))
    });
    let folder = Folder::with("urls.txt", numbered(&server, 3000));
    folder.kill_repeatedly(&format!("{POSTS} -c 8 {options}"), &server, 50);
    folder.run(format!("{POSTS} {options}")).exits(1);
    (server, folder)
}

#[test]
fn fifty_kills_send_no_post_twice_and_lose_only_those_in_flight() {
    let (server, folder) = kill_fifty_times("");
    assert!(assert_accounted_for(&server, &folder.records("out.jsonl"), 3000) <= 50 * 8);
    assert_eq!(
        folder.names(""),
        ["out.jsonl", "out.jsonl.journal", "urls.txt"]
    );
}

#[test]
fn fifty_kills_leave_an_ordered_output_in_order() {
    let (server, folder) = kill_fifty_times("--ordered --shuffle");
    assert!(assert_accounted_for(&server, &parse(&folder.read("out.jsonl")), 3000) <= 50 * 8);
}

#[test]
fn a_result_that_ordered_holds_back_survives_a_kill() {
    let (server, _gate) = gated(&["/1", "/20"]);
    let folder = Folder::with("urls.txt", numbered(&server, 22));
    let run = folder.start(format!("{POSTS} --ordered -c 2"));
    wait_until("the second held row", || server.hits("/20") == 1);
    drop(run);
    assert_eq!(folder.read("out.jsonl"), "");

    folder.run(format!("{POSTS} --ordered")).exits(1);
    assert_eq!(
        assert_accounted_for(&server, &parse(&folder.read("out.jsonl")), 22),
        2
    );
}

#[test]
fn a_refused_post_is_sent_after_a_kill() {
    let server = Server::start(|request| match (request.path(), request.visit) {
        ("/1", 1) => Reply::status(429).header("retry-after", "100"),
        ("/2", 1) => Reply::fault(reqflow_tests::Fault::Stall),
        _ => answer(request),
    });
    let rows =
        [1, 2].map(|n| json!({ "url": server.url(format!("/{n}")), "limit_key": n }).to_string());
    let folder = Folder::with("urls.txt", rows.join("\n"));
    let run = folder.start(format!("{POSTS} -c 1"));
    wait_until("the second row", || server.hits("/2") == 1);
    drop(run);

    folder.run(POSTS).exits(1);
    assert_eq!(
        column(&folder.records("out.jsonl"), "/error/kind"),
        json!([null, "interrupted"])
    );
    folder.run(format!("{POSTS} --retry-failed")).exits(1);
    assert_eq!(server.hits("/2"), 1);
    folder.run(format!("{POSTS} --retry-unknown")).exits(0);
    assert_eq!(
        column(&folder.records("out.jsonl"), "/body"),
        json!(["/1", "/2"])
    );
}

#[test]
fn a_torn_last_record_is_redone_in_every_format() {
    for (output, header) in [("out.jsonl", 0), ("out.csv", 1), ("out.txt", 0)] {
        let server = server();
        let folder = Folder::with("urls.txt", numbered(&server, 5));
        let job = format!("urls.txt -c 1 -o {output} --resume");
        folder.run(&job).exits(0);
        let whole = folder.read(output);
        folder.write(output, &whole[..whole.len() - 3]);

        folder.run(&job).exits(0);
        assert_eq!(folder.read(output).lines().count(), header + 5);
        assert!(
            folder
                .read(output)
                .lines()
                .last()
                .unwrap()
                .contains(&server.url("/5"))
        );
        assert_eq!((server.requests().len(), server.hits("/5")), (6, 2));
    }
}

#[test]
fn a_torn_first_record_or_header_is_redone() {
    for (output, lines) in [("out.jsonl", 2), ("out.csv", 3)] {
        let server = server();
        let folder = Folder::with("urls.txt", numbered(&server, 2));
        let job = format!("urls.txt -o {output} --resume");
        folder.run(&job).exits(0);
        folder.write(output, &folder.read(output)[..5]);

        folder.run(&job).exits(0).says("torn");
        assert_eq!(folder.read(output).lines().count(), lines);
    }
}

#[test]
fn records_whose_first_entries_a_power_cut_took_are_redone() {
    let server = server();
    let folder = Folder::with("urls.txt", numbered(&server, 2));
    let job = "urls.txt -o out.jsonl --resume";
    folder.run(job).exits(0);
    let before = folder.read("out.jsonl");
    folder.write("out.jsonl.journal", "reqflow journal 1\njsonl\n");

    folder.run(job).exits(0);
    assert_eq!(column(&folder.records("out.jsonl"), "/line"), json!([1, 2]));
    assert_eq!(folder.read("out.jsonl.dropped"), before);
}

#[test]
fn a_post_whose_record_is_torn_is_not_sent_again() {
    let server = server();
    let folder = Folder::with("urls.txt", numbered(&server, 5));
    folder.run(POSTS).exits(0);
    let whole = folder.read("out.jsonl");
    folder.write("out.jsonl", &whole[..whole.len() - 3]);
    folder.append("out.jsonl.journal", b"\xffRQ\xfe\x20\0");

    folder.run(POSTS).exits(1).says("dropping");
    assert_eq!(
        assert_accounted_for(&server, &folder.records("out.jsonl"), 5),
        1
    );
}

#[test]
fn records_that_a_power_cut_left_as_zeros_come_back_from_the_journal() {
    let (server, _gate) = gated(&["/4"]);
    let folder = Folder::with("urls.txt", numbered(&server, 5));
    let run = folder.start(format!("{POSTS} -c 1 --ordered"));
    wait_until("the held row", || server.hits("/4") == 1);
    drop(run);
    // Only what follows the last sync can be lost, and a slow machine may have got to one.
    let has_synced = folder
        .bytes("out.jsonl.journal")
        .windows(17)
        .any(|frame| frame.starts_with(b"\xffRQ") && frame[16] == 0x50);
    let size = if has_synced {
        0
    } else {
        folder.bytes("out.jsonl").len()
    };
    folder.write("out.jsonl", vec![0; size + 10 * usize::from(!has_synced)]);

    folder.run(POSTS).exits(1);
    let lost = assert_accounted_for(&server, &folder.records("out.jsonl"), 5);
    assert!(lost == 1 || has_synced);
}

// A limit on file size stands in for the full disk. libcurl's file of certificates would exceed it.
#[cfg(feature = "hyper")]
#[test]
fn a_full_disk_stops_the_sending_and_can_be_resumed() {
    let server = server();
    let folder = Folder::with("urls.txt", numbered(&server, 2000));
    for blocks in [20, 50] {
        let run = folder
            .script(&format!("ulimit -f {blocks}; reqflow {POSTS} -c 4"))
            .finish();
        run.exits(2).says("cannot write out.jsonl").says("--resume");
        assert!(server.requests().len() < 1000);
    }
    let _ = folder.run(POSTS);
    assert!(assert_accounted_for(&server, &folder.records("out.jsonl"), 2000) <= 2 * 8);
}

#[cfg(feature = "hyper")]
#[test]
fn a_disk_too_full_for_a_body_leaves_its_row_for_later() {
    let server = Server::start(|_| Reply::ok(vec![0; 100_000]));
    let folder = Folder::with("urls.txt", numbered(&server, 3));
    let job = "reqflow urls.txt -o out.jsonl --save bodies --resume";
    folder
        .script(&format!("ulimit -f 20; {job}"))
        .finish()
        .exits(2);
    assert_eq!(folder.read("out.jsonl"), "");
    folder.script(job).finish().exits(0);
    assert_eq!(folder.names("bodies"), ["1", "2", "3"]);
}

#[test]
fn a_rewrite_that_a_crash_cut_is_finished_or_undone() {
    let server = server();
    let folder = Folder::with("urls.txt", numbered(&server, 1));
    let files = || (folder.bytes("out.jsonl"), folder.bytes("out.jsonl.journal"));
    folder.run(POSTS).exits(0);
    let old = files();
    folder.write("urls.txt", numbered(&server, 2));
    folder.run(POSTS).exits(0);
    let new = files();

    for state in [
        [
            ("", &new.0),
            (".journal", &new.1),
            (".journal.output", &old.0),
            (".journal.draft", &old.1),
        ],
        [
            ("", &old.0),
            (".journal", &old.1),
            (".journal.output", &new.0),
            (".journal.next", &new.1),
        ],
        [
            ("", &new.0),
            (".journal", &old.1),
            ("", &new.0),
            (".journal.next", &new.1),
        ],
    ] {
        state
            .iter()
            .for_each(|(suffix, content)| folder.write(&format!("out.jsonl{suffix}"), content));
        folder.run(POSTS).exits(0);
        assert_eq!((files().0, folder.names("").len()), (new.0.clone(), 3));
    }
    assert_eq!(server.requests().len(), 2);
}
