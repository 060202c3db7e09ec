//! An HTTP/1 connection, which runs only when its holder polls it.

use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1};
use reqflow_core::TransportError;

use super::relay::Relay;
use crate::failure;
use crate::io::{Io, Tcp};

/// hyper's default of 100 is fewer than some sites send in cookies alone.
const MAX_HEADERS: usize = 1024;

type Outgoing = Request<Full<Bytes>>;

pub(crate) struct Http1 {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once it has ended.
    driver: Option<http1::Connection<Io, Full<Bytes>>>,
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

/// Settings that accept the replies that curl and browsers accept.
pub(crate) fn lenient() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .max_headers(MAX_HEADERS)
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
        let handshake = lenient().handshake(io).await;
        let (sender, driver) = handshake.map_err(|error| failure::http1(&error))?;
        Ok(Box::new(Self {
            sender,
            driver: Some(driver),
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
        self.driver.is_some() && self.sender.is_ready()
    }

    /// Queues `request`. The future needs [`poll`](Self::poll) to make progress.
    pub(super) fn start(
        &mut self,
        request: Request<Bytes>,
    ) -> impl Future<Output = Result<Response<Incoming>, TrySendError<Outgoing>>> + use<> {
        let (mut head, body) = request.into_parts();
        head.headers
            .entry(HOST)
            .or_insert_with(|| self.host.clone());
        match &self.peer {
            Peer::Origin => head.uri = origin_form(head.uri),
            Peer::Proxy(None) => {}
            Peer::Proxy(Some(credentials)) => {
                head.headers
                    .entry(PROXY_AUTHORIZATION)
                    .or_insert_with(|| credentials.clone());
            }
        }
        self.sender
            .try_send_request(Request::from_parts(head, Full::new(body)))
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
        // An error reaches the exchange through the channels, at the latest when this is dropped.
        if self.relay.take_woken()
            && let Some(driver) = &mut self.driver
            && driver.poll_unpin(&mut self.relay.context()).is_ready()
        {
            self.driver = None;
        }
    }
}

/// The path and query alone.
fn origin_form(uri: Uri) -> Uri {
    uri.into_parts()
        .path_and_query
        .map_or_else(Uri::default, Uri::from)
}
