//! Jobs, which run as the command runs them, on a thread of their own.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread;

use clap::ArgAction;
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use reqflow::job::{self, ErrorKind, Handle, Source, printable};
use reqflow_cli::{Frontend, Invocation, Snapshot};

use crate::convert::{Any, invalid};
use crate::fork::ProcessBound;
use crate::json::write_row;
use crate::wake::SIGNAL_CHECK;

pyo3::import_exception!(reqflow._values, JobError);

/// How many events may wait for Python. Past that the job waits, as it does for a slow pipe.
const BACKLOG: usize = 16;

/// Does what the `reqflow` command does with `arguments`, and gives its exit status.
#[pyfunction]
pub(crate) fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| reqflow_cli::main(&arguments) as u8)
}

/// An option's id, long name, letter, the name of its value if it takes one, and whether it repeats.
type Description = (String, String, Option<char>, Option<String>, bool);

/// The command's options.
#[pyfunction]
pub(crate) fn options() -> Vec<Description> {
    let command = Invocation::command();
    let describe = |option: &clap::Arg| {
        let value_name = || option.get_value_names()?.first().map(ToString::to_string);
        let takes_value = option.get_action().takes_values();
        Some((
            option.get_id().to_string(),
            option.get_long()?.into(),
            option.get_short(),
            takes_value.then(|| value_name().unwrap_or_default()),
            matches!(option.get_action(), ArgAction::Append),
        ))
    };
    command.get_arguments().filter_map(describe).collect()
}

/// A job's options, checked as far as they can be without its rows.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Job(Arc<Invocation>);

#[pymethods]
impl Job {
    #[new]
    fn new(arguments: Vec<OsString>) -> PyResult<Self> {
        let invocation = Invocation::parse(&arguments).map_err(exception)?;
        Ok(Self(invocation.into()))
    }

    /// The file that the records go to, unless they come as events.
    #[getter]
    fn output(&self) -> Option<&Path> {
        self.0.output()
    }

    /// If rows are known by `id`, a dry run whose records give each row's line and id.
    fn identifying(&self) -> PyResult<Option<Self>> {
        let invocation = self.0.identifying().map_err(exception)?;
        Ok(invocation.map(|invocation| Self(invocation.into())))
    }

    /// Starts it on `input`, which is a file or a URL, or else on the rows that it asks for.
    fn start(&self, input: Option<OsString>, is_watched: bool) -> PyResult<Run> {
        let (sender, events) = mpsc::sync_channel(BACKLOG);
        let (rows, given) = mpsc::channel();
        let asked = Rows {
            given,
            unread: VecDeque::new(),
            events: sender.clone(),
        };
        let front = Arc::new(Front {
            events: sender.clone(),
            is_watched,
            shared: Arc::default(),
        });
        let (invocation, shared) = (self.0.clone(), front.shared.clone());
        let thread = thread::Builder::new().name("reqflow-job".into());
        let thread = thread.spawn(move || {
            let source = input.map_or(Ok(Source::reader(asked)), |name| Source::named(&[name]));
            let ended = source
                .map_err(Into::into)
                .and_then(|source| invocation.run(source, front));
            let _ = sender.send(Event::End(ended.map(drop)));
        })?;
        Ok(Run(ProcessBound::new(Running {
            events: Mutex::new(events),
            rows,
            shared,
            thread,
        })))
    }
}

fn exception(error: anyhow::Error) -> PyErr {
    let message = match error.downcast_ref::<clap::Error>() {
        Some(usage) => first_paragraph(usage),
        None => printable(&format!("{error:#}")).into_owned(),
    };
    match error.downcast_ref().map(job::Error::kind) {
        None | Some(ErrorKind::Settings) => invalid(message),
        Some(_) => JobError::new_err(message),
    }
}

/// What is wrong, without the command's usage.
fn first_paragraph(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text.trim_start_matches("error: ").lines().map(str::trim);
    Vec::from_iter(lines.take_while(|line| !line.is_empty())).join(" ")
}

enum Event {
    /// The job has reached a `Piece::Ask`.
    Hungry,
    /// Whole lines.
    Records(Vec<u8>),
    Line(String),
    Progress(Option<Snapshot>),
    End(anyhow::Result<()>),
}

/// A job that has started.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Run(ProcessBound<Running>);

struct Running {
    events: Mutex<Receiver<Event>>,
    rows: Sender<Piece>,
    shared: Arc<Mutex<Shared>>,
    thread: thread::JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    /// These are no events, since the thread that sends requests must not wait for Python.
    warnings: VecDeque<String>,
    /// Why rows were left, and what to do. They make one warning at the end.
    alerts: Vec<String>,
    handle: Option<Handle>,
    is_stopped: bool,
}

#[pymethods]
impl Run {
    /// The next event, as its name and its value. It waits a moment for one, without the GIL.
    ///
    /// Lines of records are appended to `records`, where an interrupt cannot lose them.
    fn next<'py>(&self, records: &Any<'py>) -> PyResult<(&'static str, Any<'py>)> {
        let (py, run) = (records.py(), self.0.get()?);
        let nothing = py.None().into_bound(py);
        if let Some(warning) = run.shared.lock().warnings.pop_front() {
            return Ok(("warning", warning.into_bound_py_any(py)?));
        }
        let has_thread = !run.thread.is_finished();
        Ok(
            match py.detach(|| run.events.lock().recv_timeout(SIGNAL_CHECK)) {
                Ok(Event::Hungry) => ("hungry", nothing),
                Ok(Event::Records(lines)) => {
                    let lines = lines.split_inclusive(|&byte| byte == b'\n');
                    let lines = Vec::from_iter(lines.map(|line| PyBytes::new(py, line)));
                    ("records", records.call_method1("extend", (lines,))?)
                }
                Ok(Event::Line(line)) => ("line", line.into_bound_py_any(py)?),
                Ok(Event::Progress(now)) => {
                    let now = now.map(|now| (now.position, now.total, now.lines));
                    ("progress", now.into_bound_py_any(py)?)
                }
                Ok(Event::End(result)) => {
                    let shared = std::mem::take(&mut *run.shared.lock());
                    let mut last_warnings = Vec::from(shared.warnings);
                    last_warnings
                        .extend((!shared.alerts.is_empty()).then(|| shared.alerts.join(". ")));
                    let end = (last_warnings, result.err().map(exception));
                    ("end", end.into_bound_py_any(py)?)
                }
                Err(RecvTimeoutError::Timeout) if has_thread => ("nothing", nothing),
                // Its end was lost to an interrupt, or it has panicked.
                Err(_) => ("gone", nothing),
            },
        )
    }

    /// Has the job say "hungry" again once it has read the rows so far.
    fn ask(&self) -> PyResult<()> {
        self.give(Piece::Ask)
    }

    /// Gives the job a row, and returns its size.
    fn add_row(&self, row: &Any<'_>) -> PyResult<usize> {
        let mut line = Vec::with_capacity(128);
        write_row(row, &mut line)?;
        let size = line.len();
        self.give(Piece::Line(line)).map(|()| size)
    }

    /// Ends the rows, as a file's end does, or as a read that fails does.
    fn end_rows(&self, has_failed: bool) -> PyResult<()> {
        self.give(Piece::End { has_failed })
    }

    /// Starts nothing new, and lets the requests that are not idempotent finish.
    fn stop(&self) -> PyResult<()> {
        let mut shared = self.0.get()?.shared.lock();
        shared.is_stopped = true;
        let handle = shared.handle.clone();
        drop(shared);
        handle.inspect(Handle::stop);
        Ok(())
    }
}

impl Run {
    fn give(&self, piece: Piece) -> PyResult<()> {
        // A job that has stopped reading says why when it ends.
        let _ = self.0.get()?.rows.send(piece);
        Ok(())
    }
}

enum Piece {
    Line(Vec<u8>),
    Ask,
    End { has_failed: bool },
}

/// The rows that Python gives. They are made on the caller's thread, where a database cursor or a
/// generator expects to be.
struct Rows {
    given: Receiver<Piece>,
    unread: VecDeque<u8>,
    events: SyncSender<Event>,
}

impl Read for Rows {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            match self.given.recv() {
                Ok(Piece::Line(line)) => self.unread = line.into(),
                Ok(Piece::Ask) => drop(self.events.send(Event::Hungry)),
                Ok(Piece::End { has_failed: false }) => return Ok(0),
                Ok(Piece::End { .. }) | Err(_) => return Err(io::Error::other("the rows failed")),
            }
        }
        self.unread.read(buffer)
    }
}

/// Passes what a job shows on to the thread that called `run`.
struct Front {
    events: SyncSender<Event>,
    is_watched: bool,
    shared: Arc<Mutex<Shared>>,
}

impl Frontend for Front {
    fn records(&self) -> Box<dyn Write + Send> {
        Box::new(Records {
            events: self.events.clone(),
            rest: Vec::new(),
        })
    }

    fn started(&self, run: Handle) -> anyhow::Result<()> {
        let mut shared = self.shared.lock();
        if shared.is_stopped {
            run.stop();
        }
        shared.handle = Some(run);
        Ok(())
    }

    fn say(&self, line: &str) {
        let _ = self.events.send(Event::Line(printable(line).into()));
    }

    fn warn(&self, message: &str) {
        self.shared
            .lock()
            .warnings
            .push_back(printable(message).into());
    }

    fn alert(&self, message: &str) {
        self.shared.lock().alerts.push(printable(message).into());
    }

    fn is_watched(&self) -> bool {
        self.is_watched
    }

    fn show_progress(&self, progress: Snapshot) {
        if self.is_watched {
            let _ = self.events.try_send(Event::Progress(Some(progress)));
        }
    }

    fn hide_progress(&self) {
        let _ = self.events.send(Event::Progress(None));
    }
}

struct Records {
    events: SyncSender<Event>,
    /// The start of a line.
    rest: Vec<u8>,
}

impl Write for Records {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let end = bytes.iter().rposition(|&byte| byte == b'\n');
        let (whole, rest) = bytes.split_at(end.map_or(0, |end| end + 1));
        if !whole.is_empty() {
            let lines = Event::Records([&std::mem::take(&mut self.rest), whole].concat());
            self.events.send(lines).or(Err(io::ErrorKind::BrokenPipe))?;
        }
        self.rest.extend(rest);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
