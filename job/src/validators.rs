//! What lets a later run ask whether a saved file has changed.

use std::fs;

use reqflow_core::http::header::{ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use reqflow_core::{Request, Response, StatusCode, Verdict};
use serde::{Deserialize, Serialize};

use crate::row::{Echo, checksum};

/// The journal holds it as JSON. It is also the [`data`](Request::data) of a request that asks with it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Validators {
    /// A checksum of the URL and the file's path.
    target: u32,
    /// The file's, in bytes.
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    etag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    modified: Option<String>,
}

impl Validators {
    /// Those of the file that `reply` has saved or left as it was, for the journal.
    pub(crate) fn note(request: &Request, reply: &Response, echo: &Echo) -> Option<Vec<u8>> {
        let path = echo.file.as_ref()?;
        if let Some(confirmed) = Self::confirmed(request, reply) {
            return serde_json::to_vec(confirmed).ok();
        }
        let header = |name| Some(reply.headers().get(name)?.to_str().ok()?.to_owned());
        let (etag, modified) = (header(ETAG), header(LAST_MODIFIED));
        let is_useful = request.sinks(reply.status()) && (etag.is_some() || modified.is_some());
        let size = is_useful.then(|| fs::metadata(path).ok())??.len();
        let target = target(request, echo)?;
        serde_json::to_vec(&Self {
            target,
            size,
            etag,
            modified,
        })
        .ok()
    }

    /// Those that `request` asked with, if `reply` says that they still hold.
    pub(crate) fn confirmed<'a>(request: &'a Request, reply: &Response) -> Option<&'a Self> {
        (reply.status() == StatusCode::NOT_MODIFIED).then(|| request.data_ref())?
    }

    /// Makes `request` conditional, if the file that the `note` is about is still in its place. Its
    /// classifier then accepts a 304, and leaves any other reply to `otherwise`.
    pub(crate) fn ask(
        mut request: Request,
        note: &[u8],
        echo: &Echo,
        otherwise: impl Fn() -> Option<Verdict> + Send + Sync + 'static,
    ) -> Request {
        let is_there = |stored: &Self| {
            let file = echo.file.as_ref().and_then(|path| fs::metadata(path).ok());
            target(&request, echo) == Some(stored.target)
                && file.is_some_and(|file| file.len() == stored.size)
        };
        let Some(stored) = serde_json::from_slice(note).ok().filter(is_there) else {
            return request;
        };
        for (name, value) in [
            (IF_NONE_MATCH, &stored.etag),
            (IF_MODIFIED_SINCE, &stored.modified),
        ] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        let is_unchanged = |reply: &Response| reply.status() == StatusCode::NOT_MODIFIED;
        request.data(stored).classify(move |reply| {
            is_unchanged(reply)
                .then_some(Verdict::Accept)
                .or_else(&otherwise)
        })
    }
}

/// By the URL as it is shown, since its secrets may change.
fn target(request: &Request, echo: &Echo) -> Option<u32> {
    let url = echo.url.as_deref().unwrap_or(request.url());
    Some(checksum(
        format!("{url}\n{}", echo.file.as_ref()?).as_bytes(),
    ))
}
