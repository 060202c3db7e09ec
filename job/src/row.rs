//! What travels with a request, so that its outcome can be matched to its row.

use std::num::NonZero;

use parking_lot::Mutex;
use reqflow_core::Request;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use crate::lane::Place;
use crate::memory::Reservation;

/// Identifies a row from one run to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RowId {
    /// The row's line, unless it has an id and has moved since a run first read it.
    pub number: u32,
    /// Changes when the row's text does.
    pub fingerprint: u32,
}

impl RowId {
    pub(crate) fn new(number: u32, text: &[u8]) -> Self {
        let fingerprint = checksum(text);
        Self {
            number,
            fingerprint,
        }
    }
}

/// Journals store these, so the function must never change.
pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    xxh3_64(bytes) as u32
}

/// The [`data`](Request::data) of a row's request.
#[derive(Default)]
pub(crate) struct Row {
    pub id: RowId,
    /// Its first physical line, from 1.
    pub line: u32,
    /// Which of its pages the request is for, from 1, or 0 if the job has no pages.
    pub page: u32,
    /// The number of an earlier row with the same id. It gets that one's record, and is not sent.
    pub original: Option<NonZero<u32>>,
    /// An earlier run may have sent it, so this one only records that.
    pub interrupted: bool,
    /// The checksum of its `Idempotency-Key`, if only that makes it safe to repeat, for a while.
    pub idempotency_key: Option<u32>,
    pub journalled: Mutex<Journalled>,
    pub place: Option<Place>,
    /// Boxed, since a plain URL has none of it.
    pub details: Option<Box<RowDetails>>,
}

/// The parts of a record that are known before the request is sent.
#[derive(Default)]
pub(crate) struct RowDetails {
    /// What `id` makes of the row.
    pub id: Option<String>,
    /// The URL to show, where the one that is sent holds a secret or is invalid.
    pub url: Option<String>,
    pub meta: Option<Box<RawValue>>,
    /// The row's data fields, as an object.
    pub input: Option<Box<RawValue>>,
    /// Where the body is to be saved.
    pub file: Option<String>,
    /// Whether the download goes on from what an earlier run left.
    pub is_continued: bool,
    pub reservation: Option<Reservation>,
}

/// What the journal knows of a row that must not run twice.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Journalled {
    /// Nothing, and there may be no journal.
    #[default]
    Nothing,
    /// An attempt is under way, and none before it stands in the way of another.
    Sending,
    /// Each attempt either cannot have run, or is known to be safe to repeat.
    Cleared,
    /// An attempt may have run, whatever later ones prove.
    MayHaveRun,
    /// The journal has a copy of its record.
    Kept,
}

impl Row {
    /// The row that `request` was made from.
    pub(crate) fn of(request: &Request) -> &Self {
        request
            .data_ref()
            .expect("the planner gives every request its row")
    }

    /// Whether a server may have seen its `Idempotency-Key`.
    pub(crate) fn has_used_key(&self) -> bool {
        self.idempotency_key.is_some() && *self.journalled.lock() == Journalled::MayHaveRun
    }
}

impl RowDetails {
    /// About how many bytes it holds: 0 only if it is empty.
    pub(crate) fn size(&self) -> usize {
        let json = |json: &Option<Box<RawValue>>| json.as_ref().map_or(0, |json| json.get().len());
        let text = |text: &Option<String>| text.as_ref().map_or(0, |text| text.len() + 1);
        json(&self.meta) + json(&self.input) + text(&self.id) + text(&self.url) + text(&self.file)
    }
}
