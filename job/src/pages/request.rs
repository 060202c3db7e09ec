//! Making the request for a row's first page into that for a later one.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use reqflow_core::Request;
use serde_json::value::{RawValue, to_raw_value};

use super::query::{Query, name_of};
use super::{Bookmark, Paging, Trail};
use crate::json::text_of;
use crate::row::RowDetails;
use crate::settings::{Next, Way};

/// Without `max_pages`, a chain that gets this long is taken to have no end.
const MAX_PAGES: u32 = 100_000;

impl Paging {
    /// The trail of a chain whose first page is at `url`.
    pub(crate) fn trail(&self, url: &str) -> Trail {
        let mut trail = Trail::default();
        trail.visit(&self.place_of(url, url, false));
        trail
    }

    /// The request for the page at `bookmark`, or for the first. `details` gets the URL to show.
    pub(crate) fn request(
        &self,
        first: Request,
        details: &mut RowDetails,
        bookmark: Option<&Bookmark>,
        trail: &Trail,
    ) -> Request {
        if first.check().is_err() {
            return first;
        }
        let url = match self.url(first.url(), details, bookmark) {
            Ok(url) => url,
            Err(error) => return first.invalid(error),
        };
        let Some(bookmark) = bookmark else {
            return first;
        };
        let mut request = url.iter().fold(first, |first, url| first.with_url(url));
        if bookmark.has_left_origin {
            request = request.leave_origin();
        }
        // No body got this far in one run, but a later run may have other settings.
        if request.has_left_origin() && !request.body_bytes().is_empty() {
            request.invalid("the next page is on another origin, and the request has a body")
        } else if trail.is_circling {
            request.invalid("the next page repeats an earlier one")
        } else if self.settings.max_pages.is_none() && bookmark.page > MAX_PAGES {
            request.invalid(format!(
                "the chain has not ended after {MAX_PAGES} pages; to go on, give a higher maximum"
            ))
        } else {
            request
        }
    }

    /// The page's URL, unless that is as the templates have made it.
    fn url(
        &self,
        first: &str,
        details: &mut RowDetails,
        bookmark: Option<&Bookmark>,
    ) -> Result<Option<String>> {
        let Some(next) = self.next().filter(|_| !self.is_templated) else {
            return Ok(None);
        };
        let place = bookmark.and_then(|bookmark| bookmark.place.as_deref());
        let (name, value) = match (&next.way, place) {
            (Way::Count(name, step), _) => {
                // An offset starts at 0, but the first page's number may be 0 or 1.
                let query = Query::of(first);
                let start = query.get(name).or((step.get() > 1).then_some("0"));
                let start = start.with_context(|| {
                    format!("the URL does not say which page is the first; put {name}=1 or {name}=0 in its query")
                })?;
                (name, count(name, start, step.get(), bookmark)?.to_string())
            }
            (_, None) => return Ok(None),
            (Way::Cursor(name, _), Some(cursor)) => {
                (name, text_of(serde_json::from_str(cursor)?)?.into())
            }
            (Way::Link | Way::Url(_), Some(place)) => {
                let has_left_origin = bookmark.is_some_and(|bookmark| bookmark.has_left_origin);
                let url = self.url_at(place, first, has_left_origin);
                details.url = details.url.as_ref().map(|_| self.secrets.hide(&url).into());
                return Ok(Some(url));
            }
        };
        let with_value = |url: &str| Query::of(url).with(name, &value).to_url();
        if bookmark.is_some() {
            details.url = details.url.as_deref().map(with_value);
        }
        Ok(Some(with_value(first)))
    }

    /// `url` as the journal may hold it: without credentials, which may be others by the time that
    /// it is used.
    pub(super) fn place_of(&self, url: &str, first: &str, has_left_origin: bool) -> String {
        let place = self.without_first(url, first, has_left_origin);
        match self.secrets.hide_credentials(&place) {
            // A credential that was written out in the settings has no name to be put back by.
            Cow::Owned(hidden) if has_left_origin || !hidden.contains("***") => hidden,
            _ => place,
        }
    }

    /// `url` without what the `first` page's URL can give back: its path, and its query's credentials.
    fn without_first(&self, url: &str, first: &str, has_left_origin: bool) -> String {
        let (mut query, first) = (Query::of(url), Query::of(first));
        let is_restored = |pair: &str| {
            first
                .get(&name_of(pair))
                .is_some_and(|value| self.is_secret(value))
        };
        let is_withheld =
            |pair: &str| self.is_secret(pair) && (has_left_origin || is_restored(pair));
        let count = query.pairs.len();
        query.pairs.retain(|pair| !is_withheld(pair));
        if query.before == first.before {
            query.before = "";
        } else if query.pairs.len() == count {
            return url.into();
        }
        query.to_url()
    }

    /// The reverse of [`place_of`](Self::place_of).
    fn url_at(&self, place: &str, first: &str, has_left_origin: bool) -> String {
        let place = match has_left_origin {
            true => place.into(),
            false => self.secrets.fill(place, first),
        };
        let (mut query, first) = (Query::of(&place), Query::of(first));
        let count = query.pairs.len();
        for pair in first.pairs {
            if !has_left_origin && self.is_secret(&pair) && query.get(&name_of(&pair)).is_none() {
                query.pairs.push(pair);
            }
        }
        if query.before.is_empty() {
            query.before = first.before;
        } else if query.pairs.len() == count {
            return place.clone();
        }
        query.to_url()
    }

    fn is_secret(&self, text: &str) -> bool {
        matches!(self.secrets.hide_credentials(text), Cow::Owned(_))
    }
}

/// The value that the templates get for the parameter of `next`, on the page at `bookmark`. `first`
/// is the one that the row gives it.
pub(crate) fn template_value(
    next: &Next,
    first: Option<&RawValue>,
    bookmark: Option<&Bookmark>,
) -> Result<Option<Box<RawValue>>> {
    let cursor = bookmark.and_then(|bookmark| bookmark.place.clone());
    match (&next.way, first) {
        (Way::Count(name, step), Some(first)) => {
            let value = count(name, &text_of(first)?, step.get(), bookmark)?;
            Ok(Some(to_raw_value(&value)?))
        }
        (Way::Count(name, _), None) => bail!("the row has no {name:?} field"),
        _ => Ok(cursor.map(RawValue::from_string).transpose()?),
    }
}

/// The value of a count on the page at `bookmark`.
fn count(name: &str, start: &str, step: u32, bookmark: Option<&Bookmark>) -> Result<u64> {
    let start = start.trim().parse::<u64>().ok();
    let start = start.with_context(|| format!("{name} is not a whole number"))?;
    let pages_before = bookmark.map_or(0, |bookmark| bookmark.page - 1);
    let (value, overflows) = start.overflowing_add(u64::from(step) * u64::from(pages_before));
    ensure!(!overflows, "{name} is too large");
    Ok(value)
}
