//! The scripted transport, for users' own tests.

use std::panic::resume_unwind;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use reqflow::job::parse;
use reqflow::testing::{self, Route};
use reqflow::{ErrorKind, StatusCode};

use crate::callback::Callback;
use crate::convert::{Any, bytes, duration, header_map, invalid, to_headers};
use crate::guarded;
use crate::json::dumps;

/// A transport that plays scripted replies, delays and faults: `Client(transport=mock)`.
///
/// A request goes to the route with the longest prefix of its URL, in whole segments, and fails
/// if there is none.
#[pyclass(frozen, module = "reqflow.testing")]
pub(crate) struct Mock(pub(crate) testing::Mock);

#[pymethods]
impl Mock {
    #[new]
    fn new() -> Self {
        Self(testing::Mock::new())
    }

    /// Answers a prefix with `replies` in turn, and then with the last of them for ever.
    #[pyo3(signature = (prefix, *replies, method=None))]
    fn on<'py>(
        this: Bound<'py, Self>,
        prefix: &str,
        replies: &Bound<'py, PyTuple>,
        method: Option<&str>,
    ) -> PyResult<Bound<'py, Self>> {
        let replies: Vec<_> = replies
            .iter()
            .map(|it| reply(&it))
            .collect::<PyResult<_>>()?;
        if replies.is_empty() {
            return Err(invalid("a route needs at least one reply"));
        }
        let (mock, route) = (this.get().0.clone(), route(prefix, method)?);
        // A handler holds the script's lock while it waits for the GIL.
        this.py().detach(|| drop(mock.on(route, replies)));
        Ok(this)
    }

    /// Answers a prefix with what `handler` makes of each request, on the client's thread.
    ///
    /// If it raises, as a failed `assert` does, so does whoever waits for the request.
    #[pyo3(signature = (prefix, handler, *, method=None))]
    fn handle<'py>(
        this: Bound<'py, Self>,
        prefix: &str,
        handler: &Any<'py>,
        method: Option<&str>,
    ) -> PyResult<Bound<'py, Self>> {
        let handler = Callback::new(handler)?;
        let answer = move |sent: &testing::Sent| {
            let answer =
                handler.try_call(|handler| reply(&guarded::call(handler, (Sent(sent.clone()),))?));
            let answer = answer.unwrap_or(Ok(testing::Reply::hang()));
            answer.unwrap_or_else(|failure| resume_unwind(Box::new(failure)))
        };
        let (mock, route) = (this.get().0.clone(), route(prefix, method)?);
        this.py().detach(|| drop(mock.handle(route, answer)));
        Ok(this)
    }

    /// Every request so far, in the order sent.
    #[getter]
    fn sent(&self) -> Vec<Sent> {
        self.0.sent().into_iter().map(Sent).collect()
    }
}

fn route(prefix: &str, method: Option<&str>) -> PyResult<Route> {
    let method = method.map(parse::method).transpose().map_err(invalid)?;
    Ok(method.into_iter().fold(Route::new(prefix), Route::method))
}

fn reply(value: &Any<'_>) -> PyResult<testing::Reply> {
    Ok(value.cast::<Reply>()?.get().0.clone())
}

/// What a `Mock` does with one request.
///
/// `delay` comes before the head. `chunks` follow the body, each as a pause and its content. With
/// `cut`, the connection then breaks.
#[pyclass(frozen, module = "reqflow.testing")]
pub(crate) struct Reply(testing::Reply);

#[pymethods]
impl Reply {
    #[new]
    #[pyo3(signature = (status=200, body=None, *, json=None, headers=None, delay=None, chunks=None, cut=false))]
    fn new(
        status: u16,
        body: Option<&Any<'_>>,
        json: Option<&Any<'_>>,
        headers: Option<&Any<'_>>,
        delay: Option<&Any<'_>>,
        chunks: Option<Vec<(Any<'_>, Any<'_>)>>,
        cut: bool,
    ) -> PyResult<Self> {
        let status = StatusCode::from_u16(status).map_err(invalid)?;
        let mut reply = testing::Reply::status(status.as_u16());
        if let Some(body) = body {
            reply = reply.body(bytes(body)?);
        }
        if let Some(json) = json {
            reply = reply
                .body(dumps(json)?)
                .header("content-type", "application/json");
        }
        for (name, value) in &headers.map(header_map).transpose()?.unwrap_or_default() {
            reply = reply.header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
        }
        if let Some(delay) = delay {
            reply = reply.delay(duration(delay)?);
        }
        for (pause, chunk) in chunks.iter().flatten() {
            reply = reply.chunk(duration(pause)?, bytes(chunk)?);
        }
        Ok(Self(if cut { reply.cut() } else { reply }))
    }

    /// The server takes the request, and never answers.
    #[staticmethod]
    fn hang() -> Self {
        Self(testing::Reply::hang())
    }

    /// A failure with no reply. "dns", "connect" and "tls" send nothing; "connection" is a server
    /// that read the request and hung up.
    #[staticmethod]
    fn error(kind: &str) -> PyResult<Self> {
        use ErrorKind::{Connect, Connection, Dns, Protocol, Timeout, Tls};
        let kinds = [Dns, Connect, Tls, Timeout, Connection, Protocol];
        match kinds.into_iter().find(|known| known.as_str() == kind) {
            Some(kind) => Ok(Self(testing::Reply::error(kind))),
            None => Err(invalid(format_args!(
                "write one of {}",
                kinds.map(ErrorKind::as_str).join(", ")
            ))),
        }
    }
}

/// One request that a `Mock` was given.
#[pyclass(frozen, module = "reqflow.testing")]
pub(crate) struct Sent(testing::Sent);

#[pymethods]
impl Sent {
    /// Its method.
    #[getter]
    fn method(&self) -> &str {
        self.0.method.as_str()
    }

    /// Its whole URL.
    #[getter]
    fn url(&self) -> &str {
        &self.0.url
    }

    /// Its headers, the client's included.
    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        to_headers(py, &self.0.headers)
    }

    /// Its body.
    #[getter]
    fn body<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &self.0.body)
    }
}
