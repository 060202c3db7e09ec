//! Showing and logging each attempt, with secrets hidden.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use reqflow::{Attempt, ClientBuilder, Error, Observer, redact};

use super::{say, words};
use crate::options::OutputOptions;
use crate::request::Secrets;

/// The observers that `--verbose` and `--log-dir` ask for.
pub(crate) struct Watchers {
    secrets: Arc<Secrets>,
    verbose: Option<(Verbose, JoinHandle<()>)>,
}

impl Watchers {
    pub(crate) fn new(options: &OutputOptions, secrets: &Arc<Secrets>) -> Result<Self> {
        Ok(Self {
            secrets: secrets.clone(),
            verbose: options.verbose.then(Verbose::start),
        })
    }

    pub(crate) fn attach(&self, mut builder: ClientBuilder) -> ClientBuilder {
        if let Some((verbose, _)) = &self.verbose {
            builder = builder.observe(Discreet(verbose.clone(), self.secrets.clone()));
        }
        builder
    }

    /// Waits until every line is written.
    pub(crate) fn finish(self) -> Result<()> {
        if let Some((verbose, thread)) = self.verbose {
            let _ = (verbose.0.send(None), thread.join());
        }
        Ok(())
    }
}

/// Passes attempts on with placeholders for the variables in their URLs and errors.
struct Discreet<T>(T, Arc<Secrets>);

impl<T: Observer> Observer for Discreet<T> {
    fn attempt(&self, attempt: &Attempt<'_>) {
        let Self(observer, secrets) = self;
        let url = secrets.hide(attempt.url);
        let error = attempt
            .error
            .map(|error| Error::new(error.kind(), secrets.hide(&format!("{error:#}"))));
        let mut attempt = *attempt;
        (attempt.url, attempt.error) = (&url, error.as_ref());
        observer.attempt(&attempt);
    }
}

/// Shows a line for each attempt, from a thread, since standard error can block. `None` ends it.
#[derive(Clone)]
struct Verbose(mpsc::Sender<Option<String>>);

impl Verbose {
    fn start() -> (Self, JoinHandle<()>) {
        let (sender, lines) = mpsc::channel();
        (
            Self(sender),
            thread::spawn(move || lines.iter().map_while(|line| line).for_each(say)),
        )
    }
}

impl Observer for Verbose {
    fn attempt(&self, attempt: &Attempt<'_>) {
        let result = match (attempt.error, attempt.status) {
            (Some(error), _) => format!("{}: {error}", error.kind()),
            (None, status) => status.map(|status| status.to_string()).unwrap_or_default(),
        };
        let (url, time) = (redact(attempt.url), words::time(attempt.duration));
        let line = format!(
            "{} {url} (attempt {}, {time}): {result}",
            attempt.method, attempt.number
        );
        let _ = self.0.send(Some(line));
    }
}
