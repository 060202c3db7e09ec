//! One attempt: send the request, read the reply, and rule on it.

#[cfg(feature = "gzip")]
mod archive;
mod buffer_pool;
#[cfg(feature = "gzip")]
mod decode;
mod download;
mod forward;
mod gather;
#[cfg(feature = "gzip")]
mod gzip;
mod receive;
mod review;
mod rule;
mod spool;
mod to_sink;
mod upload;
mod version;
mod watch;

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use futures_util::task::AtomicWaker;
use futures_util::{FutureExt, TryFutureExt};
use http::{Method, StatusCode};

pub(super) use buffer_pool::SharedBufferPool;
pub(super) use download::Download;
pub(crate) use forward::Piece;
pub(super) use review::Next;

use super::Engine;
use super::call::{Call, Witness};
use super::scheduler::{Admission, WorkerId};
use crate::observers::Span;
use crate::policy::{Reading, Remedy, Statement, is_redirect};
use crate::seams::{Body, Exchange, RequestBody, TransportError};
use crate::values::{Destination, Error, Response, Url};
use watch::Watch;

/// How often a request that was provably not delivered goes again within one attempt.
const MAX_RESENDS: u32 = 2;

/// How an attempt ended.
pub(super) enum Ending {
    Accepted(Response),
    /// The call's hop has moved on from this method and URL.
    Redirected(Box<(Method, Url)>),
    Failed(Failure),
}

impl Ending {
    fn response_mut(&mut self) -> Option<&mut Response> {
        match self {
            Self::Accepted(response) => Some(response),
            Self::Redirected(_) => None,
            Self::Failed(failure) => failure.error.response_mut(),
        }
    }
}

/// Why an attempt failed, and what could mend that.
pub(super) struct Failure {
    /// Its `may_have_run` speaks of this attempt alone.
    error: Error,
    remedy: Remedy,
}

impl Failure {
    fn new(error: Error, remedy: Remedy) -> Self {
        Self { error, remedy }
    }
}

impl From<TransportError> for Failure {
    fn from(error: TransportError) -> Self {
        let remedy = if error.is_undelivered() {
            Remedy::Resend
        } else if error.is_transient() {
            Remedy::Retry
        } else {
            Remedy::None
        };
        Self::new(
            Error::new(error.kind(), error.to_string()).with_source(error.into_source()),
            remedy,
        )
    }
}

/// What the attempt in hand has come to so far.
#[derive(Default)]
struct Seen {
    status: Option<StatusCode>,
    bytes_sent: u64,
    bytes_received: u64,
    /// The transport proved that the server did not act.
    unsent: bool,
    /// When the request was written, if a rate needed to know.
    written: Option<Instant>,
    /// What the reply says, unless it is a success.
    reading: Option<Reading>,
    /// The server's own words on its trouble.
    quote: Option<String>,
    /// The quotas that the head states.
    stated: Statement,
    /// The true cost, if the caller reads one from the reply.
    cost: Option<u32>,
}

impl Seen {
    /// Whether the server may have acted, given that it replied.
    fn may_have_run(&self) -> bool {
        self.reading.is_none_or(|reading| reading.may_have_run)
    }
}

/// What a worker keeps from one attempt to the next, so that an attempt allocates none of it.
pub(super) struct Runner {
    engine: Arc<Engine>,
    worker: WorkerId,
    admission: Admission,
    witness: Option<Box<Witness>>,
    exchange: Exchange,
    watch: Watch,
    seen: Seen,
    span: Span,
    running: bool,
}

impl Runner {
    pub(super) fn new(engine: Arc<Engine>, worker: WorkerId, waker: Arc<AtomicWaker>) -> Self {
        Self {
            worker,
            admission: Admission::plain(engine.started),
            witness: None,
            exchange: Exchange::new(engine.spawner.clone(), true),
            watch: Watch::new(engine.spawner.clone(), waker, engine.started),
            seen: Seen::default(),
            span: Span::none(),
            running: false,
            engine,
        }
    }

    /// Woken when the worker has a new call, or its call is cancelled.
    pub(super) fn waker(&self) -> &AtomicWaker {
        self.watch.waker()
    }

    /// Completes once a blocking function that outlived the attempt has returned, if there is one.
    pub(super) fn straggler(&mut self) -> Option<impl Future + Send + use<>> {
        self.exchange.take_holds()
    }

    /// The latest attempt as a witness, if one was wanted and it can be one.
    pub(super) fn take_witness(&mut self) -> Option<Box<Witness>> {
        self.witness.take()
    }

    pub(super) async fn run(&mut self, call: &mut Call, admission: Admission) -> Ending {
        if call.last_error.take().is_some() || call.attempts == 0 {
            call.attempts += 1;
        }
        let default_timeout = self.engine.settings.timeout(call.hop_is_idempotent());
        let timeout = call.request.details().timeout.unwrap_or(default_timeout);
        self.watch.start(timeout, admission.admitted);
        (self.exchange.timeout, self.exchange.is_rated) = (Some(timeout), admission.is_rated);
        (self.admission, self.seen) = (admission, Seen::default());
        self.running = true;
        let span = call.span();
        let result = {
            // Pinned before it is wrapped, so that it is not copied.
            let attempt = pin!(self.attempt(call));
            let mut attempt = AssertUnwindSafe(attempt).catch_unwind();
            poll_fn(|cx| span.in_scope(|| attempt.poll_unpin(cx))).await
        };
        self.span = span;
        self.running = false;
        self.exchange.end();
        let mut ending = match result {
            Ok(Ok(ending)) => ending,
            Ok(Err(failure)) => self.failed(failure),
            Err(panic) => {
                let error = Error::panicked("the transport, a hook or a classifier", &*panic);
                #[cfg(feature = "testing")]
                call.mailbox.pass_on_failed_test(panic);
                self.failed(Failure::new(error, Remedy::Stop))
            }
        };
        if let Some(upload) = self.watch.upload.take() {
            ending = self.close_upload(&upload, ending);
        }
        if let (Some(response), Destination::Nowhere | Destination::StatusOnly) =
            (ending.response_mut(), call.request.destination())
        {
            response.body_mut().clear();
            if call.request.is_status_only() {
                response.drop_headers();
            }
        }
        ending
    }

    /// The ending of an attempt whose future was dropped, or `None` if none had begun.
    pub(super) fn interrupted(&self, error: Error) -> Option<Ending> {
        self.running
            .then(|| self.failed(Failure::new(error, Remedy::Stop)))
    }

    /// Every failure passes through here, after the transport's future is gone, to be told
    /// whether it may have run.
    fn failed(&self, Failure { error, remedy }: Failure) -> Ending {
        let ran = match self.seen.status {
            Some(_) => self.seen.may_have_run(),
            None => !self.seen.unsent && self.exchange.may_have_sent(),
        };
        let reading = self.seen.reading;
        // A head that refuses, or forbids a retry, does so even if its body was cut.
        let remedy = match reading.map(|reading| reading.remedy) {
            Some(head @ (Remedy::SlowDown | Remedy::Stop)) if remedy != Remedy::Stop => head,
            _ => remedy,
        };
        let error = error.with_retry_after(reading.and_then(|reading| reading.wait));
        Ending::Failed(Failure::new(error.ran_if(ran), remedy))
    }

    /// Readies the exchange, so that a failure before sending tells nothing of the attempt before.
    fn mark_unsent(&mut self, call: &Call) {
        self.exchange.begin(&call.request, true, false);
        self.exchange.connecting();
    }

    /// Waits for `work`, whose failure leaves the request unsent.
    async fn before_sending<T>(
        &mut self,
        call: &Call,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        let waited = self.watch.guard_unsent(call, work).await;
        let result = waited.map_err(|interrupt| interrupt.failure("not sent"))?;
        result.map_err(|error| Failure::new(error, Remedy::Stop))
    }

    async fn attempt(&mut self, call: &mut Call) -> Result<Ending, Failure> {
        if let Some(pieces) = &call.request.details().upload
            && !call.hop.turned_to_get()
        {
            Box::pin(self.open_upload(call, pieces)).await?;
        }
        if let Some(hook) = &call.mailbox.options().before_send {
            self.mark_unsent(call);
            if let Some(wait) = hook(&call.request) {
                Box::pin(self.before_sending(call, wait)).await?;
            }
        }
        if let Destination::Sink(sink) = call.request.destination() {
            call.download.get_or_insert_with(|| Download::new(sink));
        }
        let (mut response, body) = self.send(call).await?;
        if !call.request.is_status_only() {
            response.detach_headers();
        }
        self.read_head(call, &response);

        if is_redirect(response.status(), response.headers())
            && !call.is_witness
            && self.engine.settings.max_redirects(&call.request) > 0
        {
            return Box::pin(self.follow(call, response, body)).await;
        }
        if let Some(mut download) = call.download.take() {
            let result = Box::pin(self.download(call, &mut download, response, body)).await;
            call.download = Some(download);
            return result.map(Ending::Accepted);
        }
        match call.request.destination() {
            Destination::Nowhere | Destination::StatusOnly if !self.needs_error_text(&response) => {
                self.drain(call, &response, body).await?
            }
            Destination::Memory
                if let Some(caller) = call.pieces()
                    && response.status().is_success() =>
            {
                let forwarding = self.forward(call, response, body, caller.clone());
                return Box::pin(forwarding).await.map(Ending::Accepted);
            }
            _ => *response.body_mut() = self.collect(call, &mut response, body).await?,
        }
        self.rule(call, response).map(Ending::Accepted)
    }

    async fn send(&mut self, call: &Call) -> Result<(Response, Body), Failure> {
        let Self {
            engine,
            exchange,
            watch,
            seen,
            admission,
            worker,
            ..
        } = self;
        let transport = call.transport.as_ref().unwrap_or(&engine.transport);
        let (mut resends, mut awaits_write) = (0, admission.is_rated);
        loop {
            exchange.begin(
                &call.request,
                call.hop_is_idempotent(),
                call.hop.left_origin(),
            );
            seen.unsent = false;
            seen.bytes_sent = call.hop.body(&call.request).len() as u64;
            let mut request = call.hop.to_http(&call.request, &engine.settings.headers);
            if let Some(download) = &call.download {
                download.ask_for_rest(call, &engine.settings.headers, request.headers_mut());
            }
            let request = request.map(|whole| match &watch.upload {
                Some(upload) => RequestBody::streamed(upload),
                None => whole.into(),
            });
            let mut sending = transport
                .send(request, exchange)
                .map_ok(|reply| call.hop.response(reply));
            let sending = poll_fn(|cx| {
                let poll = sending.poll_unpin(cx);
                if awaits_write && exchange.may_have_sent() {
                    seen.written.get_or_insert_with(|| engine.spawner.now());
                    if exchange.is_written() {
                        awaits_write = false;
                        engine.with(|scheduler| scheduler.written(*worker));
                    }
                }
                poll
            });
            let sent = watch.guard(call, sending).await;
            let awaited = || {
                if exchange.may_have_sent() {
                    "no reply"
                } else {
                    "no connection"
                }
            };
            let error = match sent.map_err(|interrupt| interrupt.failure(awaited()))? {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            seen.unsent = !error.may_have_run(exchange);
            resends += 1;
            // A rate has to know of every write.
            let may_resend = resends <= MAX_RESENDS && !admission.is_rated && !call.must_abort();
            let is_spent = watch.upload.as_ref().is_some_and(|body| body.is_spent());
            if !error.is_undelivered() || !seen.unsent || !may_resend || is_spent {
                return Err(error.into());
            }
        }
    }

    async fn follow(
        &mut self,
        call: &mut Call,
        response: Response,
        body: Body,
    ) -> Result<Ending, Failure> {
        // The body is read only to keep the connection, so a fault in it does not matter.
        let _ = self.drain(call, &response, body).await;
        let method = call.hop.method(&call.request).clone();
        let from = call.hop.url().clone();
        let max_redirects = self.engine.settings.max_redirects(&call.request);
        match call.hop.follow(
            &call.request,
            response.status(),
            response.headers(),
            max_redirects,
        ) {
            Ok(()) => Ok(Ending::Redirected(Box::new((method, from)))),
            Err(error) => Err(Failure::new(error.with_response(response), Remedy::None)),
        }
    }
}
