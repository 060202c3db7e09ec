//! Jobs for reqflow: rows in, and one record for each out, surviving any crash.
//!
//! A [`Job`] takes its rows from a [`Source`], makes a request of each as its [`Settings`] say,
//! and sends those through a [`Client`](reqflow_core::Client) that it borrows. With an output
//! file it keeps a journal, so that a later run does only what is left, and never repeats a
//! request that may have run.
//!
//! ```no_run
//! use reqflow_job::{Job, Settings, Source};
//!
//! #[derive(serde::Serialize)]
//! struct Person {
//!     name: String,
//!     phone: String,
//! }
//!
//! # async fn example(client: &reqflow_core::Client, people: Vec<Person>) -> Result<(), reqflow_job::Error> {
//! let settings = Settings {
//!     url: Some("https://sms.example/send".into()),
//!     json: Some(r#"{"to":"{{phone}}","text":"Hi {{name}}"}"#.into()),
//!     output: Some("sent.jsonl".into()),
//!     resume: true,
//!     ..Settings::default()
//! };
//! let report = Job::new(Source::values(people), settings)?.run(client).await?;
//! println!("{} sent, {} failed", report.done - report.failed, report.failed);
//! # Ok(()) }
//! ```
//!
//! The crate prints nothing. Its messages put the name of a setting in backticks, so that a front
//! end can respell it as its own users write it.

// The layers, lowest first. Each uses only those above it.
mod json;

mod cost;
mod item;
mod lane;
mod memory;
mod row;
mod secrets;
mod shard;
mod text;
mod validators;
mod warning;

mod settings;

mod input;

mod restart;

mod output;

mod bulk;
mod pages;

mod request;

mod error;
mod reasons;
mod report;

mod run;

mod job;

pub use error::{Error, ErrorKind};
pub use input::Source;
pub use job::Job;
pub use json::Pointer;
pub use reasons::Reason;
pub use report::{DryRun, Postponed, Progress, Report, Spending};
pub use run::{Handle, Run};
pub use secrets::Secrets;
pub use settings::{
    Assignment, Data, Extraction, FileKind, FormPart, InputFormat, Match, Next, OutputFormat,
    Settings, parse,
};
pub use shard::{Shard, ShardBy};
pub use text::printable;
pub use warning::Warning;

/// Property tests try the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 2000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
