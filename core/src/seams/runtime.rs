//! The seams to an async runtime.

use std::io;
use std::net::SocketAddr;
#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::BufMut;
use futures_util::future::BoxFuture;
use futures_util::io::{AsyncRead, AsyncWrite};

/// All that the client needs of an async runtime: tasks, threads and a clock.
///
/// Every method can be called from any thread, inside the runtime or not. A runtime that has shut
/// down drops what it is given, which is how the client learns of it.
///
/// ```
/// use std::{thread, time::Instant};
/// use futures_executor::block_on;
/// use reqflow_core::testing::{Mock, Reply};
/// use reqflow_core::{BoxFuture, Client, Spawner};
///
/// /// The simplest runtime: a thread for each task.
/// struct Threads;
///
/// impl Spawner for Threads {
///     fn spawn(&self, task: BoxFuture<'static, ()>) {
///         thread::spawn(|| block_on(task));
///     }
///
///     fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
///         thread::spawn(work);
///     }
///
///     fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
///         Box::pin(futures_timer::Delay::new(deadline - self.now()))
///     }
///
///     fn now(&self) -> Instant {
///         Instant::now()
///     }
/// }
///
/// let client = Client::builder(Mock::new().on("https://", [Reply::ok("hello")]), Threads).build()?;
/// assert_eq!(block_on(client.send("https://example.com/"))?.text()?, "hello");
/// # Ok::<(), reqflow_core::Error>(())
/// ```
pub trait Spawner: Send + Sync + 'static {
    /// Runs `task` to its end in the background.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Runs `work` on a thread where it may block.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>);

    /// Completes once [`now`](Self::now) has reached `deadline`.
    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()>;

    /// The time, which never goes back.
    fn now(&self) -> Instant;
}

impl<T: Spawner + ?Sized> Spawner for Arc<T> {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        (**self).spawn(task);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        (**self).spawn_blocking(work);
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        (**self).sleep_until(deadline)
    }

    fn now(&self) -> Instant {
        (**self).now()
    }
}

/// How long a connection is silent before TCP probes it, and the time between probes.
///
/// NATs and firewalls forget a connection that is silent for as little as a minute.
pub const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

/// Opens TCP streams on a runtime, for transports that do their own HTTP.
pub trait Dialer: Send + Sync + 'static {
    /// Connects to `address`, with Nagle's algorithm off and [`TCP_KEEPALIVE`] on. Dropping the
    /// future gives up.
    fn dial(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<Box<dyn Socket>>>;
}

impl<T: Dialer + ?Sized> Dialer for Arc<T> {
    fn dial(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        (**self).dial(address)
    }
}

/// An open stream of bytes.
///
/// A read into an empty buffer takes nothing, and asks the system itself rather than the reactor:
/// it is ready if bytes or the end of the stream are waiting, and otherwise pending. That is how a
/// transport sees that a connection has closed, before it sends on it.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {
    /// Reads straight into `buffer`, which has room but may be uninitialised, and gives the count.
    /// `None` if this stream cannot, which costs its reader a copy.
    fn poll_read_buf(
        &mut self,
        _cx: &mut Context<'_>,
        _buffer: &mut dyn BufMut,
    ) -> Option<Poll<io::Result<usize>>> {
        None
    }

    /// The system's socket, if sending to it is the same as writing to this stream. A transport
    /// can then check many for a close, or send to many, in one system call. A stream that alters or
    /// watches writes, or reads ahead, has none.
    #[cfg(unix)]
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
