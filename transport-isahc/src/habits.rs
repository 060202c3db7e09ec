//! What each origin has shown of how it treats connections, and so which lane its requests take.
//!
//! isahc cannot say which connection a request will get, nor close one. But a request can be kept
//! off a lane, or off HTTP/2, until libcurl has let the connections in doubt expire.

use std::time::{Duration, Instant};

use hashbrown::HashMap;
use isahc::{AsyncBody, ResponseExt};
use parking_lot::Mutex;
use reqflow_core::http::header::CONNECTION;
use reqflow_core::http::uri::{Authority, Scheme};
use reqflow_core::http::{Response, StatusCode, Uri};
use reqflow_core::{ErrorKind, Exchange, keep_alive_timeout};

use crate::call::Sent;
use crate::lanes::{Lane, SHARED_IDLE, UPLOAD_IDLE};

/// Longer than any lane keeps an idle connection.
const AVOIDED_FOR: Duration = Duration::from_secs(60);

/// How long one request has to find out whether a connection can be reused, before another tries.
const TRIAL: Duration = Duration::from_secs(1);

/// Past this many origins, all are forgotten.
const MAX_ORIGINS: usize = 16_384;

type Origin = (Option<Scheme>, Option<Authority>);

#[derive(Default)]
pub(crate) struct KnownOrigins(Mutex<HashMap<Origin, Habits>>);

#[derive(Default)]
struct Habits {
    /// It has answered a second upload on one connection.
    keeps_connections: bool,
    next_trial: Until,
    /// It closes connections under uploads, or has said that it might.
    no_upload_lane: Until,
    /// It has answered 421, so its connections may lead to the wrong server.
    no_reuse: Until,
    /// It has let a request time out, so a connection that others share may be dead.
    no_http2: Until,
    /// Its last reply to a rated request left a connection open in the shared lane.
    has_connection: Until,
}

#[derive(Default)]
struct Until(Option<Instant>);

impl Until {
    fn holds(&self, now: Instant) -> bool {
        self.0.is_some_and(|end| now < end)
    }
}

/// One request's way to its origin. Ending or dropping it adds to what is known.
pub(crate) struct Visit<'a> {
    /// The lane that it would take to an origin that gives no trouble.
    pub(crate) usual: Lane,
    pub(crate) lane: Lane,
    pub(crate) expects_connection: bool,
    pub(crate) avoids_http2: bool,
    /// It finds out whether the origin keeps its connections, for which it needs isahc's metrics.
    pub(crate) is_trial: bool,
    origins: &'a KnownOrigins,
    /// `None` once it has ended.
    origin: Option<Origin>,
    exchange: &'a Exchange,
    started: Instant,
}

impl KnownOrigins {
    pub(crate) fn visit<'a>(&'a self, uri: &Uri, usual: Lane, exchange: &'a Exchange) -> Visit<'a> {
        let origin = (uri.scheme().cloned(), uri.authority().cloned());
        let now = exchange.spawner().now();
        let mut visit = self.update(&origin, |habits| {
            let lane = habits.lane(usual, now);
            Visit {
                usual,
                lane,
                expects_connection: lane == Lane::Shared && habits.has_connection.holds(now),
                avoids_http2: habits.no_http2.holds(now),
                is_trial: lane == Lane::Upload && !habits.keeps_connections,
                origins: self,
                origin: None,
                exchange,
                started: now,
            }
        });
        visit.origin = Some(origin);
        visit
    }

    fn update<T>(&self, origin: &Origin, change: impl FnOnce(&mut Habits) -> T) -> T {
        let mut origins = self.0.lock();
        if let Some(habits) = origins.get_mut(origin) {
            return change(habits);
        }
        if origins.len() == MAX_ORIGINS {
            origins.clear();
        }
        change(origins.entry(origin.clone()).or_default())
    }
}

impl Habits {
    fn lane(&mut self, usual: Lane, now: Instant) -> Lane {
        match usual {
            _ if self.no_reuse.holds(now) => Lane::Fresh,
            Lane::Upload if self.no_upload_lane.holds(now) => Lane::Fresh,
            Lane::Upload if !self.keeps_connections && self.next_trial.holds(now) => Lane::Fresh,
            Lane::Upload if !self.keeps_connections => {
                self.next_trial = Until(Some(now + TRIAL));
                usual
            }
            _ => usual,
        }
    }
}

impl Visit<'_> {
    pub(crate) fn end(mut self, result: &Sent) {
        let Some(origin) = self.origin.take() else {
            return;
        };
        let is_misdirected =
            |reply: &Response<_>| reply.status() == StatusCode::MISDIRECTED_REQUEST;
        let now = || self.exchange.spawner().now();
        if self.lane == Lane::Shared && !result.as_ref().is_ok_and(is_misdirected) {
            if self.exchange.is_rated() {
                let is_open = result.as_ref().is_ok_and(|reply| !says_close(reply));
                let until = Until(is_open.then(|| now() + SHARED_IDLE));
                self.origins
                    .update(&origin, |habits| habits.has_connection = until);
            }
            return;
        }
        let for_a_while = Until(Some(now() + AVOIDED_FOR));
        let is_brief = |timeout| timeout < 2 * UPLOAD_IDLE;
        self.origins.update(&origin, |habits| {
            if self.is_trial {
                habits.next_trial = Until(None);
            }
            match result {
                Ok(reply) if is_misdirected(reply) => habits.no_reuse = for_a_while,
                Ok(reply) if keep_alive_timeout(reply.headers()).is_some_and(is_brief) => {
                    habits.no_upload_lane = for_a_while;
                }
                Ok(reply) => habits.keeps_connections |= was_on_a_used_connection(reply),
                Err(error)
                    if self.lane == Lane::Upload && error.kind() == ErrorKind::Connection =>
                {
                    (habits.keeps_connections, habits.no_upload_lane) = (false, for_a_while);
                }
                Err(_) => {}
            }
        });
    }
}

fn says_close(reply: &Response<AsyncBody>) -> bool {
    let option = reply.headers().get(CONNECTION);
    option.is_some_and(|option| option.as_bytes().eq_ignore_ascii_case(b"close"))
}

fn was_on_a_used_connection(reply: &Response<AsyncBody>) -> bool {
    reply
        .metrics()
        .is_some_and(|metrics| metrics.connect_time().is_zero())
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let (Some(origin), Some(timeout)) = (&self.origin, self.exchange.timeout()) else {
            return;
        };
        // A request that is given up much sooner was cancelled.
        let now = self.exchange.spawner().now();
        if self.lane == Lane::Shared && now - self.started > timeout / 2 {
            let for_a_while = Until(Some(now + AVOIDED_FOR));
            self.origins
                .update(origin, |habits| habits.no_http2 = for_a_while);
        }
    }
}
