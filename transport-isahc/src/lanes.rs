//! Three isahc clients, since only a whole client can be told which connections to reuse.

use std::sync::Arc;
use std::time::Duration;

use async_lock::{Semaphore, SemaphoreGuardArc};
use isahc::config::{Configurable, VersionNegotiation};
use isahc::{HttpClient, HttpClientBuilder};
use reqflow_core::{Error, ErrorKind, Exchange, RequestBody, http};

use crate::settings::Settings;

/// Servers and firewalls drop idle connections, the latter without a word.
pub(crate) const SHARED_IDLE: Duration = Duration::from_secs(30);

/// The least that libcurl can be given, and under the idle limit of any common server.
pub(crate) const UPLOAD_IDLE: Duration = Duration::from_secs(1);

/// libcurl asks for a body before it writes a head that leaves room in its buffer of 64 KiB.
const MAX_BUFFERED_HEAD: usize = 32 << 10;

/// The client that carries a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Any connection, of either protocol. libcurl may send the request again by itself.
    Shared,
    /// HTTP/1.1, on connections that were just in use. The body is asked for before anything is
    /// written, and cannot be had twice.
    Upload,
    /// HTTP/1.1, on a connection of the request's own.
    Fresh,
}

impl Lane {
    /// The fastest lane that is safe for `request`, if its origin gives no trouble.
    pub(crate) fn for_request(request: &http::Request<RequestBody>, exchange: &Exchange) -> Self {
        match request.body().length() == Some(0) {
            true if exchange.is_idempotent() => Self::Shared,
            false if head_size(request) <= MAX_BUFFERED_HEAD => Self::Upload,
            true | false => Self::Fresh,
        }
    }
}

fn head_size(request: &http::Request<RequestBody>) -> usize {
    let target = request.uri().path_and_query().map_or("", |it| it.as_str());
    let lines = request.headers().iter();
    let sizes = lines.map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
    target.len() + sizes.sum::<usize>()
}

pub(crate) struct Lanes {
    shared: Client,
    upload: Client,
    fresh: Client,
}

struct Client {
    isahc: HttpClient,
    /// libcurl would count a wait for a socket against the connect timeout.
    sockets: Arc<Semaphore>,
}

impl Lanes {
    pub(crate) fn new(settings: &Settings, max_sockets: usize) -> Result<Self, Error> {
        if max_sockets == 0 {
            let message = "max_sockets must be at least 1";
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        let sockets = max_sockets.min(usable_sockets());
        let [half, quarter] = [2, 4].map(|part| (sockets / part).max(1));
        let http1 = || {
            settings
                .client()
                .version_negotiation(VersionNegotiation::http11())
        };
        let shared = settings.client().connection_cache_ttl(SHARED_IDLE);
        let upload = http1().connection_cache_ttl(UPLOAD_IDLE);
        Ok(Self {
            shared: Client::start(shared.connection_cache_size(half), half)?,
            upload: Client::start(upload.connection_cache_size(quarter), quarter)?,
            fresh: Client::start(http1().connection_cache_size(0), quarter)?,
        })
    }

    /// Waits until `lane` has a socket for one more request, which keeps it by the guard.
    pub(crate) async fn enter(&self, lane: Lane) -> (&HttpClient, SemaphoreGuardArc) {
        let client = match lane {
            Lane::Shared => &self.shared,
            Lane::Upload => &self.upload,
            Lane::Fresh => &self.fresh,
        };
        (&client.isahc, client.sockets.acquire_arc().await)
    }
}

impl Client {
    fn start(builder: HttpClientBuilder, sockets: usize) -> Result<Self, Error> {
        let isahc = builder.max_connections(sockets).build().map_err(|error| {
            Error::new(ErrorKind::InvalidRequest, "isahc could not start").with_source(error)
        })?;
        let sockets = Arc::new(Semaphore::new(sockets));
        Ok(Self { isahc, sockets })
    }
}

/// Unless it is compiled with `CFLAGS=-DHAVE_POLL`, the bundled libcurl checks its sockets with
/// `select`, which takes no descriptor from 1,024 up. A quarter of those are left to the program.
fn usable_sockets() -> usize {
    #[cfg(unix)]
    {
        const FD_SETSIZE: u16 = 1024;
        let mut first_beyond = curl::multi::WaitFd::new();
        first_beyond.set_fd(FD_SETSIZE.into());
        first_beyond.poll_on_read(true);
        let waited = curl::multi::Multi::new().wait(&mut [first_beyond], Duration::ZERO);
        if waited.is_err() {
            return usize::from(FD_SETSIZE) * 3 / 4;
        }
    }
    i32::MAX as usize
}
