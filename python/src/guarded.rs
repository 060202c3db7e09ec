//! Running Python code from Rust, on a thread that may outlive the interpreter.
//!
//! Before 3.14, an exiting interpreter ends any other thread that asks for the GIL, by unwinding its
//! stack. That aborts the process if it reaches PyO3's frames. So these calls park the thread for
//! good in the first Rust frame, as PyO3 does where it takes the GIL itself.

#![expect(unsafe_code, reason = "PyO3 declares that these calls never unwind")]

use std::hint::black_box;
use std::{mem, thread};

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyTuple};

use crate::convert::Any;

type Object = *mut PyObject;

/// `function(*arguments)`.
pub(crate) fn call<'py>(
    function: &Any<'py>,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
) -> PyResult<Any<'py>> {
    type Declared = unsafe extern "C" fn(Object, Object) -> Object;
    type Unwinding = unsafe extern "C-unwind" fn(Object, Object) -> Object;
    let arguments = arguments.into_pyobject(function.py())?;
    // SAFETY: The two types differ only in that one may unwind. The thread has the GIL, both
    // objects are alive, and the result is a new reference or null.
    unsafe {
        let call = mem::transmute::<Declared, Unwinding>(ffi::PyObject_CallObject);
        let result = or_park(call, |call| call(function.as_ptr(), arguments.as_ptr()));
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}

/// `next(iterator)`, or `None` at its end.
pub(crate) fn next<'py>(iterator: &Bound<'py, PyIterator>) -> PyResult<Option<Any<'py>>> {
    type Declared = unsafe extern "C" fn(Object) -> Object;
    type Unwinding = unsafe extern "C-unwind" fn(Object) -> Object;
    let py = iterator.py();
    // SAFETY: As in `call`.
    let item = unsafe {
        let next = mem::transmute::<Declared, Unwinding>(ffi::PyIter_Next);
        Bound::from_owned_ptr_or_opt(py, or_park(next, |next| next(iterator.as_ptr())))
    };
    match item {
        Some(item) => Ok(Some(item)),
        None => PyErr::take(py).map_or(Ok(None), Err),
    }
}

/// Gives `function` to `call`, and never returns if that unwinds.
fn or_park<F>(function: F, call: impl FnOnce(F) -> Object) -> Object {
    struct Park;

    impl Drop for Park {
        fn drop(&mut self) {
            loop {
                thread::park();
            }
        }
    }

    let guard = Park;
    // An optimiser that knew the function would go by PyO3's declaration, and leave the guard out.
    let result = call(black_box(function));
    mem::forget(guard);
    result
}
