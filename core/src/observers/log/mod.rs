//! The request log: a JSON line for each attempt.

mod files;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;
use std::{fmt, io};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Serialize;

use crate::seams::{Attempt, Observer};
use crate::values::redact;
use files::Files;
use writer::{OnError, Writer};

type ShowUrl = dyn Fn(&Attempt<'_>) -> String + Send + Sync;
type Clock = dyn Fn() -> SystemTime + Send + Sync;

/// An [`Observer`] that writes a JSON line for each attempt, to a new file each day (UTC).
///
/// ```json
/// {"v":1,"time":"2031-05-04T09:30:00.123Z","tag":"login","method":"POST","url":"https://sms.example/send?key=***","attempt":1,"status":200,"ms":41.7,"bytes_sent":52,"bytes_received":17}
/// ```
///
/// A thread of its own does the writing. No line is dropped for being late: if the disk falls
/// 16,384 lines behind, attempts wait for it, and so does dropping the log or its client.
/// [`std::process::exit`] drops nothing, so [`flush`](Self::flush) before it. Clones share the files.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use reqflow_core::RequestLog;
///
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// # let builder = sim.builder(&mock);
/// # sim.run(async {
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let log = RequestLog::builder(folder).name("sms").keep_days(30).open()?;
/// let client = builder.observe(log.clone()).build()?;
///
/// client.send("https://sms.example/send?key=s3cret").await?;
/// log.flush()?;
///
/// # let mut lines = String::new();
/// # for file in std::fs::read_dir(folder)? { lines += &std::fs::read_to_string(file?.path())?; }
/// assert!(lines.contains(r#""url":"https://sms.example/send?key=***""#));
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone)]
pub struct RequestLog {
    writer: Writer,
    show_url: Arc<ShowUrl>,
    clock: Arc<Clock>,
}

impl RequestLog {
    /// Starts setting up a log in `folder`, which is made if it is missing.
    pub fn builder(folder: impl Into<PathBuf>) -> RequestLogBuilder {
        RequestLogBuilder {
            folder: folder.into(),
            name: "reqflow".into(),
            keep_days: 60,
            show_url: Arc::new(|attempt| attempt.url.into()),
            clock: Arc::new(SystemTime::now),
            report: Box::new(|error| eprintln!("reqflow: {error}")),
        }
    }

    /// Blocks until every line so far is in its file.
    ///
    /// It fails if any line since the log was opened could not be written, and says how many.
    pub fn flush(&self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Observer for RequestLog {
    fn attempt(&self, attempt: &Attempt<'_>) {
        let (time, day) = read(&*self.clock);
        let line = Line {
            v: 1,
            time: format!("{time:.3}"),
            tag: attempt.request.tag_str(),
            method: attempt.method.as_str(),
            url: redact(&(self.show_url)(attempt)),
            attempt: attempt.number,
            status: attempt.status.map(|status| status.as_u16()),
            error: attempt.error.map(|error| error.kind().as_str()),
            ms: attempt.duration.as_micros() as f64 / 1e3,
            bytes_sent: attempt.bytes_sent,
            bytes_received: attempt.bytes_received,
        };
        let line = serde_json::to_vec(&line).expect("text and numbers are JSON");
        self.writer.write(day, line);
    }

    fn close(&self) {
        // The writer has reported any failure already.
        let _ = self.flush();
    }
}

impl Drop for RequestLog {
    fn drop(&mut self) {
        self.close();
    }
}

/// `v` comes first, since a log knows its own files by how they begin.
#[derive(Serialize)]
struct Line<'a> {
    v: u8,
    time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tag: Option<&'a str>,
    method: &'a str,
    url: String,
    attempt: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    /// The kind alone: a message could repeat a part of the URL that the caller hides.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'static str>,
    ms: f64,
    bytes_sent: u64,
    bytes_received: u64,
}

fn read(clock: &Clock) -> (Timestamp, Date) {
    let time = Timestamp::try_from(clock()).unwrap_or_default();
    (time, Offset::UTC.to_datetime(time).date())
}

/// The settings of a [`RequestLog`].
#[must_use]
pub struct RequestLogBuilder {
    folder: PathBuf,
    name: String,
    keep_days: u32,
    show_url: Arc<ShowUrl>,
    clock: Arc<Clock>,
    report: OnError,
}

impl RequestLogBuilder {
    /// Names the files `NAME-YYYY-MM-DD.jsonl`. The default is `reqflow`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Deletes a file once this many whole days have passed since its own. The default is 60,
    /// and 0 keeps all. Only files with this log's name and this log's lines are deleted.
    pub fn keep_days(mut self, days: u32) -> Self {
        self.keep_days = days;
        self
    }

    /// Says how an attempt's URL is shown, to hide a secret in its path. What `show` returns
    /// still goes through [`redact`].
    pub fn show_url(
        mut self,
        show: impl Fn(&Attempt<'_>) -> String + Send + Sync + 'static,
    ) -> Self {
        self.show_url = Arc::new(show);
        self
    }

    /// Hears, on the log's thread, when writing starts to fail or an old file cannot be deleted.
    /// The default prints to standard error. `report` must not hold a clone of the log.
    pub fn on_error(mut self, report: impl FnMut(&io::Error) + Send + 'static) -> Self {
        self.report = Box::new(report);
        self
    }

    /// Replaces the wall clock, so that a test can let days pass.
    pub fn clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.clock = Arc::new(now);
        self
    }

    /// Opens today's file, so that a folder that cannot be written fails here, and starts the
    /// log's thread.
    pub fn open(self) -> io::Result<RequestLog> {
        let (_, today) = read(&*self.clock);
        let files = Files::open(self.folder, self.name, self.keep_days, today)?;
        Ok(RequestLog {
            writer: Writer::start(files, today, self.report)?,
            show_url: self.show_url,
            clock: self.clock,
        })
    }
}

impl fmt::Debug for RequestLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestLog").finish_non_exhaustive()
    }
}

impl fmt::Debug for RequestLogBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestLogBuilder")
            .field("folder", &self.folder)
            .field("name", &self.name)
            .field("keep_days", &self.keep_days)
            .finish_non_exhaustive()
    }
}
