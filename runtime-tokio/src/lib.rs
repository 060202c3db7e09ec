//! Runs reqflow on [tokio], with either of its schedulers.

mod socket;

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Instant;

use reqflow_core::{BoxFuture, Dialer, Socket, Spawner, TCP_KEEPALIVE};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::runtime::Handle;

use crate::socket::TokioSocket;

/// A tokio runtime as a [`Spawner`] and a [`Dialer`], usable from any thread.
///
/// The clock is the runtime's own, so tests can pause it.
///
/// ```
/// use reqflow_core::Client;
/// use reqflow_runtime_tokio::Tokio;
///
/// # let transport = reqflow_core::BlockingTransport::new(|_| Ok(reqflow_core::http::Response::default()));
/// let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
/// let client = Client::builder(transport, Tokio::new(runtime.handle().clone())).build()?;
///
/// assert_eq!(runtime.block_on(client.send("https://example.com/"))?.status(), 200);
/// # Ok::<(), reqflow_core::BoxError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tokio {
    handle: Handle,
}

impl Tokio {
    /// The runtime behind `handle`, which must have its I/O and time drivers enabled.
    pub fn new(handle: Handle) -> Self {
        Self { handle }
    }

    /// The runtime that the caller is on, if any.
    pub fn try_current() -> Option<Self> {
        Handle::try_current().ok().map(Self::new)
    }
}

impl Spawner for Tokio {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.handle.spawn(task);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.handle.spawn_blocking(work);
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        let _context = self.handle.enter();
        Box::pin(tokio::time::sleep_until(deadline.into()))
    }

    fn now(&self) -> Instant {
        let _context = self.handle.enter();
        tokio::time::Instant::now().into_std()
    }
}

impl Dialer for Tokio {
    fn dial(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        let handle = self.handle.clone();
        Box::pin(async move {
            let mut connect = pin!(TcpStream::connect(address));
            // A socket belongs to the runtime that is current when `connect` is polled.
            let stream = poll_fn(|cx| {
                let _context = handle.enter();
                connect.as_mut().poll(cx)
            })
            .await?;
            stream.set_nodelay(true)?;
            let probes = TcpKeepalive::new()
                .with_time(TCP_KEEPALIVE)
                .with_interval(TCP_KEEPALIVE);
            SockRef::from(&stream).set_tcp_keepalive(&probes)?;
            Ok(Box::new(TokioSocket(stream)) as Box<dyn Socket>)
        })
    }
}
