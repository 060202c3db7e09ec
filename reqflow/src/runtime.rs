//! Starting a runtime, for a program that has none.

use std::fmt;
use std::num::NonZero;

use crate::{Backend, BoxError, Error, ErrorKind, RuntimeKind};

/// A new runtime of either kind, for a program that chooses between them as it runs.
///
/// Do not make or drop one inside another runtime. A [blocking client](crate::blocking) has no such
/// rule, and is the simpler choice where one thread is enough.
///
/// ```
/// # use reqflow::testing::{Mock, Reply};
/// use std::num::NonZero;
/// use reqflow::{Backend, Runtime};
///
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// let runtime = Runtime::new(None, NonZero::<usize>::MIN)?;
/// let builder = runtime.host(Backend::new()).builder();
/// # let builder = builder.wrap(|_| mock);
/// let client = builder.build()?;
///
/// let reply = runtime.run(async move { client.send("https://example.com/").await })?;
/// assert_eq!(reply.status(), 200);
/// # Ok::<(), reqflow::BoxError>(())
/// ```
pub struct Runtime(Kind);

enum Kind {
    #[cfg(feature = "tokio")]
    Tokio(tokio::runtime::Runtime),
    /// Its other threads end when the sender is dropped.
    #[cfg(feature = "smol")]
    Smol(
        std::sync::Arc<smol::Executor<'static>>,
        smol::channel::Sender<()>,
    ),
}

#[cfg_attr(
    not(any(feature = "tokio", feature = "smol")),
    expect(unused_variables)
)]
impl Runtime {
    /// Starts a runtime of this `kind`; by default tokio if that feature is on, else smol. With one
    /// thread, it works only on the thread that calls [`run`](Self::run).
    pub fn new(kind: Option<RuntimeKind>, threads: NonZero<usize>) -> Result<Self, Error> {
        let default = if cfg!(feature = "tokio") {
            RuntimeKind::Tokio
        } else {
            RuntimeKind::Smol
        };
        match kind.unwrap_or(default) {
            RuntimeKind::Tokio => cfg_select! {
                feature = "tokio" => start_tokio(threads.get()).map(Self).map_err(not_started),
                _ => Err(crate::backend::not_enabled("tokio")),
            },
            RuntimeKind::Smol => cfg_select! {
                feature = "smol" => start_smol(threads.get()).map(Self).map_err(not_started),
                _ => Err(crate::backend::not_enabled("smol")),
            },
        }
    }

    /// Puts `backend` on this runtime.
    pub fn host(&self, backend: Backend) -> Backend {
        match self.0 {
            #[cfg(feature = "tokio")]
            Kind::Tokio(ref runtime) => backend.run_on(crate::Tokio::new(runtime.handle().clone())),
            #[cfg(feature = "smol")]
            Kind::Smol(ref executor, _) => backend.run_on(crate::Smol::with_executor(executor)),
        }
    }

    /// Runs `task` to its end, and leaves behind whatever else still runs, such as a slow lookup.
    pub fn run<T: Send + 'static>(self, task: impl Future<Output = T> + Send + 'static) -> T {
        match self.0 {
            #[cfg(feature = "tokio")]
            Kind::Tokio(runtime) => {
                // As a task, it is woken without a system call.
                let ended = runtime.block_on(runtime.spawn(task));
                runtime.shutdown_background();
                ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
            }
            #[cfg(feature = "smol")]
            Kind::Smol(executor, _threads) => smol::block_on(executor.run(executor.spawn(task))),
        }
    }
}

pub(crate) fn not_started(cause: impl Into<BoxError>) -> Error {
    Error::new(ErrorKind::InvalidRequest, "the runtime could not start").with_source(cause)
}

#[cfg(feature = "tokio")]
fn start_tokio(threads: usize) -> std::io::Result<Kind> {
    let mut builder = match threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    Ok(Kind::Tokio(
        builder.worker_threads(threads).enable_all().build()?,
    ))
}

#[cfg(feature = "smol")]
fn start_smol(threads: usize) -> std::io::Result<Kind> {
    let executor = std::sync::Arc::new(smol::Executor::new());
    let (held, released) = smol::channel::bounded(1);
    for _ in 1..threads {
        let (executor, released) = (executor.clone(), released.clone());
        std::thread::Builder::new().spawn(move || smol::block_on(executor.run(released.recv())))?;
    }
    Ok(Kind::Smol(executor, held))
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").finish_non_exhaustive()
    }
}
