//! Users' functions that a client's thread calls: retry rules and classifiers.

use std::panic::resume_unwind;

use pyo3::prelude::*;
use pyo3::types::PyBool;
use reqflow::{Retry, Verdict};

use crate::convert::{Any, duration, exception, expected, invalid};
use crate::guarded;
use crate::response::Response;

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
