//! What a child of `fork` must not touch.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// How many forks lie between the process that loaded the module and this one.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Tells the module that this process is a new child.
#[pyfunction]
pub(crate) fn note_fork() {
    GENERATION.fetch_add(1, Relaxed);
}

/// A value that relies on a thread. A child has neither the thread nor the right to close its
/// sockets, and its locks may be held for ever, so there the value is neither used nor dropped.
pub(crate) struct ProcessBound<T> {
    /// Taken only by `drop`.
    value: Option<T>,
    generation: u32,
}

impl<T> ProcessBound<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            value: Some(value),
            generation: GENERATION.load(Relaxed),
        }
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        let is_own = self.is_own();
        self.value.as_ref().filter(|_| is_own).ok_or_else(forked)
    }

    pub(crate) fn get_mut(&mut self) -> PyResult<&mut T> {
        let is_own = self.is_own();
        self.value.as_mut().filter(|_| is_own).ok_or_else(forked)
    }

    fn is_own(&self) -> bool {
        self.generation == GENERATION.load(Relaxed)
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        if !self.is_own() {
            std::mem::forget(self.value.take());
        }
    }
}

fn forked() -> PyErr {
    PyRuntimeError::new_err(
        "this was made before the process forked, and its thread, connections and limits stayed \
         with the parent; make a new Client or Throttle in each process",
    )
}
