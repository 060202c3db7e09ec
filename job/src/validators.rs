//! What lets a later run ask whether a saved file has changed.

use std::fs;

use reqflow_core::http::HeaderValue;
use reqflow_core::http::header::{
    CONTENT_LENGTH, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED,
};
use reqflow_core::{Request, Response, StatusCode, Verdict};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::row::RowDetails;

/// The [`data`](Request::data) of a request that asks whether its file has changed: the journal's
/// note on that file.
///
/// A note is a checksum of the URL and the file's path, the file's size, and then its `ETag` and
/// `Last-Modified`, each of which may be empty, with a line feed between them.
pub(crate) struct Validators(Vec<u8>);

impl Validators {
    /// The note on the file that `reply` has saved or left as it was.
    pub(crate) fn note(
        request: &Request,
        reply: &Response,
        details: &RowDetails,
    ) -> Option<Vec<u8>> {
        let path = details.file.as_ref()?;
        if let Some(Self(note)) = Self::confirmed(request, reply) {
            return Some(note.clone());
        }
        let header = |name| reply.headers().get(name).map(HeaderValue::as_bytes);
        let (etag, modified) = (header(ETAG), header(LAST_MODIFIED));
        if !request.sinks(reply.status()) || etag.or(modified).is_none() {
            return None;
        }
        let stated =
            header(CONTENT_LENGTH).and_then(|size| str::from_utf8(size).ok()?.parse().ok());
        let size = stated.or_else(|| file_size(path))?;
        let [etag, modified] = [etag, modified].map(Option::unwrap_or_default);
        Some(
            [
                &note_start(request, details, size)?[..],
                etag,
                b"\n",
                modified,
            ]
            .concat(),
        )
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
        details: &RowDetails,
        otherwise: impl Fn() -> Option<Verdict> + Send + Sync + 'static,
    ) -> Request {
        let note_start = details
            .file
            .as_deref()
            .and_then(|path| note_start(&request, details, file_size(path)?));
        let Some(values) = note_start.and_then(|note_start| note.strip_prefix(&note_start)) else {
            return request;
        };
        let values = values.split(|&byte| byte == b'\n');
        for (name, value) in [IF_NONE_MATCH, IF_MODIFIED_SINCE].into_iter().zip(values) {
            if !value.is_empty() {
                request = request.header(name, value);
            }
        }
        let is_unchanged = |reply: &Response| reply.status() == StatusCode::NOT_MODIFIED;
        request.data(Self(note.into())).classify(move |reply| {
            is_unchanged(reply)
                .then_some(Verdict::Accept)
                .or_else(&otherwise)
        })
    }
}

/// The start of a note. It goes by the URL as that is shown, since its secrets may change.
fn note_start(request: &Request, details: &RowDetails, size: u64) -> Option<[u8; 16]> {
    let url = details.url.as_deref().unwrap_or(request.url());
    let target = xxh3_64_with_seed(url.as_bytes(), xxh3_64(details.file.as_ref()?.as_bytes()));
    Some((u128::from(size) << 64 | u128::from(target)).to_le_bytes())
}

fn file_size(path: &str) -> Option<u64> {
    fs::metadata(path).ok().map(|file| file.len())
}
