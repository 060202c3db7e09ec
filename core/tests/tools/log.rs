//! The request log, on real files and a virtual calendar.

use std::fs;
use std::sync::mpsc;
use std::time::SystemTime;

use reqflow_core::testing::{Mock, Reply, Sim};
use reqflow_core::{Client, ErrorKind, Request, RequestLog, RequestLogBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{ms, secs};

const DAY: u64 = 86_400;
const OLD_LINE: &str = "{\"v\":1,\"time\":\"2001-01-01T00:00:00.000Z\"}\n";

/// A folder, and a clock that starts at 2030-01-01T00:00:00Z.
struct Rig {
    sim: Sim,
    folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        Self {
            sim: Sim::new(),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn log(&self) -> RequestLogBuilder {
        let sim = self.sim.clone();
        RequestLog::builder(self.folder.path())
            .name("sms")
            .clock(move || SystemTime::UNIX_EPOCH + secs(1_893_456_000) + sim.elapsed())
    }

    fn client(&self, log: RequestLog, replies: impl IntoIterator<Item = Reply>) -> Client {
        let mock = Mock::new().on("https://", replies);
        self.sim.builder(&mock).observe(log).build().unwrap()
    }

    fn send_after(&self, client: &Client, days: u64) {
        self.sim.run(self.sim.sleep(secs(days * DAY)));
        self.sim.run(client.send("https://a.test/")).unwrap();
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn text(&self, day: &str) -> String {
        fs::read_to_string(self.folder.path().join(format!("sms-{day}.jsonl"))).unwrap()
    }

    fn lines(&self, day: &str) -> Vec<Value> {
        let text = self.text(day);
        text.lines().map(|line| line.parse().unwrap()).collect()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }
}

#[test]
fn each_attempt_gets_a_line_without_secrets() {
    let rig = Rig::new();
    let replies = [
        Reply::error(ErrorKind::Connect).delay(ms(7)),
        Reply::ok("done").delay(ms(12)),
    ];
    let client = rig.client(rig.log().open().unwrap(), replies);
    let request = Request::post("https://ann:pw@a.test/send?key=s3cret")
        .header("x-key", "s3cret")
        .body("s3cret")
        .tag("log\"in\n");

    rig.sim.run(client.send(request)).unwrap();
    drop(client);

    let lines = rig.lines("2030-01-01");
    assert_eq!(lines.len(), 2);
    assert_eq!(lines[0]["time"], "2030-01-01T00:00:00.007Z");
    assert_eq!(lines[0]["error"], "connect");
    assert_eq!(lines[0].get("status"), None);
    let second = json!({
        "v": 1, "time": lines[1]["time"], "tag": "log\"in\n", "method": "POST",
        "url": "https://a.test/send?key=***", "attempt": 2, "status": 200, "ms": 12.0,
        "bytes_sent": 6, "bytes_received": 4,
    });
    assert_eq!(lines[1], second);
}

#[test]
fn a_caller_can_hide_a_secret_in_the_path() {
    let rig = Rig::new();
    let log = rig
        .log()
        .show_url(|seen| seen.url.replace("t0ken", "TOKEN"));
    let client = rig.client(log.open().unwrap(), [Reply::ok("")]);

    let sending = client.send("https://a.test/bot-t0ken/send?to=ann");
    rig.sim.run(sending).unwrap();
    drop(client);

    let url = &rig.lines("2030-01-01")[0]["url"];
    assert_eq!(url, "https://a.test/bot-TOKEN/send?to=***");
}

#[test]
fn every_line_is_written_once_the_client_is_dropped_though_its_tasks_never_run_again() {
    let rig = Rig::new();
    let client = rig.client(rig.log().open().unwrap(), [Reply::ok("")]);

    let urls = std::iter::repeat_n("https://a.test/", 20_000);
    rig.sim.run(client.batch(urls).all());
    drop(client);

    assert_eq!(rig.text("2030-01-01").lines().count(), 20_000);
}

#[test]
fn a_batch_can_have_a_log_of_its_own() {
    let rig = Rig::new();
    let mock = Mock::new().on("https://", [Reply::ok("")]);
    let client = rig.sim.client(&mock);

    let batch = client.batch(["https://a.test/"; 3]);
    rig.sim.run(batch.observe(rig.log().open().unwrap()).all());
    rig.send_after(&client, 0);

    assert_eq!(rig.lines("2030-01-01").len(), 3);
}

#[test]
fn each_day_has_a_file_and_old_ones_go_as_days_pass() {
    let rig = Rig::new();
    let log = rig.log().keep_days(2).open().unwrap();
    let client = rig.client(log.clone(), [Reply::ok("")]);

    for days in [0, 1, 0, 1] {
        rig.send_after(&client, days);
    }
    log.flush().unwrap();
    let counts = ["2030-01-01", "2030-01-02", "2030-01-03"].map(|day| rig.lines(day).len());
    assert_eq!(counts, [1, 2, 1]);

    rig.send_after(&client, 2);
    log.flush().unwrap();
    let left = ["sms-2030-01-03.jsonl", "sms-2030-01-05.jsonl"];
    assert_eq!(rig.names(), left);
}

#[test]
fn only_its_own_files_are_deleted_and_by_default_after_sixty_days() {
    let rig = Rig::new();
    let mut kept = vec![
        "sms-2029-11-02.jsonl",
        "sms-2001-01-01.jsonl.gz",
        "sms-2001-01-01.txt",
        "sms-20010101.jsonl",
        "sms-eu-2001-01-01.jsonl",
        "other-2001-01-01.jsonl",
    ];
    kept.iter().for_each(|name| rig.write(name, OLD_LINE));
    rig.write("sms-2029-11-01.jsonl", OLD_LINE);
    rig.write("sms-2002-02-02.jsonl", "{\"url\":\"someone's input\"}\n");

    rig.log().open().unwrap().flush().unwrap();

    kept.extend(["sms-2002-02-02.jsonl", "sms-2030-01-01.jsonl"]);
    kept.sort_unstable();
    assert_eq!(rig.names(), kept);
}

#[test]
fn zero_days_keeps_every_file() {
    let rig = Rig::new();
    rig.write("sms-2001-01-01.jsonl", OLD_LINE);

    rig.log().keep_days(0).open().unwrap().flush().unwrap();

    assert_eq!(rig.text("2001-01-01"), OLD_LINE);
}

#[test]
fn a_restart_appends_and_a_torn_line_does_not_spoil_the_next() {
    let rig = Rig::new();
    rig.write("sms-2030-01-01.jsonl", "{\"v\":1,\"ti");

    rig.send_after(&rig.client(rig.log().open().unwrap(), [Reply::ok("")]), 0);

    let text = rig.text("2030-01-01");
    let (torn, next) = text.split_once('\n').unwrap();
    assert_eq!(torn, "{\"v\":1,\"ti");
    assert_eq!(next.parse::<Value>().unwrap()["status"], 200);
}

#[test]
fn a_write_error_is_reported_once_and_the_log_goes_on_when_it_can() {
    let rig = Rig::new();
    fs::create_dir(rig.folder.path().join("sms-2030-01-02.jsonl")).unwrap();
    let (report, reports) = mpsc::channel();
    let report = move |error: &std::io::Error| report.send(error.to_string()).unwrap();
    let log = rig.log().on_error(report).open().unwrap();
    let client = rig.client(log.clone(), [Reply::ok("")]);

    for days in [1, 0, 1] {
        rig.send_after(&client, days);
        assert!(log.flush().is_err());
    }

    let error = log.flush().unwrap_err().to_string();
    assert!(error.ends_with("(lines lost: 2)"), "{error}");
    let reports: Vec<_> = reports.try_iter().collect();
    assert!(matches!(&reports[..], [one] if one.contains("sms-2030-01-02.jsonl")));
    assert_eq!(rig.lines("2030-01-03").len(), 1);
}

#[test]
fn a_folder_or_name_that_cannot_be_used_fails_at_once() {
    let rig = Rig::new();
    rig.write("file", "");

    let in_a_file = RequestLog::builder(rig.folder.path().join("file")).open();
    let error = in_a_file.unwrap_err().to_string();
    assert!(error.starts_with("cannot write the request log"), "{error}");
    assert!(rig.log().name("../up").open().is_err());
}
