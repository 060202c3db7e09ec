//! Jobs that would not fit in the heap if they held all that they make.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use reqflow_core::testing::{Mock, Reply};
use reqflow_job::{Job, Settings, Source};
use serde_json::{Value, json};

use crate::{API, run};

/// Each test may use most of the heap.
static ALONE: Mutex<()> = Mutex::new(());

/// So many records with this much data each are more than the heap.
const RECORDS: usize = 1100;
const DATA: usize = 64 << 10;

fn to_file(output: &Path) -> Settings {
    Settings {
        url: Some(API.into()),
        output: Some(output.into()),
        resume: true,
        ..Settings::default()
    }
}

/// The end of each line, which is cheaper to check than all of it.
fn assert_lines_end(output: &Path, endings: impl Iterator<Item = String>) {
    let mut lines = BufReader::new(File::open(output).unwrap()).lines();
    for ending in endings {
        let line = lines.next().unwrap().unwrap();
        assert!(line.ends_with(&ending), "{ending}");
    }
    assert!(lines.next().is_none());
}

#[test]
fn a_pages_records_are_not_all_in_memory_and_are_still_whole_or_absent() {
    let _alone = ALONE.lock();
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.jsonl");
    let mock = Mock::new().on(API, [Reply::json(&Value::from_iter(0..RECORDS))]);
    let job = |settings| {
        let rows = Source::values([json!({ "data": "x".repeat(DATA) })]);
        let items = "".parse().ok();
        Job::new(rows, Settings { items, ..settings }).unwrap()
    };
    let items = || (0..RECORDS).map(|item| format!(r#""json":{item}}}"#));

    for _ in 0..2 {
        run(job(to_file(&output)), &mock).unwrap();
        assert_eq!(mock.sent().len(), 1);
    }
    let file = File::options().write(true).open(&output).unwrap();
    file.set_len(5 << 20).unwrap();
    run(job(to_file(&output)), &mock).unwrap();
    assert_lines_end(&output, items());

    let streamed = job(Settings {
        url: Some(API.into()),
        ..Settings::default()
    });
    run(streamed.write_to(File::create(&output).unwrap()), &mock).unwrap();
    assert_lines_end(&output, items());
}

#[test]
fn rows_that_repeat_an_id_do_not_all_wait_in_memory() {
    let _alone = ALONE.lock();
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.jsonl");
    let rows = (0..RECORDS).map(|n| json!({ "id": 1, "n": n }));
    // What a row keeps while it waits is a failed record, and so has this.
    let settings = Settings {
        fallback: Some("x".repeat(DATA)),
        method: "GET".parse().ok(),
        id: Some("{{id}}".into()),
        ..to_file(&output)
    };
    let job = Job::new(Source::values(rows), settings).unwrap();
    let mock = Mock::new().on(API, [Reply::ok("").delay(Duration::from_secs(1))]);

    assert_eq!(run(job, &mock).unwrap().failed, 0);
    assert_lines_end(&output, (0..RECORDS).map(|n| format!(r#""n":{n}}}}}"#)));
}

#[test]
fn a_value_at_a_pointer_is_judged_without_being_built() {
    let _alone = ALONE.lock();
    let body = format!(r#"{{"errors":[{}7]}}"#, r#"{"":0},"#.repeat(150_000));
    let settings = Settings {
        item_error: "/errors".parse().ok(),
        ..Settings::default()
    };
    let job = Job::new(Source::values([json!({ "url": API })]), settings).unwrap();
    let report = run(job, &Mock::new().on(API, [Reply::ok(body)])).unwrap();
    assert_eq!(report.errors["item"], 1);
}
