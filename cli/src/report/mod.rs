//! What goes to standard error: warnings, progress and the summary.

mod attempts;
mod progress;
mod summary;
mod tally;
mod words;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::output::printable;
pub(crate) use attempts::Watchers;
pub(crate) use progress::{Progress, beside_progress};
pub(crate) use summary::{Summary, SummaryFile};
pub(crate) use tally::Tally;
pub(crate) use words::rows;

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Silences everything but [`fail`].
pub(crate) fn set_quiet(is_quiet: bool) {
    IS_QUIET.store(is_quiet, Relaxed);
}

fn is_quiet() -> bool {
    IS_QUIET.load(Relaxed)
}

/// Shows a line.
pub(crate) fn say(message: impl Display) {
    if !is_quiet() {
        write_line(message);
    }
}

pub(crate) fn warn(message: impl Display) {
    say(format_args!("reqflow: warning: {message}"));
}

/// Shows the error that ended the run.
pub(crate) fn fail(error: &anyhow::Error) {
    write_line(format_args!("reqflow: {error:#}"));
}

fn write_line(message: impl Display) {
    let line = format!("{}\n", printable(&message.to_string()));
    // A closed standard error is no reason to abandon the job.
    let _ = progress::above(|| io::stderr().write_all(line.as_bytes()));
}
