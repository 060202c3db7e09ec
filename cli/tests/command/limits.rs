//! Each limit on size, from both sides.

use serde_json::{Value, json};

use crate::harness::{Folder, column, server};

#[test]
fn a_row_may_be_16_mib_and_no_more() {
    let server = server();
    let sized = |start: &str, end: &str, size: usize| {
        format!(
            "{start}{}{end}\n",
            "x".repeat(size - start.len() - end.len())
        )
    };
    let url = server.url("/");
    for (name, header, start, end) in [
        (
            "a.jsonl",
            "",
            format!(r#"{{"url":"{url}","body":""#),
            r#""}"#,
        ),
        ("a.csv", "url,note\n", format!("{url},"), ""),
    ] {
        let rows = [
            header.into(),
            sized(&start, end, (16 << 20) + 1),
            sized(&start, end, 16 << 20),
        ];
        let run = Folder::with(name, rows.concat()).run(format!("{name} --format text --ordered"));
        let lines: Vec<_> = run.exits(1).stdout.lines().collect();
        assert!(
            lines[0].contains("longer than 16 MiB") && lines[1].starts_with("200"),
            "{lines:?}"
        );
    }
}

#[test]
fn a_first_row_that_is_too_long_still_shows_the_format() {
    let long = "x".repeat(17 << 20);
    let folder = Folder::with("rows", format!("{{\"{long}\"}}\n{{\"url\":\"a.test\"}}"));
    let run = folder.run("rows --dry-run");
    assert_eq!(
        column(&run.records(), "/url"),
        json!([null, "https://a.test/"])
    );
    folder.write("rows", format!("[\"{long}\"]"));
    folder.run("rows --dry-run").refuses("JSON array");
}

#[test]
fn a_line_is_refused_without_waiting_for_its_end() {
    let folder = Folder::new();
    let mut run = folder.start("--dry-run");
    let next = run.lines();
    run.type_in("x".repeat((16 << 20) + 1));
    assert!(next().contains("longer than 16 MiB"));
    run.type_in("xx\na.test\n");
    assert!(next().starts_with(r#"{"line":2,"method":"GET","url":"https://a.test/""#));
}

#[test]
fn a_table_may_have_16384_columns_and_no_more() {
    let server = server();
    let run = |columns: usize| {
        let names: String = (1..columns).map(|number| format!(",c{number}")).collect();
        let table = format!("url{names}\n{}{names}\n", server.url("/"));
        Folder::with("a.csv", table).run("a.csv --format csv")
    };
    assert_eq!(run(16_384).exits(0).stdout.matches(",c16383,").count(), 2);
    run(16_385).refuses("more than 16384 columns");
}
