//! A row whose reply is a chain of pages.
//!
//! A page's records are written and journalled as one, with a [`Bookmark`] of where the next is. So
//! a later run finds a page either whole or not at all. Each page's request is made afresh from the
//! row and the bookmark, whichever run wrote that.

mod bookmark;
mod query;
mod reading;
mod request;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::secrets::Secrets;
use crate::settings::{Next, Settings};
use crate::warning::Warning;
pub(crate) use bookmark::{Bookmark, Trail};
pub(crate) use reading::Page;
pub(crate) use request::template_value;

/// The settings of a job that reads its replies as pages.
pub(crate) struct Paging {
    settings: Arc<Settings>,
    /// Whether a template has the parameter of `next`, so that the query does not.
    is_templated: bool,
    secrets: Arc<Secrets>,
    /// Whether any page has had a value at the pointer of `next`, and whether any has lacked one.
    has_found_next: AtomicBool,
    has_missed_next: AtomicBool,
    /// Whether an empty page has ended a chain though it had a next.
    has_ignored_next: AtomicBool,
}

impl Paging {
    pub(crate) fn new(settings: Arc<Settings>, is_templated: bool, secrets: Arc<Secrets>) -> Self {
        Self {
            settings,
            is_templated,
            secrets,
            has_found_next: false.into(),
            has_missed_next: false.into(),
            has_ignored_next: false.into(),
        }
    }

    /// Why the chains may have ended too soon.
    pub(crate) fn doubt(&self) -> Option<Warning> {
        if self.has_ignored_next.load(Relaxed) {
            return Some(Warning::EmptyPage);
        }
        let is_mistyped = self.has_missed_next.load(Relaxed) && !self.has_found_next.load(Relaxed);
        is_mistyped.then_some(Warning::NoNext)
    }

    fn next(&self) -> Option<&Next> {
        self.settings.next.as_ref()
    }
}
