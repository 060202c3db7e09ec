//! What became of one request.

use std::sync::OnceLock;

use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use crate::convert::{Any, Error, exception};
use crate::guarded;
use crate::request::Request;
use crate::response::Response;

/// What became of one request. A batch gives exactly one for each request that it takes.
#[pyclass(generic, module = "reqflow")]
pub(crate) struct Outcome {
    /// The request's position in the order taken, from 0.
    #[pyo3(get)]
    index: usize,
    /// How often it was tried: 0 if it was never sent.
    #[pyo3(get)]
    attempts: u32,
    /// The seconds from being taken to being done, waiting included.
    #[pyo3(get)]
    elapsed: f64,
    /// The part of `elapsed` that its attempts took.
    #[pyo3(get)]
    in_flight: f64,
    request: reqflow::Request,
    result: Result<Option<Py<Response>>, reqflow::Error>,
    parsed: Option<Py<PyAny>>,
    /// The parser's error, or that of `result` once it has been asked for.
    error: OnceLock<Py<PyBaseException>>,
}

impl Outcome {
    pub(crate) fn new(py: Python<'_>, outcome: reqflow::Outcome) -> PyResult<Self> {
        Ok(Self {
            index: outcome.index,
            attempts: outcome.attempts,
            elapsed: outcome.elapsed.as_secs_f64(),
            in_flight: outcome.in_flight.as_secs_f64(),
            request: outcome.request,
            result: match outcome.result {
                Ok(reply) => Ok(Some(Py::new(py, Response(reply))?)),
                Err(error) => Err(error),
            },
            parsed: None,
            error: OnceLock::new(),
        })
    }
}

#[pymethods]
impl Outcome {
    /// The request, as it was given.
    #[getter]
    fn request(&self) -> Request {
        Request(self.request.clone())
    }

    /// Whether it succeeded, and was parsed if there is a parser.
    #[getter]
    fn ok(&self) -> bool {
        self.result.is_ok() && self.error.get().is_none()
    }

    /// The final reply, whether it counts as a success or not, if there was one.
    #[getter]
    fn response(&self, py: Python<'_>) -> PyResult<Option<Py<Response>>> {
        match &self.result {
            Ok(reply) => Ok(reply.as_ref().map(|reply| reply.clone_ref(py))),
            Err(error) => {
                let reply = error.response().cloned();
                reply.map(|reply| Py::new(py, Response(reply))).transpose()
            }
        }
    }

    /// Why it failed, if it did.
    #[getter]
    fn error(&self, py: Python<'_>) -> Option<&Py<PyBaseException>> {
        if let (Err(error), None) = (&self.result, self.error.get()) {
            // Another thread may get the GIL meanwhile, and be first.
            let _ = self.error.set(exception(py, error).into_value(py));
        }
        self.error.get()
    }

    /// What the parser made of the reply, or else the reply. If it failed, this raises its error.
    #[getter]
    fn value(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match (self.error(py), &self.parsed) {
            (Some(error), _) => Err(PyErr::from_value(error.bind(py).clone().into_any())),
            (None, Some(parsed)) => Ok(parsed.clone_ref(py)),
            (None, None) => pyo3::IntoPyObjectExt::into_py_any(self.response(py)?, py),
        }
    }

    /// Gives a successful reply to `parser`. A `reqflow.Error` from that fails the outcome.
    fn _parse(&mut self, parser: &Any<'_>, keeps_reply: bool) -> PyResult<()> {
        let py = parser.py();
        match self
            .result
            .as_ref()
            .map(|reply| guarded::call(parser, (reply,)))
        {
            Ok(Ok(parsed)) => {
                self.parsed = Some(parsed.unbind());
                if !keeps_reply {
                    self.result = Ok(None);
                }
            }
            Ok(Err(error)) if error.is_instance_of::<Error>(py) => {
                drop(self.error.set(error.into_value(py)));
            }
            Ok(Err(other)) => return Err(other),
            Err(_) => {}
        }
        Ok(())
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let end = match self.error(py) {
            Some(error) => format!("failed: {}", error.bind(py).str()?),
            None => "ok".into(),
        };
        Ok(format!("<Outcome {}, {end}>", self.index))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.parsed)?;
        visit.call(self.error.get())
    }
}
