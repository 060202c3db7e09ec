//! How a run reaches whoever started it.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reqflow::job::Handle;

/// What shows a run and can stop it: the terminal, or a Python program.
///
/// It is called from several threads. Messages name an option either as its flag or as its id in
/// backticks, and can quote a server, so pass them through [`printable`](reqflow::job::printable).
pub trait Frontend: Send + Sync {
    /// Where the records go if no option names a file.
    fn records(&self) -> Box<dyn Write + Send>;

    /// The run is about to send, and `run` stops it.
    fn started(&self, run: Handle) -> Result<()>;

    /// Shows a line: an attempt, or part of the summary.
    fn say(&self, line: &str);

    /// Shows a warning.
    fn warn(&self, message: &str);

    /// Shows why rows are left undone. It is the only thing that a quiet run shows.
    fn alert(&self, message: &str);

    /// Whether a person sees the progress as it changes.
    fn is_watched(&self) -> bool;

    /// Shows how far the run has got, several times a second.
    fn show_progress(&self, progress: Snapshot);

    /// The progress will not change again.
    fn hide_progress(&self);
}

/// A run's progress at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// The rows that have a record, from this run or an earlier one.
    pub position: u64,
    /// All the job's rows, if that is known yet.
    pub total: Option<u64>,
    /// How long the run has been sending.
    pub elapsed: Duration,
    /// In words: how far it is, what state it is in, and why rows fail if any have.
    pub lines: Vec<String>,
}

/// A front end, less what `--quiet` keeps from it.
#[derive(Clone)]
pub(crate) struct Console {
    frontend: Arc<dyn Frontend>,
    is_quiet: bool,
}

impl Console {
    pub(crate) fn new(frontend: Arc<dyn Frontend>, is_quiet: bool) -> Self {
        Self { frontend, is_quiet }
    }

    pub(crate) fn frontend(&self) -> &dyn Frontend {
        &*self.frontend
    }

    pub(crate) fn unless_quiet(&self) -> Option<&Arc<dyn Frontend>> {
        (!self.is_quiet).then_some(&self.frontend)
    }

    pub(crate) fn say(&self, line: impl Display) {
        if let Some(frontend) = self.unless_quiet() {
            frontend.say(&line.to_string());
        }
    }

    pub(crate) fn warn(&self, message: impl Display) {
        if let Some(frontend) = self.unless_quiet() {
            frontend.warn(&message.to_string());
        }
    }
}
