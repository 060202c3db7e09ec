//! Replies, whole or as they arrive.

use pyo3::exceptions::{PyRecursionError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyBytes;
use reqflow::{ErrorKind, StreamExt, StreamingResponse, http};

use crate::convert::{Any, Error, exception, to_headers};
use crate::guarded;
use crate::poll::Polled;
use crate::wake::Waker;

/// A reply, with its whole body already decompressed.
#[pyclass(frozen, module = "reqflow")]
pub(crate) struct Response(pub(crate) reqflow::Response);

#[pymethods]
impl Response {
    /// The status code.
    #[getter]
    fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    /// The version that the server spoke, such as "HTTP/1.1".
    #[getter]
    fn version(&self) -> String {
        format!("{:?}", self.0.version())
    }

    /// The URL that answered, after any redirects.
    #[getter]
    fn url(&self) -> &str {
        self.0.url()
    }

    /// The headers, by names in any letter case.
    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        to_headers(py, self.0.headers())
    }

    /// The body. It is empty if it was discarded or saved.
    #[getter]
    fn content<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, self.0.body())
    }

    /// The body in the encoding that it declares, or else UTF-8. Other bytes are a "decode" Error.
    #[getter]
    fn text(&self, py: Python<'_>) -> PyResult<String> {
        self.0.text().map_err(|error| exception(py, &error))
    }

    /// The body, parsed as JSON. Anything else is a "decode" Error.
    fn json<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = this.py();
        let parsed = guarded::call(LOADS.import(py, "json", "loads")?, (this.get().text(py)?,));
        parsed.map_err(|cause| {
            if !cause.is_instance_of::<PyValueError>(py)
                && !cause.is_instance_of::<PyRecursionError>(py)
            {
                return cause;
            }
            let message = format!("the body is not JSON: {}", cause.value(py));
            let (kind, reply) = (ErrorKind::Decode.as_str(), this.clone().unbind());
            Error::new_err((message, kind, true, false, None::<f64>, reply))
        })
    }

    fn __repr__(&self) -> String {
        format!("<{:?}>", self.0)
    }
}

/// The head of a streamed reply, and the body that is still to come.
pub(crate) fn split(reply: StreamingResponse) -> Result<(Response, Body), reqflow::Error> {
    let mut head = http::Response::new(reqflow::Bytes::new());
    *head.status_mut() = reply.status();
    *head.version_mut() = reply.version();
    *head.headers_mut() = reply.headers().clone();
    let head = reqflow::Response::from(head).with_url(reply.url())?;
    Ok((Response(head), Body(Polled::new(reply))))
}

/// The body of a streamed reply.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Body(Polled<StreamingResponse>);

#[pymethods]
impl Body {
    /// The next chunk, `PENDING`, or `None` at the end.
    fn poll<'py>(&self, py: Python<'py>, waker: &Waker) -> PyResult<Any<'py>> {
        self.0.poll(py, waker, |body, cx| {
            body.poll_next_unpin(cx).map(|next| match next.transpose() {
                Ok(chunk) => Ok(chunk.map(|chunk| PyBytes::new(py, &chunk))),
                Err(error) => Err(exception(py, &error)),
            })
        })
    }

    fn close(&self) -> PyResult<()> {
        self.0.close()
    }
}
