//! The small values that cross the boundary: keywords, durations, pairs, headers, errors, callbacks.

use std::fmt::Display;
use std::panic::resume_unwind;
use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyList, PyString, PyTuple};
use reqflow::http::{HeaderMap, HeaderName, HeaderValue};
use reqflow::job::parse;
use reqflow::{Bytes, Retry, Verdict};

use crate::guarded;
use crate::response::Response;

pyo3::import_exception!(reqflow._values, Error);

pub(crate) type Any<'py> = Bound<'py, PyAny>;

pub(crate) fn invalid(reason: impl Display) -> PyErr {
    PyValueError::new_err(reason.to_string())
}

pub(crate) fn expected(what: &str, found: &Any<'_>) -> PyErr {
    match found.get_type().name() {
        Ok(name) => PyTypeError::new_err(format!("expected {what}, not {name}")),
        Err(error) => error,
    }
}

pub(crate) fn unknown_keyword() -> PyErr {
    PyTypeError::new_err("there is no such keyword")
}

/// Puts `name` before the message of a conversion's `error`.
pub(crate) fn naming(py: Python<'_>, name: impl Display, error: PyErr) -> PyErr {
    let message = format!("{name}: {}", error.value(py));
    if error.is_instance_of::<PyTypeError>(py) {
        PyTypeError::new_err(message)
    } else if error.is_instance_of::<PyValueError>(py)
        || error.is_instance_of::<pyo3::exceptions::PyOverflowError>(py)
    {
        PyValueError::new_err(message)
    } else {
        error
    }
}

/// Applies each keyword that is not `None` to `value`. An error names its keyword.
pub(crate) fn fold_keywords<'py, T>(
    keywords: Option<&Bound<'py, PyDict>>,
    mut value: T,
    mut apply: impl FnMut(T, &str, &Any<'py>) -> PyResult<T>,
) -> PyResult<T> {
    for (name, given) in keywords.into_iter().flatten() {
        if !given.is_none() {
            let name = name.extract()?;
            value = apply(value, name, &given).map_err(|error| naming(given.py(), name, error))?;
        }
    }
    Ok(value)
}

/// The items of a list or tuple, or else the value alone.
pub(crate) fn one_or_many<'py>(value: &Any<'py>) -> PyResult<Vec<Any<'py>>> {
    match value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        true => value.extract(),
        false => Ok(vec![value.clone()]),
    }
}

/// The items of a mapping, or of an iterable of pairs.
pub(crate) fn items<'py>(value: &Any<'py>) -> PyResult<Vec<(String, Any<'py>)>> {
    if value.is_instance_of::<PyString>() {
        return Err(expected("a dict or a list of pairs", value));
    }
    let pairs = match value.getattr_opt(pyo3::intern!(value.py(), "items"))? {
        Some(items) => items.call0()?,
        None => value.clone(),
    };
    pairs.try_iter()?.map(|pair| pair?.extract()).collect()
}

/// Names and values as text. A list repeats its name, and `None` leaves it out.
pub(crate) fn pairs(value: &Any<'_>) -> PyResult<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    for (name, values) in items(value)? {
        for value in one_or_many(&values)?
            .iter()
            .filter(|value| !value.is_none())
        {
            let text = text(value).map_err(|error| naming(value.py(), &name, error))?;
            pairs.push((name.clone(), text));
        }
    }
    Ok(pairs)
}

/// A string as it is, and a number, a boolean or a date as JSON has it, without quotes.
pub(crate) fn text(value: &Any<'_>) -> PyResult<String> {
    if value.is_instance_of::<PyString>() {
        return value.extract();
    }
    let json = crate::json::dumps(value)?;
    match json.as_bytes().first() {
        Some(b'"') => serde_json::from_str(&json).map_err(invalid),
        Some(b'{' | b'[') => Err(expected("text or a number", value)),
        _ => Ok(json),
    }
}

/// Text as UTF-8, or bytes.
pub(crate) fn bytes(value: &Any<'_>) -> PyResult<Bytes> {
    match value.cast::<PyString>() {
        Ok(text) => Ok(Bytes::copy_from_slice(text.to_str()?.as_bytes())),
        Err(_) => match value.extract::<pyo3::pybacked::PyBackedBytes>() {
            Ok(bytes) => Ok(Bytes::copy_from_slice(&bytes)),
            Err(_) => Err(expected("bytes or text", value)),
        },
    }
}

pub(crate) fn header_map(value: &Any<'_>) -> PyResult<HeaderMap> {
    let mut headers = HeaderMap::new();
    // The messages leave out the text that was given, which may be a secret.
    for (name, value) in pairs(value)? {
        let name = HeaderName::try_from(name).map_err(invalid)?;
        let value = HeaderValue::try_from(value)
            .map_err(|_| invalid(format_args!("{name} has a line break or control character")))?;
        headers.try_append(name, value).map_err(invalid)?;
    }
    Ok(headers)
}

/// A `reqflow.Headers`.
pub(crate) fn to_headers<'py>(py: Python<'py>, headers: &HeaderMap) -> PyResult<Any<'py>> {
    let pairs = headers.iter();
    let pairs = pairs.map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_ref())));
    let class = py.import("reqflow._values")?.getattr("Headers")?;
    guarded::call(&class, (pairs.collect::<Vec<_>>(),))
}

/// Seconds, a `timedelta`, or text such as `"500ms"`.
pub(crate) fn duration(value: &Any<'_>) -> PyResult<Duration> {
    if value.is_instance_of::<PyString>() {
        parse::duration(value.extract()?).map_err(invalid)
    } else if value.is_instance_of::<pyo3::types::PyDelta>() {
        value.extract()
    } else {
        Duration::try_from_secs_f64(value.extract()?).map_err(invalid)
    }
}

pub(crate) fn timeout(value: &Any<'_>) -> PyResult<Duration> {
    let timeout = Some(duration(value)?).filter(|timeout| !timeout.is_zero());
    timeout.ok_or_else(|| invalid("a timeout of 0 would fail every request"))
}

/// Bytes, or text such as `"64M"`.
pub(crate) fn size(value: &Any<'_>) -> PyResult<u64> {
    match value.extract() {
        Ok(text) => parse::size(text).map_err(invalid),
        Err(_) => value.extract(),
    }
}

/// A `reqflow.Error`.
pub(crate) fn exception(py: Python<'_>, error: &reqflow::Error) -> PyErr {
    let fields = (
        format!("{error:#}"),
        error.kind().as_str(),
        error.may_have_run(),
        error.is_postponed(),
        error.retry_after().map(|wait| wait.as_secs_f64()),
        error.response().cloned().map(Response),
    );
    let made = guarded::call(&py.get_type::<Error>(), fields);
    made.map_or_else(|error| error, PyErr::from_value)
}

/// A user's function, which a client's thread calls.
pub(crate) struct Callback(Py<PyAny>);

impl Callback {
    pub(crate) fn new(function: &Any<'_>) -> PyResult<Self> {
        match function.is_callable() {
            true => Ok(Self(function.clone().unbind())),
            false => Err(expected("a function", function)),
        }
    }

    /// Gives the function to `call`, with the GIL. It gives `None` if the interpreter is exiting.
    pub(crate) fn try_call<T>(
        &self,
        call: impl FnOnce(&Any<'_>) -> PyResult<T>,
    ) -> Option<PyResult<T>> {
        Python::try_attach(|py| call(self.0.bind(py)))
    }

    /// Like [`try_call`](Self::try_call), but an exception is shown as unraisable, and fails the
    /// request as a panic in a Rust callback does.
    pub(crate) fn call<T>(&self, call: impl FnOnce(&Any<'_>) -> PyResult<Option<T>>) -> Option<T> {
        let result = Python::try_attach(|py| {
            let function = self.0.bind(py);
            call(function).map_err(|error| {
                let message = error.to_string();
                error.write_unraisable(py, Some(function));
                message
            })
        });
        result?.unwrap_or_else(|message| resume_unwind(Box::new(message)))
    }
}

/// A number of retries, or a function from the failures so far and the latest error to a wait.
pub(crate) fn retry(value: &Any<'_>) -> PyResult<Retry> {
    if !value.is_callable() && !value.is_instance_of::<PyBool>() {
        return value.extract().map(Retry::times);
    }
    let rule = Callback::new(value)?;
    Ok(Retry::custom(move |failures, error| {
        rule.call(|rule| {
            let wait = guarded::call(rule, (failures, exception(rule.py(), error)))?;
            (!wait.is_none()).then(|| duration(&wait)).transpose()
        })
    }))
}

/// A function from a reply to `None`, the name of a verdict, or that and a wait.
pub(crate) fn classifier(
    function: &Any<'_>,
) -> PyResult<impl Fn(&reqflow::Response) -> Option<Verdict> + use<>> {
    let classify = Callback::new(function)?;
    Ok(move |reply: &reqflow::Response| {
        classify.call(|classify| {
            let ruling = guarded::call(classify, (Response(reply.clone()),))?;
            (!ruling.is_none()).then(|| verdict(&ruling)).transpose()
        })
    })
}

fn verdict(ruling: &Any<'_>) -> PyResult<Verdict> {
    let (name, wait): (String, _) = match ruling.extract::<(String, Any<'_>)>() {
        Ok((name, wait)) => (name, Some(duration(&wait)?)),
        Err(_) => (ruling.extract()?, None),
    };
    Ok(match (name.as_str(), wait) {
        ("accept", None) => Verdict::Accept,
        ("fail", None) => Verdict::Fail,
        ("reject", None) => Verdict::Reject,
        ("unavailable", None) => Verdict::Unavailable,
        ("deny", None) => Verdict::Deny,
        ("retry", wait) => wait.map_or(Verdict::Retry, Verdict::RetryAfter),
        ("pushback", wait) => wait.map_or(Verdict::Pushback, Verdict::PushbackFor),
        _ => return Err(invalid(format_args!("{ruling:?} is not a verdict"))),
    })
}
