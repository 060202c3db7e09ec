//! Telling the user how a run goes: its attempts, its progress and its summary.

mod attempts;
mod progress;
mod summary;
mod tally;
mod words;

pub(crate) use attempts::Watchers;
pub(crate) use progress::Progress;
pub(crate) use summary::{Summary, SummaryFile};
pub(crate) use tally::Tally;
pub(crate) use words::rows;
