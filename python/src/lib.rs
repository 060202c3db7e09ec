//! `reqflow._native`: conversions between Python's values and reqflow's.
//!
//! Each client works on a thread of its own, which takes the GIL only for a user's callback.
//! Nothing here waits for a request. Whatever can take time has a `poll` method, which answers at
//! once, and the package's Python code sleeps between polls, on a thread or on an event loop.

mod batch;
mod callback;
mod client;
mod convert;
mod fork;
mod guarded;
mod job;
mod json;
mod limits;
mod mock;
mod outcome;
mod poll;
mod request;
mod response;
mod table;
mod throttle;
mod wake;

use pyo3::prelude::*;

/// Requests are made on one thread and dropped on another, which glibc's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        batch::{Batch, Handle},
        client::Client,
        fork::note_fork,
        job::{Job, Run, command, options},
        json::{dumps, json_lines},
        mock::{Mock, Reply, Sent},
        outcome::Outcome,
        poll::{Call, PendingType},
        request::Request,
        response::{Body, Response},
        table::{Table, split_object},
        throttle::{Permit, Throttle},
        wake::{Parker, WakeSocket, Waker},
    };

    #[pymodule_export]
    const PENDING: crate::poll::Pending = crate::poll::Pending;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
