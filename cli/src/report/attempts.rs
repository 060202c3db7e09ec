//! Showing and logging each attempt, with secrets hidden.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use reqflow::job::Secrets;
use reqflow::{Attempt, ClientBuilder, Observer, RequestLog};

use super::words;
use crate::console::Console;
use crate::options::OutputOptions;

/// How many bytes of lines may wait for standard error. Past that they are only counted, since
/// to wait for it would hold up the requests in flight.
const BACKLOG: usize = 4 << 20;

/// The observers that `--verbose` and `--log-dir` ask for.
pub(crate) struct Observers {
    verbose: Option<(Verbose, JoinHandle<()>)>,
    log: Option<RequestLog>,
}

impl Observers {
    pub(crate) fn new(
        options: &OutputOptions,
        secrets: &Arc<Secrets>,
        console: &Console,
    ) -> Result<Self> {
        let open_log = |folder: &PathBuf| {
            let (secrets, console) = (secrets.clone(), console.clone());
            RequestLog::builder(folder)
                .keep_days(options.log_days)
                .show_url(move |attempt| secrets.url_of(attempt))
                .on_error(move |error| console.warn(error))
                .open()
                .with_context(|| format!("cannot keep a log in {}", folder.display()))
        };
        let log_dir = options.log_dir.as_ref().filter(|_| !options.dry_run);
        Ok(Self {
            verbose: options
                .verbose
                .then(|| Verbose::start(secrets.clone(), console.clone())),
            log: log_dir.map(open_log).transpose()?,
        })
    }

    pub(crate) fn attach(&self, mut builder: ClientBuilder) -> ClientBuilder {
        if let Some((verbose, _)) = &self.verbose {
            builder = builder.observe(verbose.clone());
        }
        if let Some(log) = &self.log {
            builder = builder.observe(log.clone());
        }
        builder
    }

    /// Waits until every line is written.
    pub(crate) fn finish(self) -> Result<()> {
        if let Some((verbose, thread)) = self.verbose {
            let _ = (verbose.lines.send(None), thread.join());
        }
        self.log
            .iter()
            .try_for_each(RequestLog::flush)
            .context("cannot write the log")
    }
}

/// Shows a line for each attempt, from a thread, since standard error can block. `None` ends it.
#[derive(Clone)]
struct Verbose {
    lines: mpsc::Sender<Option<String>>,
    backlog: Arc<Backlog>,
    secrets: Arc<Secrets>,
}

#[derive(Default)]
struct Backlog {
    bytes: AtomicUsize,
    left_out: AtomicUsize,
}

impl Backlog {
    fn tell_of_gap(&self, console: &Console) {
        if let count @ 1.. = self.left_out.swap(0, Relaxed) {
            console.warn(format_args!(
                "{count} attempts are not shown, because standard error was read too slowly; --log-dir keeps them all"
            ));
        }
    }
}

impl Verbose {
    fn start(secrets: Arc<Secrets>, console: Console) -> (Self, JoinHandle<()>) {
        let (lines, received) = mpsc::channel::<Option<String>>();
        let backlog = Arc::<Backlog>::default();
        let verbose = Self {
            lines,
            backlog: backlog.clone(),
            secrets,
        };
        let thread = thread::spawn(move || {
            for line in received.iter().map_while(|line| line) {
                console.say(&line);
                if backlog.bytes.fetch_sub(line.len(), Relaxed) == line.len() {
                    backlog.tell_of_gap(&console);
                }
            }
            backlog.tell_of_gap(&console);
        });
        (verbose, thread)
    }
}

impl Observer for Verbose {
    fn attempt(&self, attempt: &Attempt<'_>) {
        if self.backlog.bytes.load(Relaxed) >= BACKLOG {
            self.backlog.left_out.fetch_add(1, Relaxed);
            return;
        }
        let result = match attempt.error.zip(self.secrets.error_of(attempt)) {
            Some((error, message)) => format!("{}: {message}", error.kind()),
            None => attempt
                .status
                .map(|status| status.to_string())
                .unwrap_or_default(),
        };
        let (url, time) = (self.secrets.url_of(attempt), words::time(attempt.duration));
        let line = format!(
            "{} {url} (attempt {}, {time}): {result}",
            attempt.method, attempt.number
        );
        self.backlog.bytes.fetch_add(line.len(), Relaxed);
        let _ = self.lines.send(Some(line));
    }
}
