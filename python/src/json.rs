//! Python's values as JSON.

use std::io::Write;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::convert::{Any, expected, invalid, naming};
use crate::guarded;

/// Deep enough for any real value, and shallow enough for a thread's stack.
const MAX_DEPTH: usize = 200;

/// `value` as compact JSON, in which NaN is `null` and an integer has all its digits.
#[pyfunction]
pub(crate) fn dumps(value: &Any<'_>) -> PyResult<String> {
    let mut json = Vec::new();
    write(value, 0, &mut json)?;
    String::from_utf8(json).map_err(invalid)
}

/// A line of JSON for each of `rows`: a mapping, or a URL, or with `names` a tuple of their values.
#[pyfunction]
#[pyo3(signature = (rows, names=None))]
pub(crate) fn json_lines<'py>(
    rows: &Any<'py>,
    names: Option<Vec<Any<'py>>>,
) -> PyResult<Bound<'py, PyBytes>> {
    let mut lines = Vec::new();
    for row in rows.try_iter()? {
        let row = row?;
        match &names {
            Some(names) => {
                write_object(
                    names.iter().cloned().zip(row.cast::<PyTuple>()?),
                    0,
                    &mut lines,
                )?;
                lines.push(b'\n');
            }
            None => write_row(&row, &mut lines)?,
        }
    }
    Ok(PyBytes::new(rows.py(), &lines))
}

/// Adds a line for `row`, which is a mapping or a URL.
pub(crate) fn write_row(row: &Any<'_>, out: &mut Vec<u8>) -> PyResult<()> {
    let start = out.len();
    if row.is_instance_of::<PyString>() {
        let name = pyo3::intern!(row.py(), "url").clone().into_any();
        write_object([(name, row.clone())], 0, out)?;
    } else {
        write(row, 0, out)?;
    }
    out.push(b'\n');
    match out[start] {
        b'{' => Ok(()),
        _ => Err(expected("a dict or a URL for each row", row)),
    }
}

fn write(value: &Any<'_>, depth: usize, out: &mut Vec<u8>) -> PyResult<()> {
    if depth > MAX_DEPTH {
        return Err(invalid("it holds itself, or is nested too deeply"));
    }
    if let Ok(text) = value.cast::<PyString>() {
        scalar(text.to_str()?, out)
    } else if value.is_none() {
        scalar((), out)
    } else if let Ok(truth) = value.cast::<PyBool>() {
        scalar(truth.is_true(), out)
    } else if value.is_instance_of::<PyInt>() {
        match value.extract::<i64>() {
            Ok(number) => scalar(number, out),
            Err(_) => Ok(write!(
                out,
                "{}",
                value.call_method1("__format__", ("d",))?
            )?),
        }
    } else if let Ok(number) = value.cast::<PyFloat>() {
        match number.value() {
            number if number.is_infinite() => Err(invalid("JSON cannot hold infinity")),
            number => scalar(number, out),
        }
    } else if let Ok(members) = value.cast::<PyDict>() {
        write_object(members, depth, out)
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        out.push(b'[');
        for (index, element) in value.try_iter()?.enumerate() {
            out.extend((index > 0).then_some(b','));
            write(&element?, depth + 1, out)?;
        }
        out.push(b']');
        Ok(())
    } else {
        static SIMPLIFY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let simplify = SIMPLIFY.import(value.py(), "reqflow._json", "simplify")?;
        let simpler = guarded::call(simplify, (value,))?;
        match simpler.cast::<PyBytes>() {
            Ok(json) => Ok(out.write_all(json.as_bytes())?),
            Err(_) => write(&simpler, depth + 1, out),
        }
    }
}

fn write_object<'py>(
    members: impl IntoIterator<Item = (Any<'py>, Any<'py>)>,
    depth: usize,
    out: &mut Vec<u8>,
) -> PyResult<()> {
    out.push(b'{');
    for (index, (name, value)) in members.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        scalar(crate::convert::text(&name)?, out)?;
        out.push(b':');
        write(&value, depth + 1, out).map_err(|error| match depth {
            0 => naming(name.py(), &name, error),
            _ => error,
        })?;
    }
    out.push(b'}');
    Ok(())
}

fn scalar(value: impl serde::Serialize, out: &mut Vec<u8>) -> PyResult<()> {
    serde_json::to_writer(out, &value).map_err(invalid)
}
