//! Telling whether a range is the rest of the very file whose start is kept.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::time::{Duration, SystemTime};

use http::header::{self, HeaderMap, HeaderName, HeaderValue};

use crate::values::{Request, Response};

/// A file that was last changed less long before its reply may change again under the same date.
/// RFC 9110 (8.8.2.2) asks for one second, and some file systems count in twos.
const SETTLED: Duration = Duration::from_secs(2);
/// An `ETag` this long, with its quotes, is a digest or the like, which no other file has.
const UNIQUE_TAG: usize = 18;

/// One version of one resource, whose bytes are the same whenever they are sent.
#[derive(Clone)]
pub(super) struct Version {
    /// A hash of what was asked for and who answered, since a validator says nothing across URLs.
    resource: u64,
    length: Option<u64>,
    /// A strong `ETag`, or a `Last-Modified` that is as good.
    validator: HeaderValue,
}

impl Version {
    /// That of a reply whose whole has this `length`, if it has one that can be relied on.
    pub(super) fn of(request: &Request, head: &Response, length: Option<u64>) -> Option<Self> {
        let headers = head.headers();
        // No server can be trusted to compress the same way twice, nor a decoder be started midway.
        let mut codings = headers.get_all(header::CONTENT_ENCODING).iter();
        if codings.any(|coding| coding != "identity") {
            return None;
        }
        let date = |name| httpdate::parse_http_date(text(headers, name)?).ok();
        let modified = date(header::LAST_MODIFIED);
        let age = || date(header::DATE)?.duration_since(modified?).ok();
        let (validator, is_date) = match headers.contains_key(header::ETAG) {
            true => {
                let tag = text(headers, header::ETAG).filter(|tag| is_strong(tag))?;
                (tag, modified.is_some_and(|modified| spells(tag, modified)))
            }
            false => (text(headers, header::LAST_MODIFIED)?, true),
        };
        if is_date && age()? < SETTLED {
            return None;
        }
        let is_unique = !is_date && validator.len() >= UNIQUE_TAG;
        Some(Self {
            resource: resource(request, head, is_unique),
            length,
            validator: validator.parse().ok()?,
        })
    }

    /// Reads what [`Display`](fmt::Display) wrote.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (resource, rest) = text.split_once(' ')?;
        let (length, validator) = rest.split_once(' ')?;
        Some(Self {
            resource: u64::from_str_radix(resource, 16).ok()?,
            length: length_or_star(length)?,
            validator: validator.parse().ok()?,
        })
    }

    /// Makes a request ask for this version from `offset` on, or else for the whole of another.
    pub(super) fn ask_from(&self, offset: u64, headers: &mut HeaderMap) {
        let range = HeaderValue::try_from(format!("bytes={offset}-")).expect("it is ASCII");
        headers.insert(header::RANGE, range);
        headers.insert(header::IF_RANGE, self.validator.clone());
        headers.insert(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        );
    }

    /// The bytes of this version that a 206 carries, if it proves that it does. The whole's length
    /// is known from then on.
    ///
    /// Some servers heed `Range` and not `If-Range`, so the status alone proves nothing.
    pub(super) fn range_in(&mut self, request: &Request, head: &Response) -> Option<Range<u64>> {
        let (range, stated) = content_range(text(head.headers(), header::CONTENT_RANGE)?)?;
        let length = self.length.or(stated)?;
        let theirs = Self::of(request, head, stated)?;
        let carried = head.headers().get(header::CONTENT_LENGTH);
        let is_same = (theirs.resource, &theirs.validator) == (self.resource, &self.validator)
            && stated.is_none_or(|stated| stated == length)
            && range.end <= length
            && carried.is_none_or(|carried| carried == HeaderValue::from(range.end - range.start));
        self.length = Some(length);
        is_same.then_some(range)
    }

    pub(super) fn length(&self) -> Option<u64> {
        self.length
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = self.length.map_or("*".into(), |length| length.to_string());
        let validator = self.validator.to_str().unwrap_or_default();
        write!(f, "{:016x} {length} {validator}", self.resource)
    }
}

/// A header's value, if it has exactly one.
fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    let mut values = headers.get_all(name).iter();
    values
        .next()
        .filter(|_| values.next().is_none())?
        .to_str()
        .ok()
}

fn is_strong(tag: &str) -> bool {
    tag.len() > 2 && tag.starts_with('"') && tag.ends_with('"')
}

/// Whether `tag` is made from the file's date in whole seconds, as nginx's is.
fn spells(tag: &str, modified: SystemTime) -> bool {
    let since = modified.duration_since(SystemTime::UNIX_EPOCH);
    let seconds = format!("{:x}", since.unwrap_or_default().as_secs());
    tag.split(['"', '-']).any(|part| part == seconds)
}

/// Another build may hash otherwise, which only makes a download start afresh.
fn resource(request: &Request, head: &Response, has_unique_tag: bool) -> u64 {
    let mut hasher = DefaultHasher::new();
    // A redirect to a store is often signed anew each time, in its query.
    let answered = match head.url().split_once('?') {
        Some((unsigned, _)) if has_unique_tag => unsigned,
        _ => head.url(),
    };
    (request.url(), request.body_bytes(), answered).hash(&mut hasher);
    let headers = request.header_map().iter();
    headers
        .filter(|(name, value)| !value.is_sensitive() && !name.as_str().starts_with("if-"))
        .for_each(|header| header.hash(&mut hasher));
    hasher.finish()
}

/// Reads `bytes FIRST-LAST/LENGTH`, where the length may be `*`.
fn content_range(text: &str) -> Option<(Range<u64>, Option<u64>)> {
    let (unit, rest) = text.split_once(' ')?;
    let (first, rest) = rest.split_once('-')?;
    let (last, length) = rest.split_once('/')?;
    let range = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
    let is_valid = unit.eq_ignore_ascii_case("bytes") && !range.is_empty();
    is_valid.then_some((range, length_or_star(length)?))
}

fn length_or_star(text: &str) -> Option<Option<u64>> {
    match text {
        "*" => Some(None),
        digits => digits.parse().ok().map(Some),
    }
}
