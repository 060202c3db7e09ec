//! A request whose body goes to a sink, and goes on from where it was cut.

use std::ops::Range;
use std::sync::Arc;

use http::{HeaderMap, Method, StatusCode, header};
use parking_lot::Mutex;

use super::receive::stated_length;
use super::spool::Spool;
use super::to_sink::PROGRESS;
use super::version::Version;
use super::{Failure, Remedy, Runner};
use crate::engine::call::Call;
use crate::policy::Sign;
use crate::seams::{Body, Spawner};
use crate::values::{Error, ErrorKind, Partial, Response, Sink};

/// How many attempts use no retry for having got further by any amount. Each [`PROGRESS`] bytes
/// earn another, so only a server that doles out a file in crumbs runs out of them.
const FREE_ATTEMPTS: u64 = 100;

/// What a call knows of its download from one attempt to the next.
pub(in crate::engine) struct Download {
    sink: Arc<dyn Sink>,
    start: Option<Start>,
    /// The most that the sink has held, of any version.
    furthest: u64,
    free_attempts: u64,
}

/// The first bytes of a body, which the sink has.
struct Start {
    version: Version,
    length: u64,
    holder: Holder,
}

enum Holder {
    /// An earlier request left them.
    Sink(Partial),
    /// The lock is never taken. It lets a call be shared, though a writer cannot be.
    Spool(Mutex<Spool>),
}

impl Download {
    pub(super) fn new(sink: &Arc<dyn Sink>) -> Box<Self> {
        let start = sink.partial().and_then(|partial| {
            Some(Start {
                version: Version::parse(&partial.version)?,
                length: partial.length,
                holder: Holder::Sink(partial),
            })
        });
        Box::new(Self {
            sink: sink.clone(),
            furthest: start.as_ref().map_or(0, |start| start.length),
            start,
            free_attempts: 0,
        })
    }

    /// Asks for the rest, if there is a start. `headers` are about to be sent.
    pub(super) fn ask_for_rest(&self, call: &Call, defaults: &HeaderMap, headers: &mut HeaderMap) {
        if let Some(start) = self.start.as_ref().filter(|_| may_continue(call, defaults)) {
            start.version.ask_from(start.length, headers);
        }
    }

    /// Notes that an attempt was cut after it had added these bytes of the file, and says whether
    /// it uses no retry.
    fn note_cut(&mut self, added: Range<u64>, cut: ErrorKind) -> bool {
        // A timeout has cost too long a wait to be forgiven for a crumb.
        let least = if cut == ErrorKind::Timeout {
            PROGRESS
        } else {
            1
        };
        // One that started afresh has to pass all those before it.
        let mark = match added.start {
            0 => self.furthest,
            offset => offset,
        };
        let is_further = added.end >= mark + least;
        self.furthest = self.furthest.max(added.end);
        self.free_attempts += u64::from(is_further);
        is_further && self.free_attempts <= FREE_ATTEMPTS + self.furthest / PROGRESS
    }
}

impl Start {
    /// The spool that a 206 adds to, and where its range ends. `head` becomes that of the whole.
    async fn go_on(
        self,
        call: &Call,
        sink: &Arc<dyn Sink>,
        head: &mut Response,
        spawner: &dyn Spawner,
    ) -> Result<(Spool, u64), Failure> {
        let Self {
            mut version,
            length,
            holder,
        } = self;
        let range = version.range_in(&call.request, head);
        let range = range.filter(|range| range.start == length);
        let (range, whole) = range
            .zip(version.length())
            .ok_or_else(|| start_afresh("the server sent something other than the rest"))?;
        let spool = match holder {
            Holder::Spool(spool) => spool.into_inner().with_version(version),
            Holder::Sink(partial) => {
                let reopened = Spool::reopen(sink.clone(), partial, spawner).await;
                let lost = |_| start_afresh("the sink no longer has the start");
                reopened.map_err(lost)?.with_version(version)
            }
        };
        *head.status_mut() = StatusCode::OK;
        let headers = head.headers_mut();
        headers.insert(header::CONTENT_LENGTH, whole.into());
        for of_the_range in ["content-range", "content-digest", "content-md5"] {
            headers.remove(of_the_range);
        }
        Ok((spool, range.end))
    }
}

impl Runner {
    /// Reads the final reply of a request that has a sink, and rules on it.
    ///
    /// A body that is cut is kept for the next attempt, one that is stopped is left as it is for
    /// another request, and one that fails in any other way is discarded.
    pub(super) async fn download(
        &mut self,
        call: &Call,
        download: &mut Download,
        mut head: Response,
        body: Body,
    ) -> Result<Response, Failure> {
        let engine = self.engine.clone();
        let spawner = &*engine.spawner;
        let may_continue = may_continue(call, &engine.settings.headers);
        let is_range = head.status() == StatusCode::PARTIAL_CONTENT;
        let (mut spool, end) = match download.start.take_if(|_| may_continue && is_range) {
            Some(start) => {
                start
                    .go_on(call, &download.sink, &mut head, spawner)
                    .await?
            }
            None if call.request.sinks(head.status()) => {
                download.start = None;
                let has_whole = may_continue && head.status() == StatusCode::OK;
                let version = || Version::of(&call.request, &head, stated_length(call, &head));
                let version = has_whole.then(version).flatten();
                (Spool::new(download.sink.clone(), version), u64::MAX)
            }
            None => return self.without_body(call, download, head, body).await,
        };

        let offset = spool.length();
        let read = self
            .read_to_sink(call, &mut head, body, &mut spool, end)
            .await;
        let whole = read.and_then(|()| spool.check_whole());
        let mut failure = match whole {
            Err(cut) if cut.remedy == Remedy::Retry => cut,
            Err(stopped) if stopped.remedy == Remedy::Stop => return Err(stopped),
            whole => {
                return match whole.and_then(|()| self.rule(call, head)) {
                    Ok(reply) => spool.finish(spawner).await.map(|()| reply),
                    Err(failure) => spool.discard(spawner).await.and(Err(failure)),
                };
            }
        };
        if let Some(version) = spool.keep(spawner).await? {
            let length = spool.length();
            if download.note_cut(offset..length, failure.error.kind()) {
                failure.remedy = Remedy::Continue;
            }
            let holder = Holder::Spool(spool.into());
            download.start = Some(Start {
                version,
                length,
                holder,
            });
        }
        Err(failure)
    }

    /// A reply that has nothing for the sink.
    async fn without_body(
        &mut self,
        call: &Call,
        download: &mut Download,
        mut head: Response,
        body: Body,
    ) -> Result<Response, Failure> {
        if download.start.is_some() && may_continue(call, &self.engine.settings.headers) {
            let reading = self
                .seen
                .reading
                .map(|reading| (reading.sign, reading.remedy));
            if matches!(head.status().as_u16(), 204 | 304 | 404 | 410) {
                download.start = None;
                Spool::clear(download.sink.clone(), &*self.engine.spawner).await?;
            } else if reading == Some((Sign::Fine, Remedy::None)) {
                // A 416, or any other final failure that the range may have caused.
                download.start = None;
                return Err(start_afresh("the server would not send the rest"));
            }
        }
        *head.body_mut() = self.collect(call, &mut head, body).await?;
        self.rule(call, head)
    }
}

/// Whether the current hop is a GET of a whole resource. A caller's own range is left as it is.
fn may_continue(call: &Call, defaults: &HeaderMap) -> bool {
    let has_range = |headers: &HeaderMap| headers.contains_key(header::RANGE);
    call.hop.method(&call.request) == Method::GET
        && call.hop_is_idempotent()
        && !has_range(call.request.header_map())
        && !has_range(defaults)
}

/// It uses no retry, and cannot happen twice in a row, since the next attempt asks for no range.
pub(super) fn start_afresh(why: &str) -> Failure {
    let message = format!("the download has to start afresh: {why}");
    Failure::new(Error::new(ErrorKind::Protocol, message), Remedy::Refetch)
}
