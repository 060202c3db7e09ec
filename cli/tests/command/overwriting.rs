//! Saved bodies whose names are taken.

use serde_json::json;

use crate::harness::{Folder, column, numbered, server};

#[test]
fn a_body_is_never_saved_over_the_jobs_own_files() {
    let server = server();
    let rows = ["a.csv", "out", "out.journal", "outline"]
        .map(|name| format!("{},{name}\n", server.url("/")));
    let folder = Folder::with("a.csv", format!("url,name\n{}", rows.concat()));
    let job = "a.csv --save-as '{{name}}' -o ./out --resume";
    folder.run(job).exits(0);
    assert_eq!(
        column(&folder.records("out"), "/file"),
        json!(["a~2.csv", "out~3", "out~4.journal", "outline"])
    );
    folder.run(job).exits(0).says("4 rows");
}

#[test]
fn a_body_that_is_named_by_its_line_is_not_saved_over_the_input() {
    let server = server();
    let urls = numbered(&server, 2);
    let folder = Folder::with("2", &urls);

    folder.run("./2 --save . -o out.jsonl --ordered").exits(0);

    let files = column(&folder.records("out.jsonl"), "/file");
    assert_eq!(files, json!(["./1", "./2~2"]));
    assert_eq!(folder.read("2"), urls);
}

#[test]
fn a_corrected_row_does_not_save_over_the_file_of_a_later_one() {
    let server = server();
    let (good, bad) = (server.url("/"), server.url("/status/404"));
    let table = |url, name| format!("url,name\n{url},{name}\n{url},c\n{good},b\n{good},c\n");
    let folder = Folder::with("a.csv", table(&bad, "a"));
    let job = "a.csv --save files --save-as '{{name}}' -o out.jsonl --ordered --retry-failed";
    folder.run(job).exits(1);

    folder.write("a.csv", table(&good, "b"));
    // As a run that was killed between saving line 3 and recording it leaves it.
    folder.write("files/c", "");
    folder.run(job).exits(0);

    assert_eq!(
        column(&folder.records("out.jsonl"), "/file"),
        json!(["files/b~2", "files/c", "files/b", "files/c~5"])
    );
}
