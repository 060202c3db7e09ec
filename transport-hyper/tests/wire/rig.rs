//! A transport on a runtime that counts its sockets and can move its clock.

use std::io;
use std::net::{IpAddr, SocketAddr};
#[cfg(unix)]
use std::os::fd::BorrowedFd;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{AsyncRead, AsyncWrite, TryStreamExt, future};
use http::{Request, Response};
use reqflow_core::{
    BoxFuture, Dialer, Exchange, Proxy, Socket, Spawner, Transport, TransportConfig, TransportError,
};
use reqflow_runtime_tokio::Tokio;
use reqflow_tests::{Certificate, Server, ServerBuilder, authority_pem};
use reqflow_transport_hyper::{HyperTransport, Resolver, SystemResolver};
use tokio::sync::watch;

/// An address that never answers. No packet is sent to it.
pub(crate) const DEAD: IpAddr = IpAddr::V6(std::net::Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 1));

pub(crate) struct Rig {
    pub(crate) transport: HyperTransport,
    pub(crate) runtime: Runtime,
}

pub(crate) fn config() -> TransportConfig {
    // Both ends of every connection are in this process.
    rlimit::increase_nofile_limit(4096).unwrap();
    let mut config = TransportConfig::default();
    config.proxy = Proxy::None;
    config.extra_roots = vec![authority_pem().into()];
    config.connect_timeout = Duration::from_secs(60);
    config
}

pub(crate) fn capped(max_sockets: usize) -> TransportConfig {
    let mut config = config();
    config.max_sockets = max_sockets;
    config
}

pub(crate) fn plain_and_tls() -> [ServerBuilder; 2] {
    [Server::builder(), Server::builder().tls(Certificate::Good)]
}

pub(crate) fn http2_server() -> ServerBuilder {
    Server::builder().tls(Certificate::Good).http2()
}

/// Lets the runtime run until `condition` holds.
pub(crate) async fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

impl Rig {
    pub(crate) fn new(config: &TransportConfig) -> Self {
        Self::with_resolver(config, SystemResolver)
    }

    pub(crate) fn with_resolver(config: &TransportConfig, resolver: impl Resolver) -> Self {
        let runtime = Runtime::new();
        let transport = HyperTransport::with_resolver(runtime.clone(), config, resolver).unwrap();
        Self { transport, runtime }
    }

    pub(crate) async fn send(
        &self,
        request: Request<Bytes>,
    ) -> Result<Response<Bytes>, TransportError> {
        let idempotent = request.method().is_idempotent();
        let exchange = Exchange::new(Arc::new(self.runtime.clone()), idempotent);
        let (head, body) = self
            .transport
            .send(request.map(Into::into), &exchange)
            .await?
            .into_parts();
        let mut chunks: Vec<Bytes> = body.try_collect().await?;
        let body = match chunks.len() {
            1 => chunks.remove(0),
            _ => chunks.concat().into(),
        };
        Ok(Response::from_parts(head, body))
    }

    pub(crate) async fn get(&self, url: impl AsRef<str>) -> Result<Bytes, TransportError> {
        let request = Request::get(url.as_ref()).body(Bytes::new()).unwrap();
        self.send(request).await.map(Response::into_body)
    }

    pub(crate) async fn post(&self, url: impl AsRef<str>) -> Result<Bytes, TransportError> {
        let request = Request::post(url.as_ref()).body("paid".into()).unwrap();
        self.send(request).await.map(Response::into_body)
    }

    /// Gets every URL at once.
    pub(crate) async fn get_all(&self, urls: impl IntoIterator<Item = String>) {
        future::try_join_all(urls.into_iter().map(|url| self.get(url)))
            .await
            .unwrap();
    }
}

#[derive(Clone)]
pub(crate) struct Runtime {
    tokio: Tokio,
    skipped: watch::Sender<Duration>,
    sockets: Arc<Sockets>,
}

#[derive(Default)]
struct Sockets {
    open: AtomicUsize,
    peak: AtomicUsize,
    dialled: AtomicUsize,
    writes: AtomicUsize,
    file_limit: OnceLock<usize>,
    write_limit: OnceLock<usize>,
    capacity: OnceLock<usize>,
}

impl Runtime {
    pub(crate) fn new() -> Self {
        Self {
            tokio: Tokio::try_current().unwrap(),
            skipped: watch::Sender::default(),
            sockets: Arc::default(),
        }
    }

    pub(crate) fn skip(&self, time: Duration) {
        self.skipped.send_modify(|skipped| *skipped += time);
    }

    /// Makes dials fail as they do in a process that may open only this many more files.
    pub(crate) fn limit_files(&self, files: usize) {
        self.sockets.file_limit.set(files).unwrap();
    }

    /// Makes every socket full at every other write, and take only this many bytes at the rest.
    pub(crate) fn limit_writes(&self, bytes: usize) {
        self.sockets.write_limit.set(bytes).unwrap();
    }

    /// Makes every socket full for good once it has taken this many bytes.
    pub(crate) fn stop_writes_after(&self, bytes: usize) {
        self.sockets.capacity.set(bytes).unwrap();
    }

    /// The sockets that are open or connecting.
    pub(crate) fn open(&self) -> usize {
        self.sockets.open.load(SeqCst)
    }

    pub(crate) fn peak(&self) -> usize {
        self.sockets.peak.load(SeqCst)
    }

    pub(crate) fn dialled(&self) -> usize {
        self.sockets.dialled.load(SeqCst)
    }

    /// The writes that went through a socket, and not straight to its descriptor.
    pub(crate) fn writes(&self) -> usize {
        self.sockets.writes.load(SeqCst)
    }
}

impl Spawner for Runtime {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.tokio.spawn(task);
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.tokio.spawn_blocking(job);
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        let (runtime, mut skips) = (self.clone(), self.skipped.subscribe());
        Box::pin(async move {
            while let Some(left) = deadline.checked_duration_since(runtime.now()) {
                let _ = tokio::time::timeout(left, skips.changed()).await;
            }
        })
    }

    fn now(&self) -> Instant {
        Instant::now() + *self.skipped.borrow()
    }
}

impl Dialer for Runtime {
    fn dial(&self, address: SocketAddr) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        if self.sockets.file_limit.get() == Some(&self.open()) {
            return Box::pin(future::err(io::Error::from_raw_os_error(24)));
        }
        let (tokio, count) = (self.tokio.clone(), Count::new(self.sockets.clone()));
        Box::pin(async move {
            if address.ip() == DEAD {
                future::pending::<()>().await;
            }
            let socket = tokio.dial(address).await?;
            Ok(Box::new(Counted {
                socket,
                room: count.0.capacity.get().copied().unwrap_or(usize::MAX),
                count,
                is_full: false,
            }) as Box<dyn Socket>)
        })
    }
}

struct Count(Arc<Sockets>);

impl Count {
    fn new(sockets: Arc<Sockets>) -> Self {
        sockets.dialled.fetch_add(1, SeqCst);
        let open = sockets.open.fetch_add(1, SeqCst) + 1;
        sockets.peak.fetch_max(open, SeqCst);
        Self(sockets)
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, SeqCst);
    }
}

struct Counted {
    socket: Box<dyn Socket>,
    count: Count,
    is_full: bool,
    room: usize,
}

type Polled<T> = Poll<io::Result<T>>;

impl Socket for Counted {
    #[cfg(unix)]
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        let is_limited = self.count.0.write_limit.get().is_some();
        self.socket.descriptor().filter(|_| !is_limited)
    }
}

impl AsyncRead for Counted {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut [u8]) -> Polled<usize> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Counted {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Polled<usize> {
        self.count.0.writes.fetch_add(1, SeqCst);
        let limit = self.count.0.write_limit.get().copied();
        self.is_full = limit.is_some() && !self.is_full;
        if self.is_full {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if self.room == 0 {
            return Poll::Pending;
        }
        let taken = bytes.len().min(limit.unwrap_or(usize::MAX)).min(self.room);
        let written = Pin::new(&mut self.socket).poll_write(cx, &bytes[..taken]);
        written.map_ok(|count| {
            self.room -= count;
            count
        })
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.socket).poll_close(cx)
    }
}
