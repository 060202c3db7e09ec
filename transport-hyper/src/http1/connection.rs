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

pub(crate) struct Http1 {
    sender: SendRequest<Full<Bytes>>,
    /// `None` once it has ended.
    driver: Option<Connection<Io, Full<Bytes>>>,
    /// The stream and the unparsed bytes that an ended driver left.
    remains: Option<Parts<Io>>,
    /// Its stream is a [`Replay`], which can send nothing.
    replaying: bool,
    relay: Relay,
    tcp: Tcp,
    host: HeaderValue,
    peer: Peer,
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
    pub(crate) async fn new(
        io: Io,
        tcp: Tcp,
        host: HeaderValue,
        peer: Peer,
    ) -> Result<Box<Self>, TransportError> {
        let (sender, driver) = lenient().handshake(io).await.map_err(failure::http1)?;
        Ok(Box::new(Self {
            sender,
            driver: Some(driver),
            remains: None,
            replaying: false,
            relay: Relay::new(),
            tcp,
            host,
            peer,
        }))
    }

    pub(crate) fn tcp(&self) -> &Tcp {
        &self.tcp
    }

    /// Whether it can take a request, as far as the runtime has noticed.
    pub(crate) fn is_ready(&mut self) -> bool {
        self.advance();
        !self.replaying && self.driver.is_some() && self.sender.is_ready()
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
        let mut reply = pin!(self.sender.try_send_request(request.map(Full::new)));
        let error = match poll_fn(|cx| self.poll(cx, |cx| reply.as_mut().poll(cx))).await {
            Ok(reply) => return Ok(reply),
            // hyper hands a request back only if it wrote none of it.
            Err(error) if error.message().is_some() => return Err(failure::stale()),
            Err(error) => error.into_error(),
        };
        let lines = |bytes: &Bytes| bytes.iter().filter(|&&byte| byte == b'\n').count();
        match self.remains.take() {
            Some(remains)
                if error.is_parse_too_large() && lines(&remains.read_buf) > USUAL_HEADERS =>
            {
                Box::pin(self.read_again(method, remains)).await
            }
            _ => Err(error),
        }
        .map_err(failure::http1)
    }

    /// Parses a reply again, with room for more headers.
    async fn read_again(
        &mut self,
        method: Method,
        remains: Parts<Io>,
    ) -> hyper::Result<Response<Incoming>> {
        let replay = Replay::new(remains.read_buf, remains.io.into_inner());
        let io = Io::new(Box::new(replay));
        let (sender, driver) = lenient().max_headers(MAX_HEADERS).handshake(io).await?;
        (self.sender, self.driver, self.relay) = (sender, Some(driver), Relay::new());
        self.replaying = true;
        // The method decides whether the reply has a body.
        let mut stand_in = Request::default();
        *stand_in.method_mut() = method;
        let mut reply = pin!(self.sender.send_request(stand_in));
        poll_fn(|cx| self.poll(cx, |cx| reply.as_mut().poll(cx))).await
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

    /// Runs the connection, if it has been woken.
    fn advance(&mut self) {
        // An error reaches the exchange through the channels, at the latest when they are dropped.
        if self.relay.take_woken()
            && let Some(driver) = &mut self.driver
            && driver.poll_unpin(&mut self.relay.context()).is_ready()
        {
            self.remains = self.driver.take().map(Connection::into_parts);
        }
    }
}
