//! Where a chain's next page is, and where the chain has been.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// What the page before says of a page. The journal holds it as JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Bookmark {
    /// From 2.
    pub page: u32,
    /// Its URL, or its cursor as JSON. A count needs neither.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) place: Option<String>,
    /// A hash of the items of the page before.
    pub(super) after: u64,
    /// Whether the page before had fewer items than an offset rises by.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) follows_short_page: bool,
    /// Whether the chain has been to another origin, and so gets no credentials.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_left_origin: bool,
    /// Whether the page is fetched with GET, as after a redirect, whatever the row's method.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_get: bool,
}

impl Bookmark {
    pub(crate) fn to_note(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it has only numbers and strings")
    }

    pub(crate) fn from_note(note: &[u8]) -> Option<Self> {
        let bookmark = serde_json::from_slice(note).ok();
        bookmark.filter(|Self { page, .. }| (2..u32::MAX).contains(page))
    }
}

/// The places and the items of a chain's pages so far, as hashes.
#[derive(Default)]
pub(crate) struct Trail {
    seen: HashSet<u64>,
    /// Whether the latest bookmark leads to a page that the chain has had.
    pub(super) is_circling: bool,
    /// As in the latest bookmark.
    pub(super) after: Option<u64>,
    pub(super) follows_short_page: bool,
}

impl Trail {
    pub(crate) fn add(&mut self, bookmark: &Bookmark) {
        self.seen.insert(bookmark.after);
        self.after = Some(bookmark.after);
        self.follows_short_page = bookmark.follows_short_page;
        self.is_circling = bookmark
            .place
            .as_ref()
            .is_some_and(|place| !self.visit(place));
    }

    /// Notes a place, and returns whether it is new.
    pub(super) fn visit(&mut self, place: &str) -> bool {
        self.seen.insert(xxh3_64(place.as_bytes()))
    }

    pub(super) fn has_place(&self, place: &str) -> bool {
        self.seen.contains(&xxh3_64(place.as_bytes()))
    }

    pub(super) fn has_items(&self, hash: u64) -> bool {
        self.seen.contains(&hash)
    }
}
