//! A job that has started, on a thread of its own.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use reqflow::job::Source;
use reqflow_cli::Invocation;

use super::front::{Event, Front};
use super::rows::{Piece, Rows};
use super::{JobError, exception};
use crate::convert::Any;
use crate::fork::ProcessBound;
use crate::json::write_row;
use crate::wake::SIGNAL_CHECK;

/// How many events may wait for Python. Past that the job waits, as it does for a slow pipe.
const BACKLOG: usize = 16;

/// A job that has started.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Run(ProcessBound<Running>);

struct Running {
    front: Arc<Front>,
    events: Mutex<Receiver<Event>>,
    rows: Sender<Piece>,
    thread: JoinHandle<()>,
}

impl Run {
    pub(super) fn start(
        job: Arc<Invocation>,
        input: Option<OsString>,
        is_watched: bool,
    ) -> io::Result<Self> {
        let (sender, events) = mpsc::sync_channel(BACKLOG);
        let (rows, given) = Rows::new(sender.clone());
        let front = Arc::new(Front::new(sender, is_watched));
        let thread = thread::Builder::new().name("reqflow-job".into()).spawn({
            let front = front.clone();
            move || {
                let source = input.map_or(Ok(Source::reader(given)), |name| Source::named(&[name]));
                let run = |source| job.run(source, front.clone()).map(drop);
                front.end(source.map_err(Into::into).and_then(run));
            }
        })?;
        let events = Mutex::new(events);
        Ok(Self(ProcessBound::new(Running {
            front,
            events,
            rows,
            thread,
        })))
    }

    fn give(&self, piece: Piece) -> PyResult<()> {
        // A job that has stopped reading says why when it ends.
        let _ = self.0.get()?.rows.send(piece);
        Ok(())
    }
}

#[pymethods]
impl Run {
    /// The next event, as its name and its value. It waits a moment for one, without the GIL.
    ///
    /// Lines of records are appended to `records`, where an interrupt cannot lose them.
    fn next<'py>(&self, records: &Any<'py>) -> PyResult<(&'static str, Any<'py>)> {
        let (py, run) = (records.py(), self.0.get()?);
        let (nothing, has_thread) = (py.None().into_bound(py), !run.thread.is_finished());
        let event = py.detach(|| run.events.lock().recv_timeout(SIGNAL_CHECK).ok());
        Ok(match event {
            Some(Event::Hungry) => ("hungry", nothing),
            Some(Event::Records(lines)) => {
                let lines = lines.split_inclusive(|&byte| byte == b'\n');
                let lines = Vec::from_iter(lines.map(|line| PyBytes::new(py, line)));
                ("records", records.call_method1("extend", (lines,))?)
            }
            Some(Event::Line(line)) => ("line", line.into_bound_py_any(py)?),
            Some(Event::Progress(now)) => {
                let now = now.map(|now| (now.position, now.total, now.lines));
                ("progress", now.into_bound_py_any(py)?)
            }
            Some(Event::End(result)) => ("end", result.err().map(exception).into_bound_py_any(py)?),
            None if has_thread => ("nothing", nothing),
            // Its end was lost to an interrupt, or it has panicked.
            None => (
                "end",
                JobError::new_err("the job ended early").into_bound_py_any(py)?,
            ),
        })
    }

    fn take_warnings(&self) -> PyResult<Vec<String>> {
        Ok(self.0.get()?.front.take_warnings())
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
        self.0.get().map(|run| run.front.stop())
    }
}
