//! The async runtime that the options choose.

use anyhow::Result;
use reqflow::Backend;

use crate::options::{ConnectionOptions, RuntimeName};

#[cfg(not(any(feature = "tokio", feature = "smol")))]
compile_error!("reqflow-cli needs a runtime: turn on its `tokio` or `smol` feature");

pub(crate) enum Runtime {
    #[cfg(feature = "tokio")]
    Tokio(tokio::runtime::Runtime),
    #[cfg(feature = "smol")]
    Smol(std::sync::Arc<smol::Executor<'static>>),
}

impl Runtime {
    pub(crate) fn new(options: &ConnectionOptions) -> Result<Self> {
        let default = if cfg!(feature = "tokio") {
            RuntimeName::Tokio
        } else {
            RuntimeName::Smol
        };
        let threads = usize::from(options.threads);
        match options.runtime.unwrap_or(default) {
            #[cfg(feature = "tokio")]
            RuntimeName::Tokio => {
                let mut builder = match threads {
                    1 => tokio::runtime::Builder::new_current_thread(),
                    _ => tokio::runtime::Builder::new_multi_thread(),
                };
                Ok(Self::Tokio(
                    builder.worker_threads(threads).enable_all().build()?,
                ))
            }
            #[cfg(feature = "smol")]
            RuntimeName::Smol => {
                let executor = std::sync::Arc::new(smol::Executor::new());
                for _ in 1..threads {
                    let executor = executor.clone();
                    let work = move || smol::block_on(executor.run(std::future::pending::<()>()));
                    std::thread::Builder::new().spawn(work)?;
                }
                Ok(Self::Smol(executor))
            }
            #[cfg(not(feature = "tokio"))]
            RuntimeName::Tokio => {
                anyhow::bail!("this build of reqflow has no tokio; turn on its \"tokio\" feature")
            }
            #[cfg(not(feature = "smol"))]
            RuntimeName::Smol => {
                anyhow::bail!("this build of reqflow has no smol; turn on its \"smol\" feature")
            }
        }
    }

    pub(crate) fn backend(&self) -> Backend {
        match self {
            #[cfg(feature = "tokio")]
            Self::Tokio(runtime) => {
                Backend::new().run_on(reqflow::Tokio::new(runtime.handle().clone()))
            }
            #[cfg(feature = "smol")]
            Self::Smol(executor) => Backend::new().run_on(reqflow::Smol::with_executor(executor)),
        }
    }

    /// Runs `task` to its end, and leaves behind whatever else still runs, such as a slow lookup.
    pub(crate) fn run<T: Send + 'static>(
        self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        match self {
            #[cfg(feature = "tokio")]
            Self::Tokio(runtime) => {
                // As a task, it is woken without a system call.
                let result = runtime.block_on(runtime.spawn(task));
                runtime.shutdown_background();
                Ok(result?)
            }
            #[cfg(feature = "smol")]
            Self::Smol(executor) => Ok(smol::block_on(executor.run(executor.spawn(task)))),
        }
    }
}
