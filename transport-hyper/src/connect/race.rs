//! Racing a host's addresses, so that a dead one costs a moment and not a timeout (RFC 8305).

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{self, Either, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use reqflow_core::{Dialer, Socket, Spawner};

use crate::failure::is_out_of_files;
use crate::pool::Pool;

/// How long an address has to itself before the next joins in.
const HEAD_START: Duration = Duration::from_millis(250);

/// A host's addresses, with the two families taking turns.
pub(super) struct Addresses {
    list: Vec<IpAddr>,
    /// The index of the last winner, which starts first in the next race.
    favourite: AtomicUsize,
}

impl Addresses {
    pub(super) fn new(best_first: Vec<IpAddr>) -> Self {
        let first_family = best_first.first().map(IpAddr::is_ipv4);
        let (mut list, others): (Vec<_>, Vec<_>) = best_first
            .into_iter()
            .partition(|address| Some(address.is_ipv4()) == first_family);
        for (turn, other) in others.into_iter().enumerate() {
            list.insert(list.len().min(2 * turn + 1), other);
        }
        Self {
            list,
            favourite: AtomicUsize::new(0),
        }
    }

    fn starting_order(&self) -> impl Iterator<Item = usize> + use<> {
        let favourite = self.favourite.load(Relaxed);
        (favourite..self.list.len()).chain(0..favourite)
    }
}

pub(super) struct Race<'a> {
    pub(super) spawner: &'a dyn Spawner,
    pub(super) dialer: &'a dyn Dialer,
    /// Grants each socket beyond the first.
    pub(super) pool: &'a Arc<Pool>,
    /// How long the runners keep their sockets from the next address, if the pool has no more.
    pub(super) patience: Duration,
}

impl Race<'_> {
    /// Returns the first socket to connect, or else the first error.
    pub(super) async fn run(
        &self,
        addresses: &Addresses,
        port: u16,
    ) -> io::Result<Box<dyn Socket>> {
        let mut waiting = addresses.starting_order().peekable();
        // Declared first, so that the sockets close before the pool hears of it.
        let mut extras = Vec::new();
        let mut runners = FuturesUnordered::new();
        let mut first_error = None;
        let mut last_start = self.spawner.now();
        loop {
            let now = self.spawner.now();
            if waiting.peek().is_some() && runners.len() > extras.len() {
                match self.pool.extra_socket() {
                    Some(extra) => extras.push(extra),
                    None if now >= last_start + self.patience => runners.clear(),
                    None => {}
                }
            }
            if runners.len() <= extras.len()
                && let Some(index) = waiting.next()
            {
                let address = SocketAddr::new(addresses.list[index], port);
                runners.push(self.dial(address).map(move |end| (index, end)));
                last_start = now;
            }
            let next_start = match waiting.peek() {
                Some(_) => self.spawner.sleep_until(now + HEAD_START).left_future(),
                None => future::pending().right_future(),
            };
            match select(runners.next(), next_start).await {
                Either::Left((Some((index, Ok(socket))), _)) => {
                    addresses.favourite.store(index, Relaxed);
                    return Ok(socket);
                }
                Either::Left((Some((_, Err(error))), _)) => {
                    first_error.get_or_insert(error);
                }
                Either::Left((None, _)) => {
                    return Err(first_error.unwrap_or(io::ErrorKind::AddrNotAvailable.into()));
                }
                Either::Right(_) => {}
            }
        }
    }

    /// The cap cannot know what else the process has open, so idle sockets give way to a shortage.
    async fn dial(&self, address: SocketAddr) -> io::Result<Box<dyn Socket>> {
        loop {
            match self.dialer.dial(address).await {
                Err(error) if is_out_of_files(&error) && self.pool.close_idle() => {}
                result => return result,
            }
        }
    }
}
