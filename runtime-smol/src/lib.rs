//! Runs reqflow on [smol], with its global executor or one of yours.

mod socket;

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Weak};
use std::time::Instant;

use reqflow_core::{BoxFuture, Dialer, Socket, Spawner, TCP_KEEPALIVE};
use smol::{Async, Executor, Timer};
use socket2::{SockRef, TcpKeepalive};

use crate::socket::SmolSocket;

/// smol as a [`Spawner`] and a [`Dialer`], usable from any thread.
///
/// ```
/// use std::sync::Arc;
/// use reqflow_core::Client;
/// use reqflow_runtime_smol::Smol;
///
/// # let transport = reqflow_core::BlockingTransport::new(|_| Ok(reqflow_core::http::Response::default()));
/// let executor = Arc::new(smol::Executor::new());
/// let client = Client::builder(transport, Smol::with_executor(&executor)).build()?;
///
/// let reply = smol::block_on(executor.run(client.send("https://example.com/")))?;
/// assert_eq!(reply.status(), 200);
/// # Ok::<(), reqflow_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Smol {
    /// Weak, because the executor's own tasks hold this value.
    executor: Option<Weak<Executor<'static>>>,
}

impl Smol {
    /// Runs tasks on smol's global executor, which has one thread unless `SMOL_THREADS` is set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs tasks on `executor`, which you keep running. Dropping it shuts this runtime down.
    pub fn with_executor(executor: &Arc<Executor<'static>>) -> Self {
        Self {
            executor: Some(Arc::downgrade(executor)),
        }
    }
}

impl Spawner for Smol {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        match self.executor.as_ref().map(Weak::upgrade) {
            None => smol::spawn(task).detach(),
            Some(Some(executor)) => executor.spawn(task).detach(),
            Some(None) => drop(task),
        }
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        smol::unblock(work).detach();
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            Timer::at(deadline).await;
        })
    }

    fn now(&self) -> Instant {
        Instant::now()
    }
}

impl Dialer for Smol {
    fn dial(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let stream = Async::<TcpStream>::connect(address).await?;
            stream.get_ref().set_nodelay(true)?;
            let probes = TcpKeepalive::new()
                .with_time(TCP_KEEPALIVE)
                .with_interval(TCP_KEEPALIVE);
            SockRef::from(&stream).set_tcp_keepalive(&probes)?;
            Ok(Box::new(SmolSocket::new(stream)) as Box<dyn Socket>)
        })
    }
}
