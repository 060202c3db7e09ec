//! The pool: connections for reuse, within a cap on sockets.

mod host;
mod idle;
mod ids;
mod lease;
mod link;
mod state;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::future::{AbortHandle, abortable};
use parking_lot::Mutex;
use reqflow_core::{Error, ErrorKind, Spawner, TransportConfig, TransportError};

pub(crate) use lease::{Dial, ExtraSocket, Http1Lease, Lease, StreamLease};
pub(crate) use link::Ending;
pub(crate) use state::Miss;

use crate::connection::Http1;
use crate::habits::Advice;
use crate::origin::Address;
use crate::stake::Stake;
use crate::tcp::Tcp;
use ids::{HostId, WaiterId};
use state::{Chore, Grant, State};

/// A connection that fell idle this recently has only just been read.
const JUST_NOW: Duration = Duration::from_micros(50);

pub(crate) struct Pool {
    state: Mutex<State>,
    spawner: Arc<dyn Spawner>,
    expiry: Mutex<Option<AbortHandle>>,
}

pub(crate) enum Checkout {
    Open(Lease),
    Dial(Dial),
}

impl Pool {
    pub(crate) fn new(
        spawner: Arc<dyn Spawner>,
        config: &TransportConfig,
    ) -> Result<Arc<Self>, Error> {
        if config.max_sockets == 0 {
            let message = "max_sockets must be at least 1";
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        Ok(Arc::new(Self {
            state: Mutex::new(State::new(config.max_sockets, config.http1_only)),
            spawner,
            expiry: Mutex::default(),
        }))
    }

    /// Waits for a live connection to `address`, or for leave to open one.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future gives up its place in line, and passes on anything that it was given.
    pub(crate) async fn checkout(
        self: &Arc<Self>,
        address: Address<'_>,
        stake: Stake,
    ) -> Result<Checkout, TransportError> {
        loop {
            let (host, grant) = self.update(|state| state.request(address));
            let grant = match grant {
                Ok(grant) => grant,
                Err(waiter_id) => self.wait(host, waiter_id).await,
            };
            match grant {
                Grant::Http1(connection, since) => {
                    let mut lease = Http1Lease::new(self.clone(), host, connection);
                    if self.is_usable(lease.connection(), since, stake).await {
                        return Ok(Checkout::Open(Lease::Http1(lease)));
                    }
                }
                Grant::Stream(link, connection, since) => {
                    let mut lease = StreamLease::new(self.clone(), (host, link), connection);
                    let connection = lease.connection();
                    let idle = since.map(|since| self.spawner.now() - since);
                    let survives_close = stake == Stake::Repeatable;
                    if !connection.history.is_outdated()
                        && idle.is_none_or(|idle| is_open(connection.tcp(), idle, survives_close))
                    {
                        return Ok(Checkout::Open(Lease::Http2(lease)));
                    }
                    lease.ending = Ending::Closed;
                }
                Grant::Dial => return Ok(Checkout::Dial(Dial::new(self.clone(), host))),
                Grant::TimedOut => {
                    let message = format!("connecting to {} timed out", address.host_and_port());
                    return Err(TransportError::new(ErrorKind::Connect, message));
                }
            }
        }
    }

    /// How many sockets are being opened or used.
    pub(crate) fn in_use(&self) -> usize {
        self.state.lock().in_use()
    }

    /// How many requests have an HTTP/2 stream, or wait for a connection.
    pub(crate) fn load(&self) -> usize {
        self.state.lock().load()
    }

    pub(crate) fn extra_socket(self: &Arc<Self>) -> Option<ExtraSocket> {
        self.update(State::take_extra_socket)
            .then(|| ExtraSocket(self.clone()))
    }

    /// Closes every idle connection, and says whether there were any.
    pub(crate) fn close_idle(self: &Arc<Self>) -> bool {
        self.update(State::close_idle)
    }

    /// Closes the idle connections, and from now on each one that falls idle.
    pub(crate) fn close(self: &Arc<Self>) {
        self.update(State::close);
        if let Some(task) = self.expiry.lock().take() {
            task.abort();
        }
    }

    /// Whether a connection that has been idle `since` then can take a request. If its server may
    /// be about to close it, this waits to see.
    async fn is_usable(&self, connection: &mut Http1, since: Instant, stake: Stake) -> bool {
        let survives_close = stake != Stake::Committed;
        loop {
            let now = self.spawner.now();
            let is_open =
                connection.is_ready() && is_open(connection.tcp(), now - since, survives_close);
            let history = &mut connection.history;
            match history.advise(is_open, stake == Stake::Repeatable, since, now) {
                Advice::Use => return true,
                Advice::Close => return false,
                Advice::Wait(time) => self.spawner.sleep_until(now + time).await,
            }
        }
    }

    async fn wait(self: &Arc<Self>, host: HostId, waiter_id: WaiterId) -> Grant {
        let mut waiter = Waiter {
            pool: self,
            host,
            waiter_id: Some(waiter_id),
        };
        let grant = poll_fn(|cx| {
            let grant = self.update(|state| state.collect(host, waiter_id, cx.waker()));
            grant.map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        waiter.waiter_id.take();
        grant
    }

    /// Changes the state, then does what that calls for. A wake or a drop may come back here, so
    /// neither happens under the lock.
    fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if !state.chores.is_empty() {
            let chores = std::mem::take(&mut state.chores);
            drop(state);
            self.do_chores(chores);
        }
        result
    }

    /// Keeps their order, in which a socket closes before its successor is woken.
    fn do_chores(self: &Arc<Self>, chores: Vec<Chore>) {
        for chore in chores {
            match chore {
                Chore::Close(connection) => drop(connection),
                Chore::Wake(waker) => waker.wake(),
                Chore::StartExpiry => self.start_expiry(),
            }
        }
    }

    /// Starts the task that closes idle connections as they expire. It ends when there are none.
    fn start_expiry(self: &Arc<Self>) {
        let pool = self.clone();
        let (task, handle) = abortable(async move {
            while let Some(next) = pool.update(|state| state.expire(pool.spawner.now())) {
                pool.spawner.sleep_until(next).await;
            }
        });
        *self.expiry.lock() = Some(handle);
        self.spawner.spawn(Box::pin(async {
            let _ = task.await;
        }));
    }
}

/// Asks the system about an idle connection, since the runtime may not have seen it close.
///
/// The call is saved only where a close is unlikely, and the request would survive one.
fn is_open(tcp: &Tcp, idle: Duration, survives_close: bool) -> bool {
    (survives_close && idle < JUST_NOW) || tcp.is_quiet()
}

/// A place in line, given up if it is dropped with its id.
struct Waiter<'a> {
    pool: &'a Arc<Pool>,
    host: HostId,
    waiter_id: Option<WaiterId>,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let Some(waiter_id) = self.waiter_id else {
            return;
        };
        let (pool, host) = (self.pool.clone(), self.host);
        match pool.update(|state| state.leave(host, waiter_id)) {
            Some(Grant::Http1(connection, _)) => Http1Lease::new(pool, host, connection).put_back(),
            Some(Grant::Stream(link, connection, _)) => {
                drop(StreamLease::new(pool, (host, link), connection));
            }
            Some(Grant::Dial) => drop(Dial::new(pool, host)),
            Some(Grant::TimedOut) | None => {}
        }
    }
}
