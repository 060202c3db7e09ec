//! What a request holds of the pool. Dropping any of it settles the account.

use std::sync::{Arc, Weak};

use super::Pool;
use super::ids::{HostId, LinkId};
use super::link::Ending;
use super::state::{Miss, State};
use crate::connection::{Capacity, Http1, Http2};

/// The use of an open connection for one exchange.
pub(crate) enum Lease {
    Http1(Http1Lease),
    Http2(StreamLease),
}

/// An HTTP/1 connection, which closes unless it is put back.
pub(crate) struct Http1Lease {
    pool: Arc<Pool>,
    host: HostId,
    /// `None` only while the lease is being dropped.
    connection: Option<Box<Http1>>,
}

impl Http1Lease {
    pub(super) fn new(pool: Arc<Pool>, host: HostId, connection: Box<Http1>) -> Self {
        Self {
            pool,
            host,
            connection: Some(connection),
        }
    }

    pub(crate) fn connection(&mut self) -> &mut Http1 {
        self.connection.as_mut().expect("the lease is alive")
    }

    /// Offers the connection for reuse, if it can take another request.
    pub(crate) fn put_back(mut self) {
        if let Some(connection) = self.connection.take_if(|connection| connection.is_ready()) {
            let now = self.pool.spawner.now();
            self.pool
                .update(|state| state.put_back(self.host, connection, now));
        }
    }
}

impl Drop for Http1Lease {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            drop(connection);
            self.pool.update(|state| state.closed_socket(self.host));
        }
    }
}

/// A place for one stream on an HTTP/2 connection.
pub(crate) struct StreamLease {
    pool: Arc<Pool>,
    link: (HostId, LinkId),
    /// `None` only while the lease is being dropped.
    connection: Option<Arc<Http2>>,
    /// What the pool hears if the lease is dropped now.
    pub(crate) ending: Ending,
}

impl StreamLease {
    pub(super) fn new(pool: Arc<Pool>, link: (HostId, LinkId), connection: Arc<Http2>) -> Self {
        Self {
            pool,
            link,
            connection: Some(connection),
            ending: Ending::Unused,
        }
    }

    pub(crate) fn connection(&self) -> &Http2 {
        self.connection.as_ref().expect("the lease is alive")
    }
}

impl Drop for StreamLease {
    fn drop(&mut self) {
        // If the pool lets go of the connection, it must close before its socket is given away.
        self.connection = None;
        let now = || self.pool.spawner.now();
        self.pool
            .update(|state| state.end_stream(self.link, self.ending, now));
    }
}

/// Leave to open one connection.
pub(crate) struct Dial {
    pool: Arc<Pool>,
    host: HostId,
    /// What the pool hears if this is dropped now. `None` once the connection is open.
    miss: Option<Miss>,
}

impl Dial {
    pub(super) fn new(pool: Arc<Pool>, host: HostId) -> Self {
        Self {
            pool,
            host,
            miss: Some(Miss::Abandoned),
        }
    }

    pub(crate) fn opened_http1(mut self, connection: Box<Http1>) -> Http1Lease {
        self.miss = None;
        self.pool.update(|state| state.opened_http1(self.host));
        Http1Lease::new(self.pool.clone(), self.host, connection)
    }

    pub(crate) fn opened_http2(mut self, connection: Arc<Http2>) -> (StreamLease, Reporter) {
        self.miss = None;
        let add = |state: &mut State| state.opened_http2(self.host, connection.clone());
        let link = (self.host, self.pool.update(add));
        let pool = Arc::downgrade(&self.pool);
        let lease = StreamLease::new(self.pool.clone(), link, connection);
        (lease, Reporter { pool, link })
    }

    pub(crate) fn missed(mut self, miss: Miss) {
        self.miss = Some(miss);
    }
}

impl Drop for Dial {
    fn drop(&mut self) {
        if let Some(miss) = self.miss {
            self.pool.update(|state| state.missed(self.host, miss));
        }
    }
}

/// Leave for a dial to hold one more socket, while it races two addresses.
pub(crate) struct ExtraSocket(pub(super) Arc<Pool>);

impl Drop for ExtraSocket {
    fn drop(&mut self) {
        self.0.update(State::return_extra_socket);
    }
}

/// How the task that runs an HTTP/2 connection informs the pool. Dropping it retires the connection.
pub(crate) struct Reporter {
    pool: Weak<Pool>,
    link: (HostId, LinkId),
}

impl Reporter {
    pub(crate) fn report(&self, capacity: Capacity) {
        if let Some(pool) = self.pool.upgrade() {
            pool.update(|state| state.report(self.link, capacity));
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.report(Capacity::NoMore);
    }
}
