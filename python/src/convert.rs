//! The small values that cross the boundary: keywords, durations, pairs, headers and errors.

use std::fmt::Display;
use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use reqflow::Bytes;
use reqflow::http::{HeaderMap, HeaderName, HeaderValue};
use reqflow::job::parse;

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
