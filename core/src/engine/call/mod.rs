//! A request that the engine has taken on, and all that has happened to it.

mod witness;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_channel::mpsc;
use http::HeaderMap;

use super::attempt::Download;
use super::{Mailbox, Piece};
use crate::observers::Span;
use crate::policy::{Credentials, Hop, Setbacks, Sign};
use crate::seams::Transport;
use crate::values::{Error, Outcome, Priority, Request, Response, Url, later};

pub(super) use witness::Witness;

/// Rises in the order that a client took its requests.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CallId(pub(super) u64);

/// A request with all its attempts and redirects. It is always in exactly one place: a queue, a
/// worker, or on its way to being an outcome.
pub(super) struct Call {
    pub(super) id: CallId,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) index: usize,
    pub(super) request: Request,
    /// The span in which the request was taken.
    pub(super) caller: Span,
    /// Its client's layers, which take the place of the engine's transport.
    pub(super) transport: Option<Arc<dyn Transport>>,
    pub(super) hop: Hop,
    /// From its first attempt on, if it has a sink.
    pub(super) download: Option<Box<Download>>,
    pub(super) taken: Instant,
    pub(super) deadline: Option<Instant>,
    pub(super) attempts: u32,
    pub(super) in_flight: Duration,
    pub(super) setbacks: Setbacks,
    /// Why the latest attempt failed. `None` before the first one, and after a redirect.
    pub(super) last_error: Option<Error>,
    /// What the latest failure showed, and when.
    pub(super) setback: Option<(Sign, Instant)>,
    pub(super) appeal: Option<Appeal>,
    /// It is no caller's request, but a probe: it has no outcome.
    pub(super) is_witness: bool,
    pub(super) may_have_run: bool,
    idempotent: bool,
}

/// A call's failure is final, unless it turns out to be the first of an outage or a denial.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Appeal {
    /// It may be sent again to find out.
    MayProbe,
    OnlyWaits,
}

impl Appeal {
    /// How often it asks again.
    pub(super) const INTERVAL: Duration = Duration::from_millis(50);
}

impl Call {
    pub(super) fn new(
        mailbox: Arc<Mailbox>,
        index: usize,
        request: Request,
        url: Url,
        now: Instant,
    ) -> Box<Self> {
        Box::new(Self {
            id: CallId::default(),
            mailbox,
            index,
            caller: Span::none(),
            transport: None,
            hop: Hop::first(&request, url),
            download: None,
            taken: now,
            deadline: request.details().deadline.map(|within| later(now, within)),
            attempts: 0,
            in_flight: Duration::ZERO,
            setbacks: Setbacks::default(),
            last_error: None,
            setback: None,
            appeal: None,
            is_witness: false,
            may_have_run: false,
            idempotent: request.is_idempotent(),
            request,
        })
    }

    /// Starts the span of the attempt in hand.
    pub(super) fn span(&self) -> Span {
        let resends = (self.attempts - 1).saturating_add(self.hop.redirects());
        self.caller
            .attempt(self.hop.method(&self.request), self.hop.url(), resends)
    }

    pub(super) fn priority(&self) -> Priority {
        self.request.details().priority
    }

    pub(super) fn cost(&self) -> u32 {
        self.request.estimated_cost()
    }

    /// Roughly the bytes that it holds while it waits.
    pub(super) fn weight(&self) -> usize {
        let reply = self.last_error.as_ref().and_then(Error::response);
        self.request.weight() + reply.map_or(0, Response::weight)
    }

    /// Gives back the memory of a large reply that failed, before the call waits to go again.
    pub(super) fn drop_large_reply(&mut self) {
        let claim = self.mailbox.take_claim(self.index);
        let reply = self.last_error.as_mut().and_then(Error::response_mut);
        if let (Some(_), Some(reply)) = (claim, reply) {
            *reply.body_mut() = Bytes::new();
        }
    }

    /// Where its reply goes as it arrives, if it is streamed. A witness only borrows its mailbox.
    pub(super) fn pieces(&self) -> Option<&mpsc::Sender<Piece>> {
        self.mailbox.pieces.as_ref().filter(|_| !self.is_witness)
    }

    /// Whether the current hop may run twice. Fetching the page that a POST led to may.
    pub(super) fn hop_is_idempotent(&self) -> bool {
        self.idempotent || self.hop.turned_to_get()
    }

    /// Those of the current hop. `defaults` are the client's headers.
    pub(super) fn credentials<'a>(&'a self, defaults: &'a HeaderMap) -> Credentials<'a> {
        Credentials {
            headers: (!self.hop.left_origin()).then(|| [self.request.header_map(), defaults]),
            query: self.hop.url().uri().query().unwrap_or_default(),
        }
    }

    /// Whether an attempt in flight should be cut off.
    pub(super) fn must_abort(&self) -> bool {
        self.mailbox.is_abandoned() || (self.idempotent && self.mailbox.is_stopped())
    }

    /// Whether its next attempt may start. After a stop, only a request that has run and cannot
    /// be repeated goes on, to fetch the result that it was redirected to.
    pub(super) fn may_start(&self) -> bool {
        let finishing = || self.hop.is_redirected() && self.last_error.is_none();
        !self.mailbox.is_stopped() || (!self.must_abort() && finishing())
    }

    pub(super) fn finish(
        self,
        result: Result<Response, Error>,
        now: Instant,
    ) -> (Arc<Mailbox>, Outcome) {
        let outcome = Outcome {
            index: self.index,
            request: self.request,
            attempts: self.attempts,
            elapsed: now.saturating_duration_since(self.taken),
            in_flight: self.in_flight,
            result: result.map_err(|error| {
                let is_repeatable = self.idempotent || !self.may_have_run;
                error.ran_if(self.may_have_run).postponed_if(is_repeatable)
            }),
        };
        (self.mailbox, outcome)
    }
}
