//! Reading a page: its items, and where the next one is.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;

use reqflow_core::{Error, ErrorKind, Method, Request, Response};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Bookmark, Paging, Trail};
use crate::json::{Document, Pointer, children, is_null, says_nothing, text_of};
use crate::row::Row;
use crate::settings::Way;

/// In bytes, which is as long as a URL can be.
const MAX_CURSOR: usize = 64 << 10;

/// In bytes. It keeps a small reply from filling the disk.
const MAX_RECORDS: usize = 256 << 20;

/// About what a record takes besides its item, URL, headers and row.
const RECORD_FRAME: usize = 128;

/// A reply that is whole and makes sense as a page.
pub(crate) struct Page {
    /// An array, or a null for no items. `None` if the page itself is the record.
    pub items: Option<Box<RawValue>>,
    /// `None` at the end of the chain.
    pub next: Option<Bookmark>,
}

impl Paging {
    /// Reads the `reply` to `request`, in a chain that began at `first_url` and has come along `trail`.
    pub(crate) fn read(
        &self,
        request: &Request,
        reply: &Response,
        first_url: &str,
        trail: &Trail,
    ) -> Result<Page, Error> {
        let (document, page) = (Document::of(reply), Row::of(request).page);
        // An earlier run may have found this one.
        self.has_found_next.fetch_or(page > 1, Relaxed);
        // A status such as 404 gets here only if the client was told to accept it.
        let is_blank = reply.body().is_empty() || !reply.status().is_success();
        let list = match &self.settings.items {
            _ if is_blank => None,
            Some(pointer) => Some(find_list(&document, pointer)?),
            None => None,
        };
        let items = self.settings.items.as_ref();
        let items = items.map(|_| list.unwrap_or(RawValue::NULL));
        if let Some(items) = items {
            self.check_size(request, reply, items)?;
        }
        let is_empty = match items {
            Some(items) => says_nothing(items),
            None => !reply.status().is_success() || reply.body().trim_ascii() == b"[]",
        };
        let content = list.map_or(&reply.body()[..], |list| list.get().as_bytes());
        let content = xxh3_64_with_seed(content, 1);

        let next = match self.goes_on(&document, is_empty)? {
            true => self.find_next(request, reply, &document, first_url)?,
            false => None,
        };
        // A server that ignores the parameter would have the same items written again and again.
        let leads_nowhere_new = |next: &Bookmark| {
            next.place
                .as_ref()
                .is_none_or(|place| trail.has_place(place))
        };
        let counts = self.next().is_some_and(|next| next.counts());
        let is_repeat = list.is_some() && trail.after == Some(content)
            || trail.has_items(content) && next.as_ref().map_or(counts, leads_nowhere_new);
        if !is_empty && is_repeat {
            let advice = match items {
                Some(_) => "",
                None => ", or say where the items are, so that an empty page can end the chain",
            };
            let message = format!(
                "this page repeats an earlier one; check the name of its parameter{advice}"
            );
            return Err(Error::new(ErrorKind::Redirect, message));
        }
        if is_empty && self.settings.while_true.is_none() && self.names_next(reply, &document) {
            self.has_ignored_next.store(true, Relaxed);
        }
        let follows_short_page = match items {
            Some(items) => self.is_short(items, trail)?,
            None => false,
        };
        let next = next.map(|next| Bookmark {
            follows_short_page,
            page: page + 1,
            after: content,
            ..next
        });
        let items = items.map(RawValue::to_owned);
        Ok(Page { items, next })
    }

    /// Each item's record repeats the row, so a small reply can make a great deal of text.
    fn check_size(
        &self,
        request: &Request,
        reply: &Response,
        list: &RawValue,
    ) -> Result<(), Error> {
        let mut each = RECORD_FRAME + reply.url().len();
        each += Row::of(request)
            .details
            .as_ref()
            .map_or(0, |details| details.size());
        if self.settings.include || self.settings.pointers().any(Pointer::is_header) {
            let headers = reply.headers().iter();
            each += headers
                .map(|(name, value)| name.as_str().len() + value.len())
                .sum::<usize>();
        }
        let length = list.get().len();
        let fits = |count: usize| count.saturating_mul(each) <= MAX_RECORDS.saturating_sub(length);
        // An item and its comma take two bytes or more, so most pages need no counting.
        match fits(length / 2) || fits(children(list).count()) {
            true => Ok(()),
            false => Err(unreadable(
                "the page's records would take over 256 MiB; ask for smaller pages".into(),
            )),
        }
    }

    /// Whether a page has fewer `items` than an offset rises by. Fails if the offset has
    /// skipped items, or would double them.
    fn is_short(&self, items: &RawValue, trail: &Trail) -> Result<bool, Error> {
        let (name, step) = match self.next().map(|next| &next.way) {
            Some(Way::Count(name, step)) if step.get() > 1 => (name, step.get() as usize),
            _ => return Ok(false),
        };
        let count = children(items).count();
        let flaw = match count {
            _ if count > step => format!("this page has {count} items"),
            1.. if trail.follows_short_page => "the page before had fewer items".into(),
            _ => return Ok(count < step),
        };
        Err(unreadable(format!(
            "{name} rises by {step}, but {flaw}; make it rise by the size of a page"
        )))
    }

    /// Whether the page itself says where another is.
    fn names_next(&self, reply: &Response, document: &Document<'_>) -> bool {
        self.next().is_some_and(|next| match next.pointer() {
            Some(pointer) => document
                .find(pointer)
                .is_some_and(|value| !says_nothing(&value)),
            None => !next.counts() && matches!(reply.link("next"), Ok(Some(_))),
        })
    }

    fn goes_on(&self, document: &Document<'_>, is_empty: bool) -> Result<bool, Error> {
        let Some(pointer) = &self.settings.while_true else {
            return Ok(!is_empty);
        };
        let is_false = |value: &RawValue| {
            let text = text_of(value).unwrap_or_default();
            says_nothing(value) || text.eq_ignore_ascii_case("false") || text == "0"
        };
        match document.find(pointer) {
            Some(value) => Ok(!is_false(&value)),
            None if is_empty => Ok(false),
            None => Err(unreadable(format!("the page has nothing at {pointer}"))),
        }
    }

    /// A bookmark that has only the next page's place.
    fn find_next(
        &self,
        request: &Request,
        reply: &Response,
        document: &Document<'_>,
        first_url: &str,
    ) -> Result<Option<Bookmark>, Error> {
        let Some(next) = self.next() else {
            return Ok(None);
        };
        let value = next
            .pointer()
            .and_then(|pointer| self.value_at(document, pointer));
        let url = match (&next.way, value) {
            (Way::Count(..), _) => return Ok(Some(Bookmark::default())),
            (Way::Link, _) => reply.link("next")?,
            (_, None) => None,
            (Way::Cursor(..), Some(cursor)) if cursor.get().len() > MAX_CURSOR => {
                return Err(unreadable("the page's cursor is over 64 KiB".into()));
            }
            (Way::Cursor(..), Some(cursor)) => {
                let place = Some(cursor.get().into());
                return Ok(Some(Bookmark {
                    place,
                    ..Bookmark::default()
                }));
            }
            (Way::Url(pointer), Some(value)) => Some(as_url(&value).ok_or_else(|| {
                unreadable(format!(
                    "the page has no URL at {pointer}; for a cursor, write NAME={pointer}"
                ))
            })?),
        };
        let follow = |url: String| {
            let next = request.follow(reply, &url);
            let unfit = |error| {
                Error::new(
                    ErrorKind::Redirect,
                    format!("cannot follow the next page: {error}"),
                )
            };
            next.check().map_err(unfit)?;
            let has_left_origin = next.has_left_origin();
            Ok(Bookmark {
                place: Some(self.place_of(next.url(), first_url, has_left_origin)),
                has_left_origin,
                is_get: next.method() == Method::GET && next.body_bytes().is_empty(),
                ..Bookmark::default()
            })
        };
        url.map(follow).transpose()
    }

    /// The value at the pointer of `next`, unless it says that there is no next page.
    fn value_at<'a>(
        &self,
        document: &'a Document<'_>,
        pointer: &Pointer,
    ) -> Option<Cow<'a, RawValue>> {
        let value = document.find(pointer);
        match value {
            Some(_) => self.has_found_next.store(true, Relaxed),
            None => self.has_missed_next.store(true, Relaxed),
        }
        value.filter(|value| !says_nothing(value))
    }
}

/// An array, or a null for none. Anything else may be an error, and must not pass for the end.
fn find_list<'a>(document: &'a Document<'_>, pointer: &Pointer) -> Result<&'a RawValue, Error> {
    let json = document
        .json()
        .ok_or_else(|| unreadable("the page is not JSON".into()))?;
    let list = pointer
        .follow(json)
        .filter(|list| list.get().starts_with('[') || is_null(list));
    list.ok_or_else(|| unreadable(format!("the page has no array at {pointer}")))
}

/// A bare word or number would make a relative URL, but is far likelier to be a cursor.
fn as_url(value: &RawValue) -> Option<String> {
    let text = text_of(value)
        .ok()
        .filter(|_| value.get().starts_with('"'))?;
    text.contains(['/', '?']).then(|| text.into())
}

fn unreadable(message: String) -> Error {
    Error::new(ErrorKind::Decode, message)
}
