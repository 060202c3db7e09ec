//! The command's own front end: records on standard output, and messages and progress on standard
//! error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use reqflow::job::{Handle, printable};

use crate::console::{Frontend, Snapshot};
use crate::options::Options;
use crate::signals;

/// The seconds before the first plain line of progress, and between the others.
const FIRST_LINE: u64 = 10;
const NEXT_LINE: u64 = 60;

/// The progress bar, once there is one.
static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// Shows progress as a bar on a terminal, and elsewhere as a plain line now and then.
pub(crate) struct Terminal {
    is_quiet: bool,
    /// The second of the run at which a plain line is due.
    next_line: AtomicU64,
}

impl Terminal {
    pub(crate) fn new(is_quiet: bool) -> Self {
        Self {
            is_quiet,
            next_line: FIRST_LINE.into(),
        }
    }
}

impl Frontend for Terminal {
    fn records(&self) -> Box<dyn Write + Send> {
        Box::new(Stdout)
    }

    fn started(&self, run: Handle) -> Result<()> {
        let is_quiet = self.is_quiet;
        let stop = move || {
            run.stop();
            if !is_quiet {
                write_line(
                    "stopping when the unrepeatable requests finish; Ctrl-C again ends at once",
                );
            }
        };
        signals::watch(stop).context("cannot watch for signals")
    }

    fn say(&self, line: &str) {
        write_line(line);
    }

    fn warn(&self, message: &str) {
        tell(format_args!("warning: {message}"));
    }

    fn alert(&self, message: &str) {
        write_line(format_args!("reqflow: {message}"));
    }

    fn is_watched(&self) -> bool {
        io::stderr().is_terminal()
    }

    fn show_progress(&self, progress: Snapshot) {
        let second = progress.elapsed.as_secs();
        if self.is_watched() {
            draw(progress);
        } else if second >= self.next_line.load(Relaxed) {
            self.next_line.store(second + NEXT_LINE, Relaxed);
            write_line(progress.lines.join("; "));
        }
    }

    fn hide_progress(&self) {
        BAR.get().inspect(|bar| bar.finish_and_clear());
    }
}

/// Shows a message of the job's, with the settings that it names spelled as options.
pub(crate) fn tell(message: impl Display) {
    write_line(format_args!("reqflow: {}", Options::respell(message)));
}

pub(crate) fn write_line(message: impl Display) {
    let line = format!("{}\n", printable(&message.to_string()));
    // A closed standard error is no reason to abandon the job.
    let _ = above_progress(|| io::stderr().write_all(line.as_bytes()));
}

fn draw(mut progress: Snapshot) {
    let bar = BAR.get_or_init(|| ProgressBar::no_length().with_style(style("")));
    let gauge = match progress.total {
        Some(_) => "{bar:30.green/dim} {percent:>3}%",
        None => "{spinner}",
    };
    // A server's words must not be read as a template.
    if let Some(reason) = progress.lines.get_mut(2) {
        bar.set_message(std::mem::replace(reason, "{wide_msg}".into()));
    }
    bar.set_style(style(&format!("{gauge}  {}", progress.lines.join("\n"))));
    bar.update(|bar| {
        progress.total.inspect(|&total| bar.set_len(total));
        bar.set_pos(progress.position);
    });
    park_cursor();
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    style.progress_chars("━╸─")
}

/// Moves the cursor from the right edge, where the bar leaves it. The terminal's echo of Ctrl-C
/// would wrap there, and the bar would then be cleared one line short.
fn park_cursor() {
    let _ = io::stderr().write_all(b"\r");
}

/// Runs `write` with the bar out of its way.
fn above_progress<T>(write: impl FnOnce() -> T) -> T {
    match BAR.get() {
        Some(bar) => {
            let result = bar.suspend(write);
            park_cursor();
            result
        }
        None => write(),
    }
}

/// Standard output, with the bar out of its way if it is the terminal too.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        beside_progress(|| io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

fn beside_progress<T>(write: impl FnOnce() -> T) -> T {
    static SHARES_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());
    if *SHARES_TERMINAL {
        above_progress(write)
    } else {
        write()
    }
}
