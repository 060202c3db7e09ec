//! Choosing the rows that this run does, and planning their requests.

use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use reqflow_core::Request;

use super::plan::{Plan, Prepare};
use crate::budget::Budget;
use crate::input::{Input, Pass, RawRow, Shuffler};
use crate::lane::Place;
use crate::output::Queue;
use crate::request::{Planner, partial_file};
use crate::restart::{Entry, History, Mark, Recipe};
use crate::row::{Echo, Journalled, Row, checksum};
use crate::secrets::Secrets;
use crate::settings::Settings;
use crate::shard::{Shard, ShardBy};
use crate::warning::{Warning, Warnings};

/// Goes through the input, leaving out the rows that are done and those of other shards.
pub(super) struct Feed {
    planner: Mutex<Planner>,
    history: History,
    settings: Settings,
    prepare: Option<Mutex<Prepare>>,
    warnings: Warnings,
    budget: Arc<Budget>,
    secrets: Arc<Secrets>,
    /// Where the journal's entries go, if there is one to write.
    journal: Option<Arc<Queue>>,
}

/// A row's request, which is not yet counted against any bound.
pub(super) struct Planned {
    pub request: Request,
    echo: Echo,
    row: Row,
}

impl Planned {
    /// Removes what a killed run left of its body, since this one may never write there.
    pub(super) fn remove_partial_file(&self) {
        if let Some(file) = &self.echo.file {
            let _ = std::fs::remove_file(partial_file(file.as_ref()));
        }
    }
}

impl Feed {
    pub(super) fn new(plan: Plan, history: History, journal: Option<Arc<Queue>>) -> (Self, Input) {
        let feed = Self {
            planner: Mutex::new(plan.planner),
            history,
            settings: plan.settings,
            prepare: plan.prepare.map(Mutex::new),
            warnings: plan.input.warnings.clone(),
            budget: Arc::default(),
            secrets: plan.layout.secrets.clone(),
            journal,
        };
        (feed, plan.input)
    }

    /// Passes each row and its request to `take`, for as long as that returns true.
    pub(super) fn run(
        &self,
        input: &mut Input,
        mut take: impl FnMut(Planned, RawRow<'_>) -> bool,
    ) -> Result<()> {
        let name = input.name();
        let unreadable = || format!("cannot read {name}");
        let unshuffled = "cannot use a temporary file for `shuffle`";
        let names_files = self.planner.lock().names_files();
        if names_files {
            self.reserve_saved_files(input).with_context(unreadable)?;
        }
        let mut shuffler = self
            .settings
            .shuffle
            .then(Shuffler::new)
            .transpose()
            .context(unshuffled)?;
        let mut has_rows = false;
        let mut needs_recipe = self.journal.is_some() || self.history.recipe.is_some();
        let mut offer = |row: RawRow<'_>| {
            let planned = self.plan(row);
            let is_ours = self.is_ours(&planned);
            has_rows |= is_ours;
            !is_ours || take(planned, row)
        };

        let mut rows = input.rows(Pass::Last).with_context(unreadable)?;
        while let Some(row) = rows.next().with_context(unreadable)? {
            if names_files {
                self.planner.lock().reserve_file(row);
            }
            needs_recipe = needs_recipe && !self.compare_recipe(row);
            if self.history.mark(row.line).has_record()
                || self.settings.shard_by == ShardBy::Row && !self.settings.shard.has_line(row.line)
            {
                continue;
            }
            match &mut shuffler {
                Some(shuffler) if row.flaw.is_none() => shuffler.push(row).context(unshuffled)?,
                _ if offer(row) => {}
                _ => return Ok(()),
            }
        }
        if let Some(shuffler) = shuffler {
            shuffler.deal(offer).context(unshuffled)?;
        }
        if !has_rows && self.history.rows(Mark::has_record).next().is_none() {
            self.warnings.give(match self.settings.shard {
                Shard::WHOLE => Warning::NoRows(name.clone()),
                shard => Warning::EmptyShard(shard, self.settings.shard_by),
            });
        }
        Ok(())
    }

    /// Warns if the settings make another request of `row` than they did in the last run, and
    /// journals what they make of it now. Returns false if they make none.
    fn compare_recipe(&self, row: RawRow<'_>) -> bool {
        let shown = self.show(row);
        if shown.check().is_err() {
            return false;
        }
        let start = format!("{} {}\n", shown.method(), self.secrets.hide(shown.url()));
        let recipe = Recipe {
            row: row.id(),
            request: checksum(&[start.as_bytes(), shown.body_bytes()].concat()),
        };
        if self.history.recipe != Some(recipe) {
            if self
                .history
                .recipe
                .is_some_and(|earlier| earlier.row == recipe.row)
            {
                self.warnings.give(Warning::OtherRequests);
            }
            self.journal
                .iter()
                .for_each(|journal| journal.note(Entry::Recipe(recipe)));
        }
        true
    }

    /// Keeps a row that has been corrected from taking the name of a later row's file.
    fn reserve_saved_files(&self, input: &mut Input) -> Result<()> {
        let mut rows = input.rows(Pass::Preview)?;
        for saved in self.history.rows(|mark| mark == Mark::Succeeded) {
            if let Some(row) = rows.next_from(saved.line)? {
                self.planner.lock().reserve_file(row);
            }
        }
        Ok(())
    }

    pub(super) fn plan(&self, row: RawRow<'_>) -> Planned {
        let (mut request, echo) = self.planner.lock().plan(row);
        if let Some(prepare) = &self.prepare {
            request = prepare.lock()(request);
        }
        let needs_key = self.settings.idempotent.is_none()
            && !request.method().is_idempotent()
            && request.is_idempotent();
        let key = needs_key.then(|| request.header_map().get("idempotency-key"));
        let vital_key = key.flatten().map(|key| checksum(key.as_bytes()));
        let earlier_key = self.history.live_key(row.line);
        // With no key or with another, the server could not tell that it has seen the request.
        let has_lost_key = earlier_key.is_some_and(|earlier| {
            !request.is_idempotent() || vital_key.is_some_and(|key| key != earlier)
        });
        let interrupted = self.history.mark(row.line) == Mark::InDoubt
            || has_lost_key && !self.settings.retry_unknown;
        // What the journal says of the earlier attempt stands, whatever becomes of this run's.
        let journalled = match vital_key.is_some() && vital_key == earlier_key {
            true => Journalled::MayHaveRun,
            false => Journalled::Nothing,
        };
        if interrupted {
            request = request.invalid("the run ended while this request was under way");
        }
        let row = Row {
            id: row.id(),
            interrupted,
            vital_key,
            journalled: Mutex::new(journalled),
            place: None,
            echo: None,
        };
        Planned { request, echo, row }
    }

    /// The row's request with placeholders for its secrets.
    pub(super) fn show(&self, row: RawRow<'_>) -> Request {
        self.planner.lock().plan_for_show(row)
    }

    fn is_ours(&self, Planned { request, row, .. }: &Planned) -> bool {
        let shard = self.settings.shard;
        match request.host() {
            Some(host) if self.settings.shard_by == ShardBy::Host => shard.has_host(host),
            _ => row.interrupted || shard.has_line(row.id.line),
        }
    }

    /// The request with its [`Row`]. It waits while too much data waits to be given back.
    pub(super) fn finish(&self, planned: Planned, place: Option<Place>) -> Request {
        let Planned {
            request,
            mut echo,
            row,
        } = planned;
        let size = echo.size();
        echo.loan = self.budget.borrow(size);
        let echo = (size > 0).then(|| Box::new(echo));
        request.data(Row { place, echo, ..row })
    }
}
