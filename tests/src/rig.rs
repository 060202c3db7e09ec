//! The pairs of transport and runtime, and a runtime that a test can watch and shut down.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Instant;
use std::{fmt, io};

use parking_lot::Mutex;
use reqflow::{
    Backend, BoxFuture, Dialer, RuntimeKind, Smol, Socket, Spawner, Tokio, TransportKind,
};
use smol::channel::{Receiver, Sender, bounded};

use crate::record::Gauge;

/// A transport on a runtime.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    /// The transport.
    pub transport: TransportKind,
    /// The runtime.
    pub runtime: RuntimeKind,
    multi_threaded: bool,
}

macro_rules! pairs {
    ($($name:ident: $transport:ident, $runtime:ident, $multi_threaded:literal;)*) => {$(
        #[doc = concat!(stringify!($transport), " on ", stringify!($runtime), ".")]
        pub fn $name() -> Self {
            Self {
                transport: TransportKind::$transport,
                runtime: RuntimeKind::$runtime,
                multi_threaded: $multi_threaded,
            }
        }
    )*};
}

impl Pair {
    pairs! {
        hyper_tokio: Hyper, Tokio, false;
        hyper_tokio_threads: Hyper, Tokio, true;
        hyper_smol: Hyper, Smol, false;
        isahc_tokio: Isahc, Tokio, false;
        isahc_smol: Isahc, Smol, false;
    }

    /// A new tokio runtime, with this pair's scheduler.
    pub fn tokio_runtime(self) -> tokio::runtime::Runtime {
        let mut builder = if self.multi_threaded {
            tokio::runtime::Builder::new_multi_thread()
        } else {
            tokio::runtime::Builder::new_current_thread()
        };
        builder.worker_threads(2).enable_all();
        builder.build().expect("tokio starts")
    }
}

/// A pair's runtime on a thread of its own, with its tasks counted. Dropping it shuts it down.
pub struct Rig {
    transport: TransportKind,
    watched: Watched,
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

trait Runtime: Spawner + Dialer {}

impl<T: Spawner + Dialer> Runtime for T {}

#[derive(Clone)]
struct Watched {
    runtime: Arc<dyn Runtime>,
    tasks: Arc<Gauge>,
    blocking_jobs: Arc<AtomicUsize>,
    /// Each of the next blocking jobs takes one, and waits for it to close.
    holds: Arc<Mutex<Vec<Receiver<()>>>>,
}

impl Rig {
    /// Starts the runtime.
    pub fn start(pair: Pair) -> Self {
        let (stop, stopped) = bounded(1);
        let stopped = async move { stopped.recv().await.unwrap_or(()) };
        let (runtime, thread): (Arc<dyn Runtime>, _) = if pair.runtime == RuntimeKind::Smol {
            let executor = Arc::new(smol::Executor::new());
            let smol = Arc::new(Smol::with_executor(&executor));
            (
                smol,
                thread::spawn(move || smol::block_on(executor.run(stopped))),
            )
        } else {
            let runtime = pair.tokio_runtime();
            let tokio = Arc::new(Tokio::new(runtime.handle().clone()));
            (tokio, thread::spawn(move || runtime.block_on(stopped)))
        };
        Self {
            transport: pair.transport,
            watched: Watched {
                runtime,
                tasks: Arc::default(),
                blocking_jobs: Arc::default(),
                holds: Arc::default(),
            },
            stop,
            thread: Some(thread),
        }
    }

    /// The pair's transport, on this runtime.
    pub fn backend(&self) -> Backend {
        Backend::new()
            .transport(self.transport)
            .run_on(self.watched.clone())
    }

    /// How many tasks are alive.
    pub fn tasks(&self) -> usize {
        self.watched.tasks.now.load(SeqCst)
    }

    /// How many blocking jobs, such as lookups, have been spawned.
    pub fn blocking_jobs(&self) -> usize {
        self.watched.blocking_jobs.load(SeqCst)
    }

    /// Makes the next `count` blocking jobs block their threads until the result is dropped.
    pub fn hold_blocking_jobs(&self, count: usize) -> impl Sized + use<> {
        let (release, hold) = bounded(1);
        *self.watched.holds.lock() = vec![hold; count];
        release
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.stop.close();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl fmt::Debug for Rig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rig").finish_non_exhaustive()
    }
}

impl Spawner for Watched {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        let alive = self.tasks.enter();
        self.runtime.spawn(Box::pin(async move {
            task.await;
            drop(alive);
        }));
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        let hold = self.holds.lock().pop();
        self.blocking_jobs.fetch_add(1, SeqCst);
        self.runtime.spawn_blocking(Box::new(move || {
            if let Some(hold) = hold {
                let _ = hold.recv_blocking();
            }
            job();
        }));
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        self.runtime.sleep_until(deadline)
    }

    fn now(&self) -> Instant {
        self.runtime.now()
    }
}

impl Dialer for Watched {
    fn dial(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        self.runtime.dial(address)
    }
}
