//! Rows that are known by their ids.

use std::time::Duration;

use reqflow_tests::{Reply, Server};
use serde_json::{Value, json};

use super::{assert_none_paid_twice, calls, completion, prompt};
use crate::harness::{Folder, column, parse};

const BY_ID: &str = "--id '{{prompt}}' --extract answer=/choices/0/text";

/// An input with these prompts, each with its position as a note.
fn input(prompts: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let rows = prompts.into_iter().zip(1..);
    let rows: String = rows
        .map(|(prompt, n)| format!("{prompt},\"n,{n}\"\n"))
        .collect();
    format!("prompt,note\n{rows}")
}

#[test]
fn rows_with_one_id_are_sent_once_and_each_gets_the_record() {
    for options in ["", "--ordered", "--shuffle", "--fail-fast", "--shard 0/1"] {
        let server = Server::start(completion);
        let folder = Folder::with("in.csv", input(["a", "b", "a", "a"]));
        let job = format!(
            "{} {BY_ID} --cost-from /usage/total_tokens {options}",
            calls(&server)
        );
        let records = folder
            .run(job)
            .exits(0)
            .says("2 rows got the record")
            .records();
        assert_eq!(column(&records, "/id"), json!(["a", "b", "a", "a"]));
        assert_eq!(
            column(&records, "/fields/answer"),
            json!(["A", "B", "A", "A"])
        );
        assert_eq!(
            column(&records, "/input/note"),
            json!(["n,1", "n,2", "n,3", "n,4"])
        );
        assert_eq!(column(&records, "/cost"), json!([200, 200, null, null]));
        assert_eq!(server.requests().len(), 2);
    }
}

#[test]
fn the_input_can_be_reordered_and_added_to() {
    let server = Server::start(completion);
    let folder = Folder::with("in.csv", input(["a", "b", "gone"]));
    let job = format!("{} {BY_ID} --ordered -o out.csv --resume", calls(&server));
    folder.run(&job).exits(0);
    folder.write("in.csv", input(["new", "b", "a", "b"]));
    folder
        .run(format!("{job} --dry-run"))
        .exits(0)
        .says("1 row would be sent")
        .says("1 would repeat");
    folder.run(&job).exits(0);

    let output = folder.read("out.csv");
    let starts = output
        .lines()
        .map(|line| line.split(",http").next().unwrap());
    assert_eq!(
        Vec::from_iter(starts.skip(1)),
        [
            r#"new,"n,1",NEW,2"#,
            r#"b,"n,2",B,3"#,
            r#"a,"n,1",A,2"#,
            r#"b,"n,4",B,5"#,
            r#"gone,"n,3",GONE,4"#
        ]
    );
    assert_eq!(server.requests().len(), 4);
    folder
        .run(job.replace("--id '{{prompt}}'", "--id '{{note}}'"))
        .refuses("it was begun as");
}

#[test]
fn a_failure_is_shared_and_redone_once() {
    let server = Server::start(|request| match request.visit {
        1 => Reply::status(400),
        _ => completion(request),
    });
    let folder = Folder::with("in.csv", input(["a", " ", "a"]));
    let job = format!("{} {BY_ID} -o out.jsonl --retry-failed", calls(&server));
    folder
        .run(&job)
        .exits(1)
        .says("3 failed")
        .says("id is empty");
    folder.run(&job).exits(1);
    assert_eq!(
        column(&folder.records("out.jsonl"), "/fields/answer"),
        json!(["A", null, "A"])
    );
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn an_id_keeps_its_shard_wherever_it_moves() {
    let (server, folder) = (Server::start(completion), Folder::new());
    let run_shards = |prompts: Vec<u32>| {
        folder.write("in.csv", input(prompts));
        for shard in 0..3 {
            let options = format!("--shard {shard}/3 --shard-by row -o {shard}.jsonl --resume");
            folder
                .run(format!("{} {BY_ID} {options}", calls(&server)))
                .exits(0);
        }
    };
    run_shards((0..20).collect());
    run_shards((0..30).rev().chain(0..10).collect());
    let counts = [0, 1, 2].map(|shard| folder.records(&format!("{shard}.jsonl")).len());
    assert_eq!(
        (counts.iter().sum::<usize>(), server.requests().len()),
        (40, 30)
    );
}

#[test]
fn a_new_row_does_not_take_the_file_of_one_that_has_moved() {
    for naming in ["", "--save-as same"] {
        let server = Server::start(|request| Reply::ok(prompt(request)));
        let folder = Folder::with("in.csv", input(["old"]));
        let job = format!(
            "{} --id '{{{{prompt}}}}' --save got {naming} -o out.jsonl --resume",
            calls(&server)
        );
        folder.run(&job).exits(0);
        folder.write("in.csv", input(["new", "old"]));
        folder.run(&job).exits(0);
        for record in folder.records("out.jsonl") {
            assert_eq!(folder.read(record["file"].as_str().unwrap()), record["id"]);
        }
    }
}

#[test]
fn kills_between_reorderings_pay_once_for_each_id() {
    let server = Server::start(|request| completion(request).delay(Duration::from_millis(2)));
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(3));
    let mut prompts: Vec<_> = (0..900).map(|n| n % 500).collect();
    let job = format!(
        "{} {BY_ID} --ordered -c 8 -o out.jsonl --resume",
        calls(&server)
    );
    for _ in 0..4 {
        random.shuffle(&mut prompts);
        folder.write("in.csv", input(&prompts));
        folder.kill_repeatedly(&job, &server, 5);
    }
    let _ = folder.run(&job);

    let records = parse(&folder.read("out.jsonl"));
    let ids = prompts.iter().map(ToString::to_string);
    assert_eq!(column(&records, "/id"), ids.collect::<Value>());
    for record in records {
        let is_lost = record["error"]["kind"] == "interrupted";
        assert!(
            is_lost || record["fields"]["answer"] == record["id"],
            "{record}"
        );
    }
    assert_none_paid_twice(&server.requests());
}
