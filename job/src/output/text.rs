//! Records as lines for people: `200 URL`, or `error URL kind: message`.

use std::io::{self, Write};

use reqflow_core::ErrorKind;

use super::{Layout, Record};
use crate::text::printable;

pub(super) fn write(record: Record<'_>, layout: &Layout, out: &mut Vec<u8>) -> io::Result<()> {
    let url = record.url(&layout.secrets);
    let url = printable(if url.is_empty() { "-" } else { &url });
    // A status would pass off a reply that broke halfway as a good one.
    let kind = record.error.map(reqflow_core::Error::kind);
    let says_all = matches!(kind, None | Some(ErrorKind::Status | ErrorKind::Throttled));
    if let Some(response) = record.response.filter(|_| says_all) {
        for part in [response.status().as_str(), " ", &url, "\n"] {
            out.extend_from_slice(part.as_bytes());
        }
    } else if let Some(failure) = record.failure(&layout.secrets.with(record.request)) {
        write!(
            out,
            "error {url} {}: {}",
            failure.kind,
            printable(&failure.message)
        )?;
        if matches!(kind, Some(ErrorKind::InvalidRequest | ErrorKind::Item)) {
            write!(out, " (line {})", record.row.line)?;
        }
        writeln!(out)?;
    }
    Ok(())
}
