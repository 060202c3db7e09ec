//! Choosing the rows that this run does, and planning their requests.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use reqflow::Request;

use crate::budget::Budget;
use crate::console::warn;
use crate::input::{Input, Pass, RawRow, Shuffler};
use crate::request::Planner;
use crate::restart::{History, Mark};
use crate::row::Row;
use crate::settings::Settings;
use crate::shard::{Shard, ShardBy};

/// Goes through the input, leaving out the rows that are done and those of other shards.
pub(super) struct Feed {
    planner: Planner,
    history: History,
    shard: Shard,
    shard_by: ShardBy,
    shuffle: bool,
    budget: Arc<Budget>,
}

impl Feed {
    pub(super) fn new(settings: Settings, history: History, shuffle: bool) -> (Self, Input) {
        let Settings {
            input,
            planner,
            shard,
            shard_by,
            ..
        } = settings;
        (
            Self {
                planner,
                history,
                shard,
                shard_by,
                shuffle,
                budget: Arc::default(),
            },
            input,
        )
    }

    /// How long ago the run that this one resumes ended.
    pub(super) fn since_earlier_run(&self) -> Option<Duration> {
        self.history
            .ended
            .map(|ended| ended.elapsed().unwrap_or_default())
    }

    /// Passes each row and its request to `take`, for as long as that returns true.
    pub(super) fn run(
        mut self,
        input: &mut Input,
        mut take: impl FnMut(Request, RawRow<'_>, &mut Planner) -> bool,
    ) -> Result<()> {
        let name = input.name();
        let unreadable = || format!("cannot read {name}");
        let unshuffled = "cannot use a temporary file for --shuffle";
        self.reserve_saved_files(input).with_context(unreadable)?;
        let mut shuffler = self
            .shuffle
            .then(Shuffler::new)
            .transpose()
            .context(unshuffled)?;
        let mut has_rows = false;
        let mut offer = |feed: &mut Self, row: RawRow<'_>| {
            feed.request(row).is_none_or(|request| {
                has_rows = true;
                take(request, row, &mut feed.planner)
            })
        };

        let mut rows = input.rows(Pass::Last).with_context(unreadable)?;
        while let Some(row) = rows.next().with_context(unreadable)? {
            self.planner.reserve_file(row);
            if self.history.mark(row.line).has_record()
                || self.shard_by == ShardBy::Row && !self.shard.has_line(row.line)
            {
                continue;
            }
            match &mut shuffler {
                Some(shuffler) if row.flaw.is_none() => shuffler.push(row).context(unshuffled)?,
                _ if offer(&mut self, row) => {}
                _ => return Ok(()),
            }
        }
        if let Some(shuffler) = shuffler {
            shuffler
                .deal(|row| offer(&mut self, row))
                .context(unshuffled)?;
        }
        if !has_rows && self.history.rows(Mark::has_record).next().is_none() {
            warn(match (self.shard, self.shard_by) {
                (Shard::WHOLE, _) => format!("{name} has no rows"),
                (shard, ShardBy::Row) => format!("shard {shard} has no rows"),
                (shard, ShardBy::Host) => {
                    format!("shard {shard} has no rows; with few hosts, use --shard-by row")
                }
            });
        }
        Ok(())
    }

    /// Keeps a row that has been corrected from taking the name of a later row's file.
    fn reserve_saved_files(&mut self, input: &mut Input) -> Result<()> {
        if !self.planner.names_files() {
            return Ok(());
        }
        let mut rows = input.rows(Pass::Preview)?;
        for saved in self.history.rows(|mark| mark == Mark::Succeeded) {
            if let Some(row) = rows.next_from(saved.line)? {
                self.planner.reserve_file(row);
            }
        }
        Ok(())
    }

    /// The row's request, unless it is another shard's.
    fn request(&mut self, row: RawRow<'_>) -> Option<Request> {
        let (mut request, mut echo) = self.planner.plan(row);
        let interrupted = self.history.mark(row.line) == Mark::InDoubt;
        let is_ours = match request.host() {
            Some(host) if self.shard_by == ShardBy::Host => self.shard.has_host(host),
            _ => self.shard.has_line(row.line),
        };
        if interrupted {
            request = request.invalid("the run ended while this request was under way");
        }
        (is_ours || interrupted).then(|| {
            let size = echo.size();
            echo.loan = self.budget.borrow(size);
            request.data(Row {
                id: row.id(),
                interrupted,
                journalled: Mutex::default(),
                echo: (size > 0).then(|| Box::new(echo)),
            })
        })
    }
}
