//! An HTTP/1 connection, which runs only when its holder polls it.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Method, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, Connection, Parts, SendRequest};
use reqflow_core::TransportError;

use super::relay::Relay;
use super::replay::Replay;
use crate::failure;
use crate::io::{Io, Tcp};

/// The most headers that hyper takes unless it is told otherwise.
const USUAL_HEADERS: usize = 100;

/// The most headers in a reply.
const MAX_HEADERS: usize = 5000;

/// The head of a reply, or else hyper's error, which is `None` if nothing was written.
type Sent = Result<Response<Incoming>, Option<hyper::Error>>;

pub(crate) struct Http1 {
    stage: Stage,
    /// Its stream is a [`Replay`], which can send nothing.
    replaying: bool,
    relay: Relay,
    tcp: Tcp,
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
    sender: SendRequest<Full<Bytes>>,
    driver: Connection<Io, Full<Bytes>>,
}

/// Who is at the other end of a connection.
pub(crate) enum Peer {
    Origin,
    /// A proxy that forwards plain requests, with the credentials that it wants.
    Proxy(Option<HeaderValue>),
}

/// Settings that accept the sloppy replies that curl and browsers accept.
pub(crate) fn lenient() -> Builder {
    let mut builder = Builder::new();
    builder
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .ignore_invalid_headers_in_responses(true);
    builder
}

impl Http1 {
    pub(crate) fn new(io: Io, tcp: Tcp, host: HeaderValue, peer: Peer) -> Box<Self> {
        Box::new(Self {
            stage: Stage::Bare(io),
            replaying: false,
            relay: Relay::default(),
            tcp,
            host,
            peer,
        })
    }

    pub(crate) fn tcp(&self) -> &Tcp {
        &self.tcp
    }

    /// Whether it can take a request, as far as the runtime has noticed.
    pub(crate) fn is_ready(&mut self) -> bool {
        self.start(lenient);
        self.advance();
        !self.replaying && matches!(&self.stage, Stage::Running(it) if it.sender.is_ready())
    }

    /// Frees most of the memory of a connection that [is ready](Self::is_ready).
    pub(crate) fn shrink(&mut self) {
        self.stage = match self.stage.take() {
            Stage::Running(session) => Stage::Bare(session.driver.into_parts().io),
            other => other,
        };
    }

    /// Adds what this connection's peer needs to know where `request` is going.
    pub(super) fn address(&self, request: &mut Request<Bytes>) {
        let headers = request.headers_mut();
        headers.entry(HOST).or_insert_with(|| self.host.clone());
        match &self.peer {
            Peer::Origin => {
                let path = std::mem::take(request.uri_mut())
                    .into_parts()
                    .path_and_query;
                *request.uri_mut() = path.map_or_else(Uri::default, Uri::from);
            }
            Peer::Proxy(None) => {}
            Peer::Proxy(Some(credentials)) => {
                let header = headers.entry(PROXY_AUTHORIZATION);
                header.or_insert_with(|| credentials.clone());
            }
        }
    }

    /// Sends `request`, and waits for the head of its reply.
    pub(super) async fn exchange(
        &mut self,
        request: Request<Bytes>,
    ) -> Result<Response<Incoming>, TransportError> {
        let method = request.method().clone();
        self.start(lenient);
        let error = match self.send(request).await {
            Ok(reply) => return Ok(reply),
            Err(None) => return Err(failure::stale()),
            Err(Some(error)) => error,
        };
        let lines = |bytes: &Bytes| bytes.iter().filter(|&&byte| byte == b'\n').count();
        match self.stage.take() {
            Stage::Ended(Some(rest))
                if error.is_parse_too_large() && lines(&rest.read_buf) > USUAL_HEADERS =>
            {
                let reply = Box::pin(self.read_again(method, rest)).await;
                reply.map_err(|again| failure::http1(again.unwrap_or(error)))
            }
            _ => Err(failure::http1(error)),
        }
    }

    /// Parses a reply again, with room for more headers.
    async fn read_again(&mut self, method: Method, rest: Parts<Io>) -> Sent {
        let replay = Replay::new(rest.read_buf, rest.io.into_inner());
        (self.stage, self.replaying) = (Stage::Bare(Io::new(Box::new(replay))), true);
        self.start(|| lenient().max_headers(MAX_HEADERS).clone());
        // The method decides whether the reply has a body.
        let mut stand_in = Request::default();
        *stand_in.method_mut() = method;
        self.send(stand_in).await
    }

    async fn send(&mut self, request: Request<Bytes>) -> Sent {
        let Stage::Running(session) = &mut self.stage else {
            return Err(None);
        };
        let mut reply = pin!(session.sender.try_send_request(request.map(Full::new)));
        let reply = poll_fn(|cx| self.poll(cx, |cx| reply.as_mut().poll(cx))).await;
        // hyper hands a request back only if it wrote none of it.
        reply.map_err(|error| error.message().is_none().then(|| error.into_error()))
    }

    /// Runs the connection, then polls `end`, the far end of one of its channels.
    pub(super) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        end: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.advance();
        let polled = end(&mut self.relay.context());
        if polled.is_pending() {
            self.relay.forward_to(cx.waker());
        }
        polled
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

impl Stage {
    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Ended(None))
    }
}
