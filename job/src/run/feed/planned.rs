//! A row's request, with all that this run knows of the row.

use std::sync::Arc;

use parking_lot::Mutex;
use reqflow_core::{Error, Outcome, Request};

use super::Feed;
use crate::cost::Bill;
use crate::input::RawRow;
use crate::lane::Place;
use crate::memory::Reservation;
use crate::pages::{Bookmark, Page, Trail};
use crate::request::{Subject, TokenUse, partial_file};
use crate::restart::Mark;
use crate::row::{Journalled, Row, RowDetails, RowId, checksum};
use crate::validators::Validators;

/// A row's request, which is not yet counted against any bound.
pub(in crate::run) struct Planned {
    pub request: Request,
    details: RowDetails,
    pub(super) row: Row,
    chain: Option<Chain>,
}

/// What the requests for one row's pages share, as their [`data`](Request::data).
struct Chain {
    /// The row's.
    text: Box<str>,
    first_url: String,
    trail: Mutex<Trail>,
    _reservation: Option<Reservation>,
}

impl Planned {
    /// Removes what a killed run left of its body, unless the download can go on from there. This
    /// run may never write there.
    pub(in crate::run) fn remove_partial_file(&self) {
        if let Some(file) = self
            .details
            .file
            .as_ref()
            .filter(|_| !self.details.is_continued)
        {
            let _ = std::fs::remove_file(partial_file(file.as_ref()));
        }
    }
}

impl Feed {
    /// The row's first request in this run.
    pub(in crate::run) fn plan(&self, row: RawRow<'_>) -> Planned {
        let (number, original) = self.identify(row);
        let notes = self.history.bookmarks(number).iter();
        let bookmarks = Vec::from_iter(notes.filter_map(|note| Bookmark::from_note(note)));
        let bookmark = bookmarks.last();
        let subject = Subject {
            row,
            number,
            bookmark,
        };
        let (mut request, mut details) = self.planner.lock().plan(subject);
        let mut chain = None;
        if let Some(paging) = &self.paging {
            let first_url = request.url().to_owned();
            let mut trail = paging.trail(&first_url);
            bookmarks.iter().for_each(|bookmark| trail.add(bookmark));
            request = paging.request(request, &mut details, bookmark, &trail);
            chain = Some(Chain {
                text: row.text.into(),
                first_url,
                trail: Mutex::new(trail),
                _reservation: None,
            });
        }
        if let Some(note) = self.history.validators(number) {
            let token = request.data_ref::<Arc<TokenUse>>().cloned();
            request = Validators::ask(request, note, &details, move || token.as_ref()?.verdict());
        }
        let (mut request, mut row) = self.prepare(request, subject);
        if original.is_some() {
            request = request.invalid("an earlier row has the same id");
            (row.original, details.file) = (original, None);
        } else if self.recall(&request, &mut row) {
            request = request.invalid("the run ended while this request was under way");
        }
        Planned {
            request,
            details,
            row,
            chain,
        }
    }

    /// Gives the job's caller the last word on `request`.
    fn prepare(&self, mut request: Request, subject: Subject<'_>) -> (Request, Row) {
        if let Some(prepare) = &self.prepare {
            request = prepare.lock()(request);
        }
        if self.settings.is_billed() {
            request = Bill::attach(request, self.cost_from.as_ref());
        }
        let needs_key = self.settings.idempotent.is_none()
            && !request.method().is_idempotent()
            && request.is_idempotent();
        let key = needs_key.then(|| request.header_map().get("idempotency-key"));
        let first_page = self.paging.is_some().into();
        let row = Row {
            id: RowId::new(subject.number, subject.row.text.as_bytes()),
            line: subject.row.line,
            page: subject
                .bookmark
                .map_or(first_page, |bookmark| bookmark.page),
            idempotency_key: key.flatten().map(|key| checksum(key.as_bytes())),
            ..Row::default()
        };
        (request, row)
    }

    /// Tells `row` what earlier runs did with its `request`, and returns whether that must not go.
    fn recall(&self, request: &Request, row: &mut Row) -> bool {
        let earlier_key = self.history.live_key(row.id.number);
        // With no key or with another, the server could not tell that it has seen the request.
        let has_lost_key = earlier_key.is_some_and(|earlier| {
            !request.is_idempotent() || row.idempotency_key.is_some_and(|key| key != earlier)
        });
        // What the journal says of the earlier attempt stands, whatever becomes of this run's.
        if row.idempotency_key.is_some() && row.idempotency_key == earlier_key {
            *row.journalled.get_mut() = Journalled::MayHaveRun;
        }
        row.interrupted = self.history.mark(row.id.number) == Mark::InDoubt
            || has_lost_key && !self.settings.retry_unknown;
        row.interrupted
    }

    /// The row's request with placeholders for its secrets.
    pub(in crate::run) fn show(&self, row: RawRow<'_>) -> Request {
        let subject = Subject::first(row, self.identify(row).0);
        self.planner.lock().plan_for_show(subject)
    }

    /// The request with its [`Row`]. It waits while too much data waits to be given back.
    pub(in crate::run) fn finish(&self, planned: Planned, place: Option<Place>) -> Request {
        let Planned {
            request,
            mut details,
            row,
            chain,
        } = planned;
        let Some(chain) = chain else {
            details.reservation = self.memory.reserve(details.size());
            return with_row(request, Row { place, ..row }, details);
        };
        let _reservation = self.memory.reserve(details.size() + chain.text.len());
        let request = with_row(request, Row { place, ..row }, details);
        request.data(Arc::new(Chain {
            _reservation,
            ..chain
        }))
    }

    /// Reads a good reply as a page, if the job has those. Also gives the request for the next
    /// page, if this run is to fetch one.
    pub(in crate::run) fn read_page(
        &self,
        outcome: &Outcome,
    ) -> Result<Option<(Page, Option<Request>)>, Error> {
        let (request, chain) = (&outcome.request, outcome.request.data_ref::<Arc<Chain>>());
        let (Some(paging), Some(chain), Ok(reply)) = (&self.paging, chain, &outcome.result) else {
            return Ok(None);
        };
        let mut trail = chain.trail.lock();
        let page = paging.read(request, reply, &chain.first_url, &trail)?;
        let bookmark = page
            .next
            .as_ref()
            .filter(|next| self.settings.wants_page(next.page));
        let next = bookmark.map(|next| {
            trail.add(next);
            let &Row { id, line, .. } = Row::of(request);
            let row = RawRow {
                line,
                text: &chain.text,
                flaw: None,
            };
            let subject = Subject {
                row,
                number: id.number,
                bookmark,
            };
            let (first, mut details) = self.planner.lock().plan(subject);
            let request = paging.request(first, &mut details, bookmark, &trail);
            let (request, row) = self.prepare(request, subject);
            with_row(request, row, details).data(chain.clone())
        });
        Ok(Some((page, next)))
    }
}

fn with_row(request: Request, row: Row, details: RowDetails) -> Request {
    let details = (details.size() > 0).then(|| Box::new(details));
    request.data(Row { details, ..row })
}
