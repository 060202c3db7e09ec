//! Names to addresses: cached, one lookup for each name at a time, on blocking threads.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dns_lookup::LookupErrorKind;
use parking_lot::Mutex;
use reqflow_core::{BlockingPool, ErrorKind, Spawner, TransportError};

use super::race::Addresses;

/// Half of the blocking threads that tokio and smol allow by default.
const MAX_LOOKUPS: usize = 250;

/// How many names are remembered, besides those being looked up.
const MAX_NAMES: usize = 4096;

/// The system does not tell how long an answer holds. This is how long curl assumes.
const FOUND_FOR: Duration = Duration::from_secs(60);

const NOT_FOUND_FOR: Duration = Duration::from_secs(5);

/// Finds the addresses of a name. Any function of the right shape is one.
///
/// The transport caches the answers. It never asks about an IP address.
///
/// ```
/// use std::io;
/// use std::net::IpAddr;
/// use reqflow_transport_hyper::{Resolver, SystemResolver};
///
/// fn with_staging(name: &str) -> io::Result<Vec<IpAddr>> {
///     match name {
///         "api.example" => Ok(vec![[10, 0, 0, 7].into()]),
///         _ => SystemResolver.resolve(name),
///     }
/// }
/// # assert_eq!(with_staging.resolve("api.example").unwrap().len(), 1);
/// ```
pub trait Resolver: Send + Sync + 'static {
    /// The addresses of `name`, best first. It runs on a thread where it may block.
    ///
    /// No addresses means that there is no such host. An error means that a later try may succeed.
    fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

impl<F: Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static> Resolver for F {
    fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        self(name)
    }
}

/// Looks names up as the operating system does, except that `localhost` and the names under it are
/// always loopback (RFC 6761, section 6.3).
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemResolver;

impl Resolver for SystemResolver {
    fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        if name.trim_end_matches('.').rsplit('.').next() == Some("localhost") {
            return Ok(vec![Ipv6Addr::LOCALHOST.into(), Ipv4Addr::LOCALHOST.into()]);
        }
        match dns_lookup::lookup_host(name) {
            Ok(addresses) => Ok(addresses.collect()),
            Err(error) => match error.kind() {
                LookupErrorKind::NoName | LookupErrorKind::NoData => Ok(Vec::new()),
                _ => Err(error.into()),
            },
        }
    }
}

pub(super) struct Dns {
    spawner: Arc<dyn Spawner>,
    threads: BlockingPool,
    resolver: Arc<dyn Resolver>,
    cache: Mutex<Cache>,
}

/// A name's last answer. A lookup holds the lock, even after its request has given up.
type Entry = Arc<async_lock::Mutex<Option<Answer>>>;

#[derive(Default)]
struct Cache {
    entries: HashMap<String, Entry>,
    added: usize,
}

#[derive(Clone)]
struct Answer {
    found: Found,
    at: Instant,
}

#[derive(Clone)]
enum Found {
    Addresses(Arc<Addresses>),
    NoSuchHost,
    Failure(Arc<io::Error>),
}

impl Dns {
    pub(super) fn new(spawner: Arc<dyn Spawner>, resolver: impl Resolver) -> Self {
        Self {
            threads: BlockingPool::new(spawner.clone(), MAX_LOOKUPS),
            spawner,
            resolver: Arc::new(resolver),
            cache: Mutex::default(),
        }
    }

    pub(super) async fn resolve(&self, name: &str) -> Result<Arc<Addresses>, TransportError> {
        if let Ok(address) = name.parse() {
            return Ok(Arc::new(Addresses::new(vec![address])));
        }
        let failed = |message: String| TransportError::new(ErrorKind::Dns, message);
        match self.look_up(name).await {
            Ok(Found::Addresses(addresses)) => Ok(addresses),
            Ok(Found::NoSuchHost) => Err(failed(format!("no such host: {name}")).permanent()),
            Ok(Found::Failure(error)) => Err(failed(format!("could not look up {name}: {error}"))),
            Err(error) => Err(TransportError::new(error.kind(), error)),
        }
    }

    async fn look_up(&self, name: &str) -> Result<Found, reqflow_core::Error> {
        let asked_at = self.spawner.now();
        let entry = self.cache.lock().entry(name);
        let mut last = entry.lock_arc().await;
        if let Some(answer) = last.as_ref().filter(|answer| answer.holds_at(asked_at)) {
            return Ok(answer.found.clone());
        }
        let (spawner, resolver) = (self.spawner.clone(), self.resolver.clone());
        let name = name.to_owned();
        let lookup = move || {
            let found = match resolver.resolve(&name) {
                Ok(addresses) if addresses.is_empty() => Found::NoSuchHost,
                Ok(addresses) => Found::Addresses(Arc::new(Addresses::new(addresses))),
                Err(error) => Found::Failure(Arc::new(error)),
            };
            let at = spawner.now();
            last.insert(Answer { found, at }).found.clone()
        };
        self.threads.run(lookup).await
    }
}

impl Cache {
    fn entry(&mut self, name: &str) -> Entry {
        if let Some(entry) = self.entries.get(name) {
            return entry.clone();
        }
        self.added += 1;
        if self.added.is_multiple_of(MAX_NAMES) {
            self.entries.retain(|_, entry| Arc::strong_count(entry) > 1);
        }
        self.entries.entry(name.to_owned()).or_default().clone()
    }
}

impl Answer {
    fn holds_at(&self, asked_at: Instant) -> bool {
        let lifetime = match self.found {
            Found::Addresses(_) => FOUND_FOR,
            Found::NoSuchHost => NOT_FOUND_FOR,
            // Only for those who were already waiting for it.
            Found::Failure(_) => Duration::ZERO,
        };
        asked_at < self.at + lifetime
    }
}
