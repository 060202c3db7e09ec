//! After any crash, no item is missing or doubled.

use std::collections::HashSet;
use std::time::Duration;

use reqflow_tests::Server;

use super::{assert_whole, chains, export, listing};
use crate::harness::parse;

fn slow_listing() -> Server {
    Server::start(|request| listing(request).delay(Duration::from_millis(2)))
}

#[track_caller]
fn assert_no_page_went_twice(server: &Server) {
    let mut seen = HashSet::new();
    for request in server.requests() {
        assert!(seen.insert(request.target.clone()), "{}", request.target);
    }
}

#[test]
fn kills_leave_every_item_once() {
    let counts = Vec::from_iter((0..40).map(|chain| chain * 13));
    for way in [
        "link --ordered",
        "from=/cursor --shuffle",
        "from+10 --id '{{chain}}' --ordered",
    ] {
        let (server, folder) = (slow_listing(), chains(&counts));
        let job = format!(
            "{} --next {way} -c 8 -o out.jsonl --resume",
            export(&server)
        );
        folder.kill_repeatedly(&job, &server, 20);
        folder.run(&job).exits(0);

        let records = parse(&folder.read("out.jsonl"));
        assert_whole(&records, &counts);
        assert!(
            way.contains("shuffle") || records.is_sorted_by_key(|record| record["line"].as_u64())
        );
        assert_eq!(
            folder.names(""),
            ["in.csv", "out.jsonl", "out.jsonl.journal"]
        );
    }
}

#[test]
fn kills_send_no_page_of_a_post_twice_until_told_to() {
    let counts = [100; 100];
    let (server, folder) = (slow_listing(), chains(&counts));
    let job = format!(
        "{} --next link -X POST -c 4 -o out.jsonl --resume",
        export(&server)
    );
    folder.kill_repeatedly(&job, &server, 20);
    folder.run(&job).exits(1).says("interrupted");
    assert_no_page_went_twice(&server);

    folder.run(format!("{job} --retry-unknown")).exits(0);
    assert_whole(&parse(&folder.read("out.jsonl")), &counts);
}

#[test]
fn a_page_that_is_torn_anywhere_is_fetched_again_whole() {
    let (server, folder) = (Server::start(listing), chains(&[30]));
    let job = format!("{} --next link -o out.jsonl --resume", export(&server));
    folder.run(&job).exits(0);
    for (lines, bytes) in [(29, 0), (25, 9), (20, 0), (11, 0), (3, 1)] {
        let whole = folder.read("out.jsonl");
        let length: usize = whole.split_inclusive('\n').take(lines).map(str::len).sum();
        folder.write("out.jsonl", &whole[..length + bytes]);
        let before = server.requests().len();

        folder.run(&job).exits(0);
        assert_whole(&parse(&folder.read("out.jsonl")), &[30]);
        assert_eq!(server.requests().len() - before, 3 - lines / 10);
        assert!(!folder.path("out.jsonl.dropped").exists());
    }
}

#[test]
fn a_row_that_changes_in_the_middle_of_its_chain_is_refused() {
    let (server, folder) = (Server::start(listing), chains(&[30]));
    let job = format!("{} --next link -o out.jsonl --resume", export(&server));
    folder.run(format!("{job} --max-pages 1")).exits(0);
    folder.write("in.csv", "chain,count\nother,30\n");
    folder.run(&job).refuses("line 2 of in.csv has changed");
}

// A limit on file size stands in for the full disk.
#[cfg(feature = "hyper")]
#[test]
fn a_full_disk_sends_no_page_of_a_post_twice() {
    let (server, folder) = (Server::start(listing), chains(&[300; 6]));
    let job = format!(
        "{} --next link -X POST -c 2 -o out.jsonl --resume",
        export(&server)
    );
    for blocks in [20, 50, 90] {
        let run = folder
            .script(&format!("ulimit -f {blocks}; reqflow {job}"))
            .finish();
        run.exits(2).says("cannot write out.jsonl");
    }
    let _ = folder.run(&job);
    assert_no_page_went_twice(&server);
}
