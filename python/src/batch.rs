//! Batches and their outcomes.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pyo3::exceptions::{PyBaseException, PyException};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyList};
use pyo3::{PyTraverseError, PyVisit};
use reqflow::{BatchHandle, Outcomes, Stream, StreamExt};

use crate::client::Client;
use crate::convert::{Any, duration, fold_keywords};
use crate::fork::ProcessBound;
use crate::guarded;
use crate::limits::{self, Draft};
use crate::outcome::Outcome;
use crate::poll::{Pending, Polled};
use crate::request;
use crate::wake::Waker;

/// A source that is read for this long at a stretch rests until the outcomes that are ready have
/// been handed over. A slow generator would otherwise hold them, and its event loop, for minutes.
const LONGEST_READ: Duration = Duration::from_millis(5);

/// A running batch.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Batch {
    outcomes: Polled<Outcomes<'static, reqflow::Outcome>>,
    reading: Arc<Mutex<Reading>>,
    #[pyo3(get)]
    handle: Py<Handle>,
    /// `poll` adds each outcome, for Python to remove once the caller has it. An interrupt is raised
    /// as a call returns, and would otherwise lose what that returned.
    #[pyo3(get)]
    kept: Py<PyList>,
}

/// The source's state. Its Python objects are here so that the garbage collector can be shown them.
#[derive(Default)]
struct Reading {
    /// Until the batch drops its source.
    requests: Option<Py<PyIterator>>,
    /// When the current poll first read the source.
    since: Option<Instant>,
    is_resting: bool,
    /// What the source raised.
    failure: Option<Py<PyBaseException>>,
}

#[pymethods]
impl Batch {
    /// `requests` is read by whoever polls. It may yield `PENDING`, and must then wake them.
    #[new]
    fn new(
        client: &Client,
        requests: Py<PyIterator>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let reading = Arc::<Mutex<Reading>>::default();
        reading.lock().requests = Some(requests);
        let batch = client.for_waiting()?.batch_stream(Source(reading.clone()));
        let (batch, limits, is_ordered) = fold_keywords(
            Some(options),
            (batch, Draft::default(), false),
            |(batch, limits, is_ordered), keyword, value| {
                Ok(match keyword {
                    "ordered" => (batch, limits, value.extract()?),
                    "deadline" => (batch.deadline(duration(value)?), limits, is_ordered),
                    "fail_fast" if value.extract()? => (batch.fail_fast(), limits, is_ordered),
                    "fail_fast" => (batch, limits, is_ordered),
                    _ => (batch, limits.with(keyword, value)?, is_ordered),
                })
            },
        )?;
        let batch = batch.limits(limits.finish()?);
        let outcomes = match is_ordered {
            true => batch.stream_ordered(),
            false => batch.stream(),
        };
        Ok(Self {
            handle: Py::new(options.py(), Handle(ProcessBound::new(outcomes.handle())))?,
            outcomes: Polled::new(outcomes),
            reading,
            kept: PyList::empty(options.py()).unbind(),
        })
    }

    /// The next outcome, `PENDING`, or `None` at the end.
    ///
    /// What the source raised is raised just before the end, unless it is no `Exception`: an
    /// interrupt is raised at once.
    fn poll<'py>(&self, py: Python<'py>, waker: &Waker) -> PyResult<Any<'py>> {
        self.outcomes.poll(py, waker, |outcomes, cx| {
            let is_interrupt =
                |error: &mut Py<PyBaseException>| !error.bind(py).is_instance_of::<PyException>();
            let raise = |error: Py<PyBaseException>| {
                Err(PyErr::from_value(error.into_bound(py).into_any()))
            };
            if let Some(interrupt) = self.reading.lock().failure.take_if(is_interrupt) {
                return Poll::Ready(raise(interrupt));
            }
            let next = outcomes.poll_next_unpin(cx);
            let mut reading = self.reading.lock();
            reading.since = None;
            if next.is_pending() && std::mem::take(&mut reading.is_resting) {
                cx.waker().wake_by_ref();
            }
            next.map(|next| match next {
                Some(outcome) => {
                    let outcome = Bound::new(py, Outcome::new(py, outcome)?)?;
                    self.kept.bind(py).append(&outcome).map(|()| Some(outcome))
                }
                None => reading.failure.take().map_or(Ok(None), raise),
            })
        })
    }

    /// Cancels all its work, even requests in flight that are not idempotent.
    fn close(&self) -> PyResult<()> {
        self.outcomes.close()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        // It is locked only in a poll, whose caller keeps the batch alive.
        if let Some(reading) = self.reading.try_lock() {
            visit.call(&reading.requests)?;
            visit.call(&reading.failure)?;
        }
        visit.call(&self.kept)
    }
}

struct Source(Arc<Mutex<Reading>>);

fn read(requests: &Bound<'_, PyIterator>) -> PyResult<Poll<Option<reqflow::Request>>> {
    match guarded::next(requests)? {
        None => Ok(Poll::Ready(None)),
        Some(item) if item.is(Pending::object(requests.py())?) => Ok(Poll::Pending),
        Some(item) => Ok(Poll::Ready(Some(request::extract(&item)?))),
    }
}

impl Stream for Source {
    type Item = reqflow::Request;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Python::attach(|py| {
            let (mut reading, now) = (self.0.lock(), Instant::now());
            reading.is_resting |= now - *reading.since.get_or_insert(now) >= LONGEST_READ;
            let requests = match &reading.requests {
                Some(requests) if !reading.is_resting => requests.bind(py).clone(),
                _ => return Poll::Pending,
            };
            drop(reading);
            read(&requests).unwrap_or_else(|failure| {
                let failure = failure.into_value(py);
                self.0.lock().failure = Some(failure);
                cx.waker().wake_by_ref();
                Poll::Ready(None)
            })
        })
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // A generator's `finally` runs now, and must not find the lock held.
        let requests = self.0.lock().requests.take();
        drop(requests);
    }
}

/// Steers a batch, from any thread or from its own source.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Handle(ProcessBound<BatchHandle>);

#[pymethods]
impl Handle {
    fn push(&self, request: &Any<'_>) -> PyResult<()> {
        self.0.get()?.push(request::extract(request)?);
        Ok(())
    }

    fn stop(&self) -> PyResult<()> {
        self.0.get().map(BatchHandle::stop)
    }

    fn set_limits(&self, limits: &Bound<'_, PyDict>) -> PyResult<()> {
        let limits = limits::from_keywords(Some(limits))?;
        self.0
            .get()?
            .set_limits(limits)
            .map_err(crate::convert::invalid)
    }
}
