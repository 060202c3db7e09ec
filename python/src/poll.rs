//! Futures and streams, as Python polls them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::task::{Context, Poll};

use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::convert::exception;
use crate::fork::ProcessBound;
use crate::wake::Waker;

pyo3::import_exception!(reqflow._values, InUseError);

/// The type of `PENDING`, which a `poll` answers if it has nothing yet.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct PendingType;

/// Converts to `PENDING`.
pub(crate) struct Pending;

impl Pending {
    pub(crate) fn object(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
        static PENDING: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let pending = PENDING.get_or_try_init(py, || PendingType.into_py_any(py))?;
        Ok(pending.bind(py))
    }
}

impl<'py> IntoPyObject<'py> for Pending {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Self::object(py).cloned()
    }
}

/// A future or stream that one thread at a time polls, until it is closed.
pub(crate) struct Polled<T>(Mutex<Option<ProcessBound<T>>>);

impl<T> Polled<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(Some(ProcessBound::new(value))))
    }

    /// What `poll` is ready with, or `PENDING`, or `None` once this is closed.
    pub(crate) fn poll<'py, V: IntoPyObject<'py>>(
        &self,
        py: Python<'py>,
        waker: &Waker,
        poll: impl FnOnce(&mut T, &mut Context<'_>) -> Poll<PyResult<V>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        // To wait for the lock would keep the GIL from the thread that has it.
        let mut value = self.0.try_lock().ok_or_else(in_use)?;
        let Some(value) = &mut *value else {
            return Ok(py.None().into_bound(py));
        };
        let value = value.get_mut()?;
        match catch_unwind(AssertUnwindSafe(|| poll(value, &mut waker.context()))) {
            Ok(Poll::Ready(ready)) => ready?.into_bound_py_any(py),
            Ok(Poll::Pending) => Pending.into_pyobject(py),
            // A mock passes its handler's failure to whoever waits for the request.
            Err(panic) => Err(*panic.downcast().unwrap_or_else(|bug| resume_unwind(bug))),
        }
    }

    /// Drops the future or stream, which cancels its work.
    pub(crate) fn close(&self) -> PyResult<()> {
        let value = self.0.try_lock().ok_or_else(in_use)?.take();
        drop(value);
        Ok(())
    }
}

fn in_use() -> PyErr {
    InUseError::new_err("this is already being read, by another thread or by its own source")
}

type PollFn = dyn FnMut(Python<'_>, &mut Context<'_>) -> Poll<PyResult<Py<PyAny>>> + Send;

/// One thing to wait for: a reply, or a throttle's permit.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Call(Polled<Box<PollFn>>);

impl Call {
    pub(crate) fn new<T: for<'py> IntoPyObject<'py>>(
        future: impl Future<Output = Result<T, reqflow::Error>> + Send + 'static,
    ) -> Self {
        let mut future = Box::pin(future);
        Self(Polled::new(Box::new(move |py, cx| {
            future.as_mut().poll(cx).map(|result| match result {
                Ok(value) => value.into_py_any(py),
                Err(error) => Err(exception(py, &error)),
            })
        })))
    }
}

#[pymethods]
impl Call {
    /// The result, or `PENDING`. It must not be polled after its result.
    fn poll<'py>(&self, py: Python<'py>, waker: &Waker) -> PyResult<Bound<'py, PyAny>> {
        self.0.poll(py, waker, |poll, cx| poll(py, cx))
    }

    fn close(&self) -> PyResult<()> {
        self.0.close()
    }
}
