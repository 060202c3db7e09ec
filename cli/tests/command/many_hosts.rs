//! Each host's rows are brought together, so that they share a connection.

use serde_json::Value;

use crate::harness::{Folder, column, server};

const HOSTS: usize = 1200;
const ROUNDS: usize = 6;

#[test]
fn rows_that_are_far_apart_share_a_connection_and_keep_their_records() {
    let server = server();
    let port = server.address().port();
    let url = |row| format!("http://host{}.localhost:{port}/{row}\n", row % HOSTS);
    let urls = String::from_iter((0..HOSTS * ROUNDS).map(url));
    let folder = Folder::with("urls.txt", urls + "not a URL\n");

    // Too few files to keep a connection to each host.
    let mut run = folder.script("ulimit -n 256; reqflow urls.txt -c 8 -o out.jsonl");
    run.finish().exits(1);

    let mut records = folder.records("out.jsonl");
    assert_eq!(records.pop().unwrap()["line"], HOSTS * ROUNDS + 1);
    let paths: Value = (0..HOSTS * ROUNDS).map(|row| format!("/{row}")).collect();
    assert_eq!(column(&records, "/body"), paths);
    assert_eq!(server.requests().len(), HOSTS * ROUNDS);
    let connections = server.connections();
    assert!(connections < HOSTS * ROUNDS / 2, "{connections}");
}
