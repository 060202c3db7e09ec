//! Jobs for reqflow: rows in, and one record for each out, surviving any crash.
//!
//! A [`Job`] takes its rows from a [`Source`], makes a request of each as its [`Settings`] say,
//! and sends those through a [`Client`](reqflow_core::Client) that it borrows. With an output
//! file it keeps a journal, so that a later run does only what is left, and never repeats a
//! request that may have run.
//!
//! ```
//! # use reqflow_core::testing::{Mock, Reply};
//! use reqflow_job::{Job, Settings, Source};
//!
//! #[derive(Clone, Copy, serde::Serialize)]
//! struct Person {
//!     name: &'static str,
//!     phone: &'static str,
//! }
//!
//! # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
//! # let client = reqflow_core::Client::builder(mock.clone(), reqflow_runtime_smol::Smol::new()).build().unwrap();
//! # smol::block_on(async {
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! let people = [Person { name: "Ann", phone: "+15550100" }, Person { name: "Bo", phone: "+15550101" }];
//! let settings = Settings {
//!     url: Some("https://sms.example/send".into()),
//!     json: Some(r#"{"to":"{{phone}}","text":"Hi {{name}}"}"#.into()),
//!     output: Some(folder.join("sent.jsonl")),
//!     resume: true,
//!     ..Settings::default()
//! };
//! let report = Job::new(Source::values(people), settings.clone())?.run(&client).await?;
//! assert_eq!((report.done, report.failed), (2, 0));
//!
//! // A second run finds nothing left to send.
//! let report = Job::new(Source::values(people), settings)?.run(&client).await?;
//! assert_eq!((report.earlier, report.done), (2, 0));
//! # Ok::<(), reqflow_core::BoxError>(())
//! # }).unwrap();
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
