//! How a client's thread wakes a Python thread or an event loop, without the GIL.

use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{self, Context, Wake};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use pyo3::prelude::*;
use reqflow::{Spawner, Tokio};

/// The longest that a thread sleeps before Python gets to run its signal handlers.
pub(crate) const SIGNAL_CHECK: Duration = Duration::from_millis(20);

/// What a `poll` that answers `PENDING` will wake.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Waker(task::Waker);

impl Waker {
    pub(crate) fn context(&self) -> Context<'_> {
        Context::from_waker(&self.0)
    }
}

#[pymethods]
impl Waker {
    fn wake(&self) {
        self.0.wake_by_ref();
    }
}

/// On a client's thread, calls `wake` once the tasks that are ready have run; elsewhere, at once.
///
/// Python then gets all of a turn's replies together. Woken at the first, it would take the core
/// from the client for each one.
fn after_ready_tasks(wake: impl FnOnce() + Send + 'static) {
    /// A runtime that shuts down drops its tasks unrun.
    struct OnDrop<F: FnOnce()>(Option<F>);

    impl<F: FnOnce()> Drop for OnDrop<F> {
        fn drop(&mut self) {
            if let Some(wake) = self.0.take() {
                wake();
            }
        }
    }

    let wake = OnDrop(Some(wake));
    if let Some(runtime) = Tokio::try_current() {
        runtime.spawn(Box::pin(async move { drop(wake) }));
    }
}

/// Lets a thread sleep until it is woken.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Parker(Arc<Parking>);

#[derive(Default)]
struct Parking {
    is_woken: Mutex<bool>,
    woken: Condvar,
    /// Whether a wake is on its way.
    is_due: AtomicBool,
}

#[pymethods]
impl Parker {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }

    fn waker(&self) -> Waker {
        Waker(self.0.clone().into())
    }

    /// Sleeps without the GIL, until it is woken or it is time to check for signals.
    fn park(&self, py: Python<'_>) {
        py.detach(|| {
            let mut is_woken = self.0.is_woken.lock();
            if !*is_woken {
                self.0.woken.wait_for(&mut is_woken, SIGNAL_CHECK);
            }
            *is_woken = false;
        });
    }
}

impl Wake for Parking {
    fn wake(self: Arc<Self>) {
        if !self.is_due.swap(true, SeqCst) {
            after_ready_tasks(move || {
                self.is_due.store(false, SeqCst);
                *self.is_woken.lock() = true;
                self.woken.notify_all();
            });
        }
    }
}

/// A socket for an event loop to watch. It gets one byte for any number of wakes.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct WakeSocket(Arc<SocketPair>);

struct SocketPair {
    reader: UnixStream,
    writer: UnixStream,
    /// The tokens of the wakers that have been woken.
    woken: Mutex<Vec<Arc<Py<PyAny>>>>,
}

struct TokenWaker {
    pair: Arc<SocketPair>,
    token: Arc<Py<PyAny>>,
}

#[pymethods]
impl WakeSocket {
    #[new]
    fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        Ok(Self(Arc::new(SocketPair {
            reader,
            writer,
            woken: Mutex::default(),
        })))
    }

    fn fileno(&self) -> RawFd {
        self.0.reader.as_raw_fd()
    }

    /// A waker that has `take_woken` return `token`.
    fn waker(&self, token: Py<PyAny>) -> Waker {
        let (pair, token) = (self.0.clone(), Arc::new(token));
        Waker(Arc::new(TokenWaker { pair, token }).into())
    }

    /// The tokens of the wakers that were woken since the last call.
    fn take_woken(&self, py: Python<'_>) -> Vec<Py<PyAny>> {
        // An event loop may call with nothing to read.
        let _ = (&self.0.reader).read(&mut [0; 16]);
        let woken = std::mem::take(&mut *self.0.woken.lock());
        woken.iter().map(|token| token.clone_ref(py)).collect()
    }
}

impl Wake for TokenWaker {
    fn wake(self: Arc<Self>) {
        let mut woken = self.pair.woken.lock();
        woken.push(self.token.clone());
        let is_first = woken.len() == 1;
        drop(woken);
        if is_first {
            // The pair holds both ends, and has a byte or two in it at most.
            after_ready_tasks(move || drop((&self.pair.writer).write(&[0])));
        }
    }
}
