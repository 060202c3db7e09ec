//! An HTTP/1 connection, which runs only when its holder polls it.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::{io, mem};

use bytes::{BufMut, Bytes};
use futures_util::future::{self, BoxFuture, FutureExt, TryFutureExt};
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;
use hyper::client::conn::http1::{Builder, Connection, Parts, SendRequest};
use reqflow_core::{RequestBody, TransportError};
use smallvec::SmallVec;

use super::relay::Relay;
use super::replay::Replay;
use crate::failure;
use crate::habits::History;
use crate::io::Io;
use crate::tcp::{Cork, Tcp};

/// The most headers that hyper takes unless it is told otherwise.
const USUAL_HEADERS: usize = 100;

/// The most headers in a reply.
const MAX_HEADERS: usize = 5000;

/// The most bytes in a reply's heads together. hyper limits one, but skips any number of 1xx.
const MAX_HEADS: u64 = 1 << 20;

pub(crate) struct Http1 {
    stage: Stage,
    /// Its stream is a [`Replay`], which can send nothing.
    replaying: bool,
    relay: Relay,
    tcp: Tcp,
    pub(crate) history: History,
    host: HeaderValue,
    peer: Peer,
}

enum Stage {
    /// A stream between exchanges, without the 25 KiB that hyper keeps for it.
    Bare(Io),
    Running(Box<Session>),
    /// With the stream and its unparsed bytes, until someone takes them.
    Ended(Option<Parts<Io>>),
}

struct Session {
    sender: SendRequest<RequestBody>,
    driver: Connection<Io, RequestBody>,
}

/// A request that hyper has been given.
pub(crate) struct Queued {
    method: Method,
    head: Head,
}

/// Boxed, since hyper's future is large: it has room to hand the whole request back.
type Head = BoxFuture<'static, Result<Response<Incoming>, NoReply>>;

/// Why an exchange ended before the head of its reply.
enum NoReply {
    Unsent,
    /// Its 1xx replies passed [`MAX_HEADS`].
    Endless,
    TooLarge,
    Broken(hyper::Error),
}

impl<T> From<TrySendError<T>> for NoReply {
    fn from(error: TrySendError<T>) -> Self {
        // hyper hands a request back only if it wrote none of it.
        if error.message().is_some() {
            return Self::Unsent;
        }
        match error.into_error() {
            error if error.is_parse_too_large() => Self::TooLarge,
            error => Self::Broken(error),
        }
    }
}

/// Who is at the other end of a connection.
pub(crate) enum Peer {
    Origin,
    /// A proxy that forwards plain requests, with the credentials that it wants.
    Proxy(Option<HeaderValue>),
}

/// Settings that write headers as curl and browsers do, and accept the sloppy replies that they do.
pub(crate) fn lenient() -> Builder {
    let mut builder = Builder::new();
    builder
        .title_case_headers(true)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .ignore_invalid_headers_in_responses(true);
    builder
}

impl Http1 {
    pub(crate) fn new(
        io: Io,
        tcp: Tcp,
        history: History,
        host: HeaderValue,
        peer: Peer,
    ) -> Box<Self> {
        Box::new(Self {
            stage: Stage::Bare(io),
            replaying: false,
            relay: Relay::default(),
            tcp,
            history,
            host,
            peer,
        })
    }

    pub(crate) fn tcp(&self) -> &Tcp {
        &self.tcp
    }

    /// Holds the next request back, if it is small, until the result is dropped.
    pub(crate) fn cork(&self) -> Cork {
        self.tcp.cork(self.relay.context().waker().clone())
    }

    /// Whether it can take a request, as far as hyper has noticed.
    pub(crate) fn is_ready(&mut self) -> bool {
        if !self.stage.is_ready() {
            self.start(lenient);
            self.advance();
        }
        !self.replaying && self.stage.is_ready() && !self.tcp.is_behind()
    }

    /// Frees most of the memory of a connection that [is ready](Self::is_ready).
    pub(crate) fn shrink(&mut self) {
        self.stage = match self.stage.take() {
            Stage::Running(session) => Stage::Bare(session.driver.into_parts().io),
            other => other,
        };
    }

    /// Adds what this connection's peer needs to know where `request` is going.
    fn address(&self, request: &mut Request<RequestBody>) {
        let headers = request.headers_mut();
        let host = headers.remove(HOST).unwrap_or_else(|| self.host.clone());
        put_first(headers, HOST, host);
        match &self.peer {
            Peer::Origin => {
                let path = mem::take(request.uri_mut()).into_parts().path_and_query;
                *request.uri_mut() = path.map_or_else(Uri::default, Uri::from);
            }
            Peer::Proxy(None) => {}
            Peer::Proxy(Some(credentials)) => {
                let header = headers.entry(PROXY_AUTHORIZATION);
                header.or_insert_with(|| credentials.clone());
            }
        }
    }

    /// Hands `request` to hyper, which writes it once its [`reply`](Self::reply) is awaited.
    pub(crate) fn queue(&mut self, mut request: Request<RequestBody>) -> Queued {
        self.address(&mut request);
        self.start(lenient);
        let method = request.method().clone();
        let head = match &mut self.stage {
            Stage::Running(session) => {
                let head = session.sender.try_send_request(request);
                head.map_err(NoReply::from).boxed()
            }
            Stage::Bare(_) | Stage::Ended(_) => future::err(NoReply::Unsent).boxed(),
        };
        Queued { method, head }
    }

    /// Waits for the head of a request's reply.
    pub(crate) async fn reply(
        &mut self,
        queued: Queued,
    ) -> Result<Response<Incoming>, TransportError> {
        let head = self.head(queued.head).await;
        // Whatever the server has said, it was not in reply to a request that has not left.
        if self.tcp.try_withdraw() {
            return Err(failure::stale());
        }
        match head {
            Ok(reply) => Ok(reply),
            Err(NoReply::Unsent) => Err(failure::stale()),
            Err(NoReply::Endless) => Err(failure::head_too_large()),
            Err(NoReply::TooLarge) => self.read_again(queued.method).boxed().await,
            Err(NoReply::Broken(error)) => Err(failure::http1(error)),
        }
    }

    /// Parses a head that was too large again, with room for more headers.
    async fn read_again(&mut self, method: Method) -> Result<Response<Incoming>, TransportError> {
        let lines = |bytes: &Bytes| bytes.iter().filter(|&&byte| byte == b'\n').count();
        let rest = match self.stage.take() {
            // hyper may give its error a poll before it ends.
            Stage::Running(session) => Some(session.driver.into_parts()),
            Stage::Ended(rest) => rest,
            Stage::Bare(_) => None,
        };
        let rest = rest
            .filter(|rest| lines(&rest.read_buf) > USUAL_HEADERS)
            .ok_or_else(failure::head_too_large)?;
        let replay = Replay::new(rest.read_buf, rest.io.into_inner());
        (self.stage, self.replaying) = (Stage::Bare(Io::new(Box::new(replay))), true);
        self.start(|| lenient().max_headers(MAX_HEADERS).clone());
        // The method decides whether the reply has a body.
        let mut stand_in = Request::default();
        *stand_in.method_mut() = method;
        let stand_in = self.queue(stand_in);
        self.head(stand_in.head).await.map_err(|why| match why {
            NoReply::Broken(error) => failure::http1(error),
            // The real request was sent, whatever became of its stand-in.
            NoReply::Unsent | NoReply::Endless | NoReply::TooLarge => failure::head_too_large(),
        })
    }

    fn head(
        &mut self,
        mut head: Head,
    ) -> impl Future<Output = Result<Response<Incoming>, NoReply>> {
        let start = self.tcp.bytes_read();
        poll_fn(move |cx| match self.poll(cx, |cx| head.poll_unpin(cx)) {
            Poll::Pending if self.tcp.bytes_read() - start > MAX_HEADS => {
                Poll::Ready(Err(NoReply::Endless))
            }
            head => head,
        })
    }

    /// Polls `end`, the far end of one of the connection's channels, and runs the connection if
    /// that has nothing yet.
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut end: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        if let Poll::Ready(value) = end(&mut self.relay.context()) {
            return Poll::Ready(value);
        }
        self.advance();
        let polled = end(&mut self.relay.context());
        if polled.is_pending() {
            self.relay.forward_to(cx.waker());
        }
        polled
    }

    /// Takes the stream from hyper in the middle of a reply, for its body to be [read](Self::read)
    /// directly. It gives the bytes that hyper had read and not yet passed on.
    ///
    /// `None` if hyper may have more to do than reading.
    pub(crate) fn take_over(&mut self) -> Option<Bytes> {
        if self.replaying || self.tcp.is_behind() {
            return None;
        }
        match self.stage.take() {
            Stage::Running(session) => {
                let Parts { io, read_buf, .. } = session.driver.into_parts();
                self.stage = Stage::Bare(io);
                Some(read_buf)
            }
            other => {
                self.stage = other;
                None
            }
        }
    }

    /// Reads from a stream that has been [taken over](Self::take_over).
    pub(crate) fn read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut dyn BufMut,
    ) -> Poll<io::Result<usize>> {
        match &mut self.stage {
            Stage::Bare(io) => io.read(cx, buffer),
            Stage::Running(_) | Stage::Ended(_) => unreachable!("the stream was taken over"),
        }
    }

    /// Hands a bare stream to hyper.
    fn start(&mut self, settings: impl FnOnce() -> Builder) {
        if matches!(self.stage, Stage::Bare(_))
            && let Stage::Bare(io) = self.stage.take()
            // HTTP/1 has no handshake, so this neither waits nor fails.
            && let Some(Ok((sender, driver))) = settings().handshake(io).now_or_never()
        {
            self.stage = Stage::Running(Box::new(Session { sender, driver }));
            self.relay.context().waker().wake_by_ref();
        }
    }

    /// Runs the connection, if it has been woken.
    fn advance(&mut self) {
        // An error reaches the exchange through the channels, at the latest when they are dropped.
        if self.relay.take_woken()
            && let Stage::Running(session) = &mut self.stage
            && session
                .driver
                .poll_unpin(&mut self.relay.context())
                .is_ready()
            && let Stage::Running(session) = self.stage.take()
        {
            self.stage = Stage::Ended(Some(session.driver.into_parts()));
        }
    }
}

/// Adds a header that `headers` lacks, so that it is written first.
///
/// A map fills the place of a name that it loses with its last one, which saves building another.
fn put_first(headers: &mut HeaderMap, name: HeaderName, value: HeaderValue) {
    let first = headers.keys().next().cloned();
    headers.insert(name, value);
    if let Some(first) = first {
        let values: SmallVec<[_; 1]> = headers.get_all(&first).iter().cloned().collect();
        headers.remove(&first);
        for value in values {
            headers.append(&first, value);
        }
    }
}

impl Stage {
    fn is_ready(&self) -> bool {
        matches!(self, Self::Running(session) if session.sender.is_ready())
    }

    fn take(&mut self) -> Self {
        mem::replace(self, Self::Ended(None))
    }
}
