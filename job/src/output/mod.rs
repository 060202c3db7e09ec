//! Turning finished rows into records, and writing those.

mod fate;
mod jsonl;
mod merge;
mod queue;
mod record;
mod table;
mod text;
mod writer;

use std::io;
use std::sync::{Arc, OnceLock};

use reqflow_core::{Method, Request};

use crate::secrets::Secrets;
use crate::settings::{Extraction, OutputFormat};
use crate::warning::Warning;
pub(crate) use fate::is_disk_full;
pub(crate) use queue::Queue;
pub(crate) use record::{Effort, Part, Record};
pub(crate) use table::Table;
pub(crate) use writer::{Destination, Writer};

/// Which replies' bodies go in their records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replies {
    All,
    ExceptToGet,
    /// Those that lack a value that was to be extracted, and those of failed rows.
    Unextracted,
    None,
}

impl Replies {
    pub(crate) fn may_keep(self, request: &Request) -> bool {
        match self {
            Self::All | Self::Unextracted => true,
            Self::ExceptToGet => request.method() != Method::GET,
            Self::None => false,
        }
    }
}

/// What records look like.
pub(crate) struct Layout {
    pub format: OutputFormat,
    pub table: Table,
    pub replies: Replies,
    pub extract: Vec<Extraction>,
    /// Whether they have the reply's headers.
    pub headers: bool,
    pub fallback: Option<String>,
    pub secrets: Arc<Secrets>,
    /// Set by the first good reply in which an extraction finds nothing.
    pub first_miss: OnceLock<Warning>,
}

impl Layout {
    /// What comes before the first record.
    pub(crate) fn header(&self) -> io::Result<Vec<u8>> {
        match self.format {
            OutputFormat::Csv => self.table.header(),
            _ => Ok(Vec::new()),
        }
    }

    /// Adds the record to `text`.
    pub(crate) fn write(&self, record: Record<'_>, text: &mut Vec<u8>) -> io::Result<()> {
        match self.format {
            OutputFormat::Text => text::write(record, self, text)?,
            OutputFormat::Jsonl => jsonl::write(record, self, text)?,
            OutputFormat::Csv => self.table.write(record, self, text)?,
        }
        // The journal has 32 bits for a record's length.
        match u32::try_from(text.len()) {
            Ok(_) => Ok(()),
            Err(_) => Err(io::Error::other(
                "a record is over 4 GiB; use `save` for such bodies",
            )),
        }
    }
}
