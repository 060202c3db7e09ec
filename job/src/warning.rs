//! What a job has to say that is no reason to stop.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::shard::{Shard, ShardBy};

/// Something that a job's user should know, and that is no reason to stop. It displays as a line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// The input, of this name, has no rows.
    NoRows(String),
    /// No row is this shard's.
    EmptyShard(Shard, ShardBy),
    /// This line was taken for a table's header, and the lines above it are skipped.
    TextAboveHeader(u32),
    /// This line was taken for a table's header, though it leaves a column unnamed.
    UnnamedColumn(u32),
    /// The row on this line has fields, here listed, that no request has a use for.
    UnusedFields(u32, String),
    /// `item_retry` is set, and `item_retries` is not.
    NoItemRetries,
    /// This output ended in part of a record, which was cut off.
    TornRecord(PathBuf),
    /// The first file ended in lines that the job did not write, which were moved to the second.
    UnknownLines(PathBuf, PathBuf),
    /// The settings give another method, URL or body than they did for the rows that are done.
    OtherRequests,
    /// The reply to the row on this line is the first to state no cost.
    NoCost(u32),
    /// The reply to the row on this line is the first with nothing for the extraction of this name.
    NothingExtracted(u32, String),
    /// No page had anything at the pointer of `next`, so each chain ended at its first.
    NoNext,
    /// A page with no items ended its chain, though it had a next.
    EmptyPage,
    /// Sending waits this long, because of what an earlier run spent of a rate.
    WaitingForRates(Duration),
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoRows(input) => write!(f, "{input} has no rows"),
            Self::EmptyShard(shard, ShardBy::Row) => write!(f, "shard {shard} has no rows"),
            Self::EmptyShard(shard, ShardBy::Host) => {
                write!(
                    f,
                    "shard {shard} has no rows; with few hosts, use `shard_by` row"
                )
            }
            Self::TextAboveHeader(line) => {
                write!(
                    f,
                    "taking line {line} for the header, and skipping what is above it"
                )
            }
            Self::UnnamedColumn(line) => write!(
                f,
                "taking line {line} for the header, though it leaves a column unnamed; if it only groups the names below it, delete it"
            ),
            Self::UnusedFields(line, fields) => write!(
                f,
                "line {line} has fields that are not sent: {fields}; put your own data in \"meta\", or use `url`"
            ),
            Self::NoItemRetries => {
                f.write_str("`item_retry` repeats nothing until `item_retries` says how often")
            }
            Self::TornRecord(output) => {
                write!(
                    f,
                    "dropping a torn record from the end of {}",
                    output.display()
                )
            }
            Self::UnknownLines(output, aside) => write!(
                f,
                "{} ends in lines that its journal does not know; moving them to {}",
                output.display(),
                aside.display()
            ),
            Self::OtherRequests => f.write_str(
                "the earlier rows went with another method, URL or body; going on with the new one",
            ),
            Self::NoCost(line) => {
                write!(f, "`cost_from` finds no number in the reply to line {line}")
            }
            Self::NothingExtracted(line, name) => write!(f, "`extract` finds nothing for {name} in the reply to line {line}"),
            Self::NoNext => f.write_str("no page had anything at the pointer of `next`; check it, if there should be more pages"),
            Self::EmptyPage => f.write_str("a page with no items ended its chain, though it had a next; to go past such pages, give `while_true`"),
            Self::WaitingForRates(wait) => write!(
                f,
                "waiting {}s, so that the rates hold across the restart",
                wait.as_secs()
            ),
        }
    }
}

/// Passes warnings to their listener, and keeps them while there is none.
#[derive(Clone, Default)]
pub(crate) struct Warnings(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    listener: Option<Box<dyn FnMut(Warning) + Send>>,
    unheard: Vec<Warning>,
}

impl Warnings {
    pub(crate) fn give(&self, warning: Warning) {
        let mut state = self.0.lock();
        match &mut state.listener {
            Some(listener) => listener(warning),
            None => state.unheard.push(warning),
        }
    }

    pub(crate) fn listen(&self, mut listener: impl FnMut(Warning) + Send + 'static) {
        let mut state = self.0.lock();
        state.unheard.drain(..).for_each(&mut listener);
        state.listener = Some(Box::new(listener));
    }

    pub(crate) fn take_unheard(&self) -> Vec<Warning> {
        std::mem::take(&mut self.0.lock().unheard)
    }
}
