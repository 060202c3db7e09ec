//! How each contender is told its job, and how its replies are counted.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail};
use reqflow_bench::{Contender, Job, Tally};

use crate::scenario::{FILES, Scenario, Task};
use crate::tools::{Tools, repository};

/// Files in the folder where a contender runs.
pub(crate) const INPUT: &str = "input";
pub(crate) const STDOUT: &str = "stdout";
pub(crate) const RECORDS: &str = "records.jsonl";

const JSON: &str = "Content-Type: application/json";
/// The options that make it fastest here.
const ARIA2C: &str =
    "--deferred-input --file-allocation=none --auto-save-interval=0 --disk-cache=0";
/// How many records of lost rows are shown.
const SHOWN: usize = 10;

/// The programs behind the contenders.
#[derive(Clone, Copy)]
pub(crate) enum Program {
    Rust,
    /// A script in `bench/python`, by the name of its library.
    Python(&'static str),
    CommandPlain,
    CommandText,
    CommandJsonl,
    Curl,
    Aria2c,
    Lychee,
    Wrk,
    H2load,
}

impl Program {
    pub(crate) fn of(contender: Contender) -> Self {
        use Contender as C;
        match contender {
            C::CommandPlain => Self::CommandPlain,
            C::Command | C::CommandThreads => Self::CommandText,
            C::CommandJsonl | C::CommandIdempotent | C::CommandResume => Self::CommandJsonl,
            C::PythonStream | C::PythonAsyncStream | C::PythonSend | C::PythonRun => {
                Self::Python("reqflow")
            }
            C::Aiohttp => Self::Python("aiohttp"),
            C::Wreq => Self::Python("wreq"),
            C::Pyreqwest => Self::Python("pyreqwest"),
            C::Dlt => Self::Python("dlt"),
            C::Aria2c => Self::Aria2c,
            C::Lychee => Self::Lychee,
            C::Curl => Self::Curl,
            C::Wrk => Self::Wrk,
            C::H2load => Self::H2load,
            _ => Self::Rust,
        }
    }

    /// Adds these rows of the scenario to the job's input, in the form that the program reads.
    pub(crate) fn add_input(
        self,
        job: &Job,
        scenario: &Scenario,
        rows: Range<usize>,
    ) -> Result<()> {
        let file = File::options().create(true).append(true).open(&job.urls)?;
        let mut file = BufWriter::new(file);
        let upload = job.file.display();
        match (self, &job.body) {
            (Self::Wrk, Some(body)) => writeln!(file, "wrk.method='POST' wrk.body='{body}'")?,
            (Self::Wrk | Self::H2load, _) => {}
            _ => {
                for (row, url) in scenario.urls(rows).enumerate() {
                    match (self, scenario.task) {
                        (Self::CommandJsonl, _) => writeln!(file, r#"{{"url":"{url}"}}"#),
                        (Self::Curl, Task::Save) => {
                            writeln!(file, "url={url}\noutput={FILES}/{row}")
                        }
                        (Self::Curl, Task::Upload) => {
                            writeln!(file, "url={url}\nupload-file={upload}")
                        }
                        (Self::Curl, _) => writeln!(file, "url={url}\noutput=/dev/null"),
                        (Self::Aria2c, _) => writeln!(file, "{url}\n out={FILES}/{row}"),
                        _ => writeln!(file, "{url}"),
                    }?;
                }
            }
        }
        Ok(file.flush()?)
    }

    /// The program and its arguments.
    pub(crate) fn command_line(
        self,
        job: &Job,
        scenario: &Scenario,
        tools: &Tools,
    ) -> Result<Vec<OsString>> {
        let (slots, url) = (job.concurrency, scenario.url(0));
        let mut line = Line::default();
        match self {
            Self::Rust => {
                line.arg(tools.built("contender"));
                line.arg(serde_json::to_string(job)?);
            }
            Self::Python(library) => {
                line.arg(tools.python());
                line.arg("-B");
                line.arg(repository().join(format!("bench/python/with_{library}.py")));
                line.arg(serde_json::to_string(job)?);
            }
            Self::CommandPlain => {
                line.arg(tools.built("reqflow"));
                line.arg(INPUT);
            }
            Self::CommandText | Self::CommandJsonl => {
                line.arg(tools.built("reqflow"));
                line.words(&format!("{INPUT} -c {slots}"));
                line.words(&match job.contender {
                    Contender::CommandJsonl => format!("-o {RECORDS}"),
                    Contender::CommandIdempotent => format!("-o {RECORDS} --idempotent"),
                    Contender::CommandResume => format!("-o {RECORDS} --resume"),
                    Contender::CommandThreads => "--format text --threads 2".into(),
                    _ => "--format text".into(),
                });
                match scenario.task {
                    Task::Save => line.option("--save", Some(FILES)),
                    Task::Upload => line.option("-T", Some(&job.file)),
                    Task::Page => line.words("--next link --items="),
                    Task::Fetch | Task::Check => {}
                }
                line.option("--per-host", job.per_host.map(|slots| slots.to_string()));
                line.option("--rate", scenario.rate.map(|rate| format!("{rate}/s")));
                line.curl_options(job);
            }
            Self::Curl => {
                line.words(&format!("curl -q -K {INPUT} -Z --parallel-max {slots}"));
                line.words("--no-progress-meter --compressed --globoff");
                if scenario.task != Task::Fetch {
                    // Otherwise it waits to see whether one connection can carry them all.
                    line.words("--parallel-immediate --create-dirs");
                }
                line.option("--write-out", Some("%{http_code} %{exitcode}\n"));
                line.curl_options(job);
            }
            Self::Aria2c => {
                line.words(&format!("aria2c --no-conf --quiet -i {INPUT} -j {slots}"));
                line.words(ARIA2C);
            }
            Self::Lychee => {
                let (certificate, per_host) = (job.certificate.as_ref())
                    .zip(job.per_host)
                    .context("lychee only checks links")?;
                line.arg("env");
                line.arg(format!("SSL_CERT_FILE={}", certificate.display()));
                line.arg(tools.lychee());
                line.words(&format!(
                    "--max-concurrency {slots} --host-concurrency {per_host}"
                ));
                line.words(&format!(
                    "--host-request-interval 0s --no-progress --format json {INPUT}"
                ));
            }
            Self::Wrk => {
                line.words(&format!("wrk -t 1 -c {slots} -d 2 --timeout 60 {url}"));
                line.option("--script", job.body.as_ref().map(|_| INPUT));
            }
            Self::H2load => {
                let requests = scenario.requests;
                line.words(&format!("h2load -n {requests} -c 1 -m {slots} {url}"));
            }
        }
        Ok(line.0)
    }

    /// Counts the whole replies in what the program left in `folder`.
    pub(crate) fn tally(self, job: &Job, folder: &Path) -> Result<Tally> {
        let count = |file, accepts: &dyn Fn(&str) -> bool| {
            let lines = BufReader::new(File::open(folder.join(file))?).lines();
            lines.map(|line| Ok(accepts(&line?))).collect()
        };
        let is_200 = |line: &str| line.starts_with("200 ");
        let printed = || fs::read_to_string(folder.join(STDOUT));
        match self {
            Self::Rust | Self::Python(_) => Ok(serde_json::from_str(&printed()?)?),
            Self::Aria2c => bail!("aria2c only saves files"),
            Self::Lychee => {
                let report: serde_json::Value = serde_json::from_str(&printed()?)?;
                Ok(Tally {
                    replies: serde_json::from_value(report["successful"].clone())?,
                    ..Tally::default()
                })
            }
            Self::CommandText => count(STDOUT, &is_200),
            Self::CommandPlain => {
                let records = printed()?;
                let lost = records.lines().filter(|line| !is_200(line));
                lost.take(SHOWN).for_each(|line| eprintln!("lost: {line}"));
                count(STDOUT, &is_200)
            }
            Self::CommandJsonl => {
                let body = crate::nginx::json_of_size(job.reply_size);
                count(RECORDS, &|line| line.contains(&body))
            }
            Self::Curl => count(STDOUT, &|line| line == "200 0"),
            Self::Wrk => {
                let printed = printed()?;
                let replies: usize = word_before(" requests in", &printed)?.parse()?;
                let speed: f64 = word_before("\nTransfer/sec", &printed)?.parse()?;
                anyhow::ensure!(!printed.contains("Non-2xx"), "wrk was refused");
                Ok(Tally {
                    replies,
                    seconds: Some(replies as f64 / speed),
                    ..Tally::default()
                })
            }
            Self::H2load => Ok(Tally {
                replies: word_before(" 2xx", &printed()?)?.parse()?,
                ..Tally::default()
            }),
        }
    }
}

fn word_before<'a>(mark: &str, text: &'a str) -> Result<&'a str> {
    let before = text.split_once(mark).map(|(before, _)| before);
    before
        .and_then(|before| before.split_whitespace().next_back())
        .with_context(|| format!("expected {mark:?} in: {text}"))
}

#[derive(Default)]
struct Line(Vec<OsString>);

impl Line {
    fn arg(&mut self, arg: impl Into<OsString>) {
        self.0.push(arg.into());
    }

    fn words(&mut self, words: &str) {
        self.0.extend(words.split(' ').map(OsString::from));
    }

    fn option(&mut self, name: &str, value: Option<impl Into<OsString>>) {
        if let Some(value) = value {
            self.0.extend([name.into(), value.into()]);
        }
    }

    /// The options that curl and the command share.
    fn curl_options(&mut self, job: &Job) {
        self.option("--cacert", job.certificate.as_ref());
        self.option("--data", job.body.as_ref());
        self.option("--header", job.body.as_ref().map(|_| JSON));
    }
}
