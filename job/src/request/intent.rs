//! Rows whose requests would probably not be what their user means.

use std::fmt;

use reqflow_core::Method;

use super::assemble::takes_body;
use super::blueprint::Blueprint;
use crate::json::{Fields, is_null, text_of};
use crate::settings::parse;
use crate::text::same_name;

/// What people call a field that holds a request's content, or the file with it.
const CONTENT_FIELDS: [&str; 9] = [
    "file", "files", "filename", "filepath", "path", "upload", "content", "data", "payload",
];

/// Why a row is not sent until the settings state the intent.
#[derive(Debug)]
pub(super) enum Doubt {
    /// Only this field would make the request a POST, and the row looks like an item of a listing.
    Listing(&'static str),
    /// The request would have no body, though this field seems to hold one.
    Unsent(Method, String),
}

impl Doubt {
    /// `unused` are the row's fields that nothing sends. `is_request` says whether a row's own
    /// `method` and `body` count.
    pub(super) fn about(
        blueprint: &Blueprint,
        fields: &Fields<'_>,
        unused: &[&str],
        is_request: bool,
    ) -> Option<Self> {
        if blueprint.url.is_some() || unused.is_empty() {
            return None;
        }
        let own = |name| {
            fields
                .get(name)
                .filter(|value| is_request && !is_null(value))
        };
        let method = match own("method") {
            Some(method) => Some(parse::method(&text_of(method).ok()?).ok()?),
            None => blueprint.method.clone(),
        };
        let Some(method) = method else {
            // A job's own record has its reply in `json`.
            let is_record = own("line").and(own("ok")).and(own("json"));
            let field = own("body").map(|_| "body").or(is_record.map(|_| "json"));
            return field.map(Self::Listing);
        };
        let has_body = blueprint.has_body()
            || ["body", "json", "form"]
                .into_iter()
                .any(|name| own(name).is_some());
        if has_body || !takes_body(&method) {
            return None;
        }
        let is_content = |name: &&&str| CONTENT_FIELDS.iter().any(|known| same_name(known, name));
        Some(Self::Unsent(
            method,
            unused.iter().find(is_content)?.to_string(),
        ))
    }

    /// The settings that would state the intent.
    pub(super) fn advice(&self, url_field: &str) -> String {
        match self {
            Self::Listing(_) => format!(
                "to fetch each URL, add `url` '{{{{{url_field}}}}}'; to send the field, add `method` POST"
            ),
            Self::Unsent(_, field) => format!(
                "to send the file that it names, add `upload_file` '{{{{{field}}}}}'; to send the field's own value, add `json` '{{{{{field}}}}}'; to send no body, add `data` ''"
            ),
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listing(field) => write!(
                f,
                "the row names no method and looks like data, but its {field:?} field would make it a POST"
            ),
            Self::Unsent(method, field) => write!(
                f,
                "the row's {field:?} field is not sent, so its {method} would have no body"
            ),
        }
    }
}

impl std::error::Error for Doubt {}
