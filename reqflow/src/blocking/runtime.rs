//! The thread on which a blocking client's runtime runs.

use std::num::NonZero;
use std::sync::mpsc;
use std::thread::{self, ThreadId};

use futures_channel::oneshot;

use crate::runtime::not_started;
use crate::{Backend, Error, Observer, Runtime};

/// Keeps the runtime running. It is an observer that observes nothing, because a client holds on
/// to its observers for exactly as long as it has work to run.
pub(super) struct KeepRunning {
    thread: ThreadId,
    _held: oneshot::Sender<()>,
}

impl Observer for KeepRunning {}

impl KeepRunning {
    pub(super) fn thread(&self) -> ThreadId {
        self.thread
    }
}

/// Starts a runtime and puts `backend` on it.
///
/// The runtime is made and dropped on its own thread, which nobody joins, since neither is allowed
/// inside another runtime.
pub(super) fn start(backend: Backend) -> Result<(Backend, KeepRunning), Error> {
    let (_held, released) = oneshot::channel();
    let (started, start) = mpsc::channel();
    let main = move || match Runtime::new(backend.named_runtime(), NonZero::<usize>::MIN) {
        Ok(runtime) => {
            drop(started.send(Ok(runtime.host(backend))));
            let _ = runtime.run(released);
        }
        Err(error) => drop(started.send(Err(error))),
    };
    let thread = thread::Builder::new().name("reqflow".into()).spawn(main);
    let thread = thread.map_err(not_started)?.thread().id();
    let backend = start.recv().map_err(not_started)?;
    Ok((backend?, KeepRunning { thread, _held }))
}
