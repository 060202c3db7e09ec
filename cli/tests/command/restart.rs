//! After any crash, the output has one whole record per row, and no POST was sent twice.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use reqflow_tests::{Gate, Reply, Server, wait_until};
use serde_json::{Value, json};

use crate::harness::{Folder, answer, column, list, numbered, parse, server};

const POSTS: &str = "urls.txt -X POST -o out.jsonl --resume";

/// Holds the replies to the paths in `held` until the gate opens.
fn gated(held: &'static [&str]) -> (Server, Gate) {
    let gate = Gate::new();
    let server = Server::start({
        let gate = gate.clone();
        move |request| {
            if held.contains(&request.path()) {
                answer(request).after(&gate)
            } else {
                answer(request)
            }
        }
    });
    (server, gate)
}

/// Checks the promise for a numbered job of POSTs, and returns how many rows were interrupted.
#[track_caller]
fn assert_accounted_for(server: &Server, records: &[Value], rows: usize) -> usize {
    assert_eq!(column(records, "/line"), (1..=rows).collect::<Value>());
    let mut seen = HashSet::new();
    for request in server.requests() {
        assert!(
            seen.insert(request.path().to_owned()),
            "{} was sent twice",
            request.path()
        );
    }
    let (ok, lost): (Vec<_>, Vec<_>) = records.iter().partition(|record| record["ok"] == true);
    assert!(
        ok.iter()
            .all(|record| record["body"] == format!("/{}", record["line"]))
    );
    assert!(
        lost.iter()
            .all(|record| record["error"]["kind"] == "interrupted"
                && record["error"]["may_have_run"] == true)
    );
    lost.len()
}

fn kill_fifty_times(options: &str) -> (Server, Folder) {
    let count = Arc::new(AtomicUsize::new(0));
    let server = Server::start({
        let count = count.clone();
        move |request| {
            answer(request).delay(Duration::from_millis(
                count.fetch_add(1, Relaxed) as u64 % 7,
            ))
        }
    });
    let folder = Folder::with("urls.txt", numbered(&server, 3000));
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..50 {
        // Some kills land while it starts up and repairs the files, and the others while it sends.
        let target = count.load(Relaxed) + random.usize(..40).saturating_sub(10);
        let mut run = folder.start(format!("{POSTS} -c 8 {options}"));
        wait_until("requests", || {
            count.load(Relaxed) >= target || run.child().try_wait().unwrap().is_some()
        });
        std::thread::sleep(Duration::from_micros(random.u64(..15_000)));
    }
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
fn an_output_with_content_needs_resume_or_overwrite() {
    let server = server();
    let folder = Folder::with("urls.txt", numbered(&server, 1));
    folder.write("out.jsonl", "precious\n");
    folder.run("urls.txt -o out.jsonl").refuses("--overwrite");
    folder
        .run("urls.txt -o out.jsonl --resume")
        .refuses("nothing says what was sent");
    assert_eq!(
        (&*folder.read("out.jsonl"), folder.names("").len()),
        ("precious\n", 2)
    );

    for _ in 0..2 {
        folder.run("urls.txt -o out.jsonl --overwrite").exits(0);
        assert_eq!(folder.records("out.jsonl").len(), 1);
    }
    std::fs::remove_file(folder.path("out.jsonl")).unwrap();
    folder.run("urls.txt -o out.jsonl --resume").exits(0);
    assert_eq!(server.hits("/1"), 3);
}

#[test]
fn an_empty_output_is_not_a_fresh_start_if_posts_were_sent_and_takes_no_second_process() {
    let (server, _gate) = gated(&["/1"]);
    let folder = Folder::with("urls.txt", numbered(&server, 1));
    let run = folder.start(POSTS);
    wait_until("the request", || server.hits("/1") == 1);
    std::os::unix::fs::symlink("out.jsonl", folder.path("alias")).unwrap();
    for second in [POSTS, "urls.txt -o alias --overwrite"] {
        folder.run(second).refuses("another reqflow");
    }
    drop(run);
    folder
        .run("urls.txt -X POST -o out.jsonl")
        .refuses("an earlier run sent requests");
}

#[test]
fn appended_rows_are_picked_up_and_other_changes_are_refused() {
    let server = server();
    let folder = Folder::with("urls.txt", numbered(&server, 2));
    folder.run(POSTS).exits(0);
    let done = folder.read("out.jsonl");
    for (paths, line) in [
        (&["/1", "/x"][..], 2),
        (&["/2", "/1"], 1),
        (&["/1"], 2),
        (&["/0", "/1", "/2"], 1),
    ] {
        folder.write("urls.txt", list(&server, paths));
        folder
            .run(POSTS)
            .refuses(&format!("line {line} of urls.txt has changed"));
    }
    folder.write("urls.txt", numbered(&server, 3).replace('\n', "\r\n"));
    folder
        .run(format!("{POSTS} --format csv"))
        .refuses("begun as jsonl");
    folder
        .run(format!("{POSTS} --shard 0/2"))
        .refuses("shard 0/2");
    assert_eq!(
        column(&folder.run(format!("{POSTS} --dry-run")).records(), "/line"),
        json!([3])
    );
    assert_eq!(folder.read("out.jsonl"), done);

    folder.run(POSTS).exits(0);
    folder
        .start(POSTS.replace("urls.txt", "-"))
        .type_in(numbered(&server, 4))
        .finish()
        .exits(0);
    assert_eq!(
        assert_accounted_for(&server, &folder.records("out.jsonl"), 4),
        0
    );
}

#[test]
fn an_edited_output_or_a_damaged_journal_is_refused() {
    let server = server();
    let folder = Folder::with("urls.txt", numbered(&server, 3));
    let job = "urls.txt -o out.jsonl --resume";
    folder.run(job).exits(0);
    let (output, mut journal) = (folder.read("out.jsonl"), folder.bytes("out.jsonl.journal"));

    folder.write("out.jsonl", output.split_once('\n').unwrap().1);
    folder.run(job).refuses("was edited");
    folder.write("out.jsonl", output);
    journal[45] ^= 1;
    folder.write("out.jsonl.journal", journal);
    folder.run(job).refuses("damaged");
    folder.write("out.jsonl.journal", "reqflow journal 2\njsonl\n");
    folder.run(job).refuses("needs a later reqflow");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn lines_that_the_journal_does_not_know_are_set_aside() {
    let server = server();
    let folder = Folder::with("urls.txt", numbered(&server, 2));
    folder.run(POSTS).exits(0);
    let done = folder.read("out.jsonl");
    folder.append("out.jsonl", "my\nnotes\n");
    folder.run(POSTS).exits(0).says("out.jsonl.dropped");
    assert_eq!(
        (folder.read("out.jsonl"), &*folder.read("out.jsonl.dropped")),
        (done, "my\nnotes\n")
    );
}

#[test]
fn a_rate_holds_across_a_restart() {
    for rate in [
        "--rate 1/s",
        "--rate 5/s --burst 5",
        "--cost 9 --cost-rate 9/s",
    ] {
        let server = server();
        let folder = Folder::new();
        for rows in [1, 2] {
            folder.write("urls.txt", numbered(&server, rows));
            folder.run(format!("{POSTS} {rate}")).exits(0);
        }
        let requests = server.requests();
        assert!(
            requests[1].at - requests[0].at >= Duration::from_millis(980),
            "{rate}"
        );
    }
}

#[test]
fn retry_failed_replaces_the_failed_records_in_place() {
    for output in ["out.jsonl", "out.csv"] {
        let is_mended = Arc::new(AtomicBool::new(false));
        let server = Server::start({
            let is_mended = is_mended.clone();
            move |request| {
                if is_mended.load(Relaxed) {
                    Reply::ok("mended")
                } else {
                    answer(request)
                }
            }
        });
        let folder = Folder::with(
            "urls.txt",
            list(&server, ["/status/404", "/status/500", "/a"]),
        );
        let job = format!("urls.txt -X POST --ordered -o {output}");
        folder.run(&job).exits(1);
        let before = folder.read(output);
        is_mended.store(true, Relaxed);

        folder
            .run(format!("{job} --resume"))
            .exits(1)
            .says("of which 2 failed");
        assert_eq!(folder.read(output), before);
        folder.run(format!("{job} --retry-failed")).exits(1);
        let after = folder.read(output);
        let changed: Vec<_> = before
            .lines()
            .zip(after.lines())
            .filter(|(old, new)| old != new)
            .collect();
        assert!(
            matches!(changed[..], [(old, new)] if old.contains("/404") && new.contains("mended")),
            "{after}"
        );
        assert_eq!(
            (after.lines().count(), server.requests().len()),
            (before.lines().count(), 4)
        );
    }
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

#[test]
fn the_first_signal_lets_posts_finish_and_leaves_the_rest_for_resume() {
    for signal in ["INT", "TERM"] {
        let (server, gate) = gated(&["/1", "/2"]);
        let folder = Folder::with("urls.txt", numbered(&server, 6));
        let mut run = folder.start(format!("{POSTS} -c 2"));
        wait_until("two requests", || server.in_flight() == 2);
        run.interrupt(signal);
        gate.open();
        run.finish().exits(130);
        assert_eq!(
            column(&folder.records("out.jsonl"), "/body"),
            json!(["/1", "/2"])
        );

        folder.run(POSTS).exits(0);
        assert_eq!(
            assert_accounted_for(&server, &folder.records("out.jsonl"), 6),
            0
        );
    }
}

#[test]
fn the_first_signal_cancels_gets_even_with_the_input_still_open() {
    let (server, _gate) = gated(&["/1"]);
    let folder = Folder::new();
    let mut run = folder.start("");
    run.type_in(numbered(&server, 1));
    wait_until("the request", || server.in_flight() == 1);
    run.signal("INT");
    assert_eq!(run.exit().exits(130).stdout, "");
}

#[test]
fn the_second_signal_ends_at_once() {
    let (server, _gate) = gated(&["/1"]);
    let folder = Folder::with("urls.txt", numbered(&server, 1));
    let mut run = folder.start(POSTS);
    wait_until("the request", || server.in_flight() == 1);
    run.interrupt("INT");
    run.signal("INT");
    run.exit().exits(130);

    folder.run(POSTS).exits(1);
    assert_eq!(
        assert_accounted_for(&server, &folder.records("out.jsonl"), 1),
        1
    );
}

#[test]
fn a_journal_of_the_first_format_still_opens() {
    let folder = Folder::with(
        "out.txt",
        "error ftp://a invalid_request: only http and https are spoken, not ftp: (line 1)\n",
    );
    folder.write(
        "out.txt.journal",
        b"reqflow journal 1\ntext\n\
          \xff\x52\x51\xfe\x11\x00\x00\x00\x00\x00\x00\x00\xf9\x0a\x2e\x94\x10\x01\x00\x00\
          \x00\x39\x85\xcd\x37\x51\x00\x00\x00\x4c\x6d\xe5\x8a\xff\x52\x51\xfe\x09\x00\x00\
          \x00\x00\x00\x00\x00\x14\x68\x1f\xc2\x50\x51\x00\x00\x00\x00\x00\x00\x00",
    );
    let run = folder.run("ftp://a b.test -o out.txt --resume --dry-run");
    assert_eq!(column(&run.exits(0).records(), "/line"), json!([2]));
}
