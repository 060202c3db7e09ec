//! Telling the user how a run goes: its attempts, its progress and its summary.

mod advice;
mod attempts;
mod forecast;
mod progress;
mod summary;
mod words;

pub(crate) use advice::advice;
pub(crate) use attempts::Observers;
pub(crate) use progress::Progress;
pub(crate) use summary::{Summary, SummaryFile, preview};
