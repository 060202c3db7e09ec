//! The thread on which a blocking client's runtime runs.

use std::sync::mpsc;
use std::thread::{self, ThreadId};

use futures_channel::oneshot;

use crate::{Backend, BoxError, Error, ErrorKind, Observer, RuntimeKind};

/// Keeps the runtime running. It is an observer that observes nothing, because a client holds on
/// to its observers for exactly as long as it has work to run.
pub(super) struct Lease {
    thread: ThreadId,
    _held: oneshot::Sender<()>,
}

impl Observer for Lease {}

impl Lease {
    pub(super) fn thread(&self) -> ThreadId {
        self.thread
    }
}

/// Starts a runtime and puts `backend` on it.
///
/// The runtime is made and dropped on its own thread, which nobody joins, since neither is allowed
/// inside another runtime.
pub(super) fn start(kind: RuntimeKind, backend: Backend) -> Result<(Backend, Lease), Error> {
    let failed = |cause: BoxError| {
        Error::new(ErrorKind::InvalidRequest, "the runtime could not start").with_source(cause)
    };
    let (_held, released) = oneshot::channel();
    let (started, start) = mpsc::channel();
    let main = move || {
        let announce = |backend| drop(started.send(Ok(backend)));
        if let Err(error) = run(kind, backend, announce, released) {
            drop(started.send(Err(error)));
        }
    };
    let thread = thread::Builder::new().name("reqflow".into()).spawn(main);
    let thread = thread.map_err(|error| failed(error.into()))?.thread().id();
    let backend = start.recv().map_err(|error| failed(error.into()))?;
    Ok((backend.map_err(failed)?, Lease { thread, _held }))
}

fn run(
    kind: RuntimeKind,
    backend: Backend,
    announce: impl FnOnce(Backend),
    released: oneshot::Receiver<()>,
) -> Result<(), BoxError> {
    match kind {
        #[cfg(feature = "tokio")]
        RuntimeKind::Tokio => {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().build()?;
            announce(backend.run_on(crate::Tokio::new(runtime.handle().clone())));
            let _ = runtime.block_on(released);
        }
        #[cfg(feature = "smol")]
        RuntimeKind::Smol => {
            let executor = std::sync::Arc::new(smol::Executor::new());
            announce(backend.run_on(crate::Smol::with_executor(&executor)));
            let _ = smol::block_on(executor.run(released));
        }
        // Its feature is off, as building the client will say.
        #[cfg(not(all(feature = "tokio", feature = "smol")))]
        _ => {
            announce(backend);
            drop(released);
        }
    }
    Ok(())
}
