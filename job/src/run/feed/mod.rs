//! Choosing the rows that this run does, and planning their requests.

mod id_index;
mod planned;

use std::num::NonZero;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use reqflow_core::Request;

use super::plan::{Plan, Prepare};
use crate::input::{Input, Pass, RawRow, Shuffler};
use crate::json::Pointer;
use crate::memory::MemoryBudget;
use crate::output::Queue;
use crate::pages::Paging;
use crate::request::{Planner, Preview};
use crate::restart::{ByNumber, Entry, History, Mark, Recipe};
use crate::row::checksum;
use crate::secrets::Secrets;
use crate::settings::Settings;
use crate::shard::{Shard, ShardBy};
use crate::warning::{Warning, Warnings};
use id_index::IdIndex;
pub(super) use planned::Planned;

/// Goes through the input, leaving out the rows that are done and those of other shards.
pub(super) struct Feed {
    planner: Mutex<Planner>,
    history: History,
    /// Only if rows have ids.
    id_index: Option<IdIndex>,
    pub paging: Option<Paging>,
    settings: Arc<Settings>,
    cost_from: Option<Arc<Pointer>>,
    prepare: Option<Mutex<Prepare>>,
    warnings: Warnings,
    memory: Arc<MemoryBudget>,
    secrets: Arc<Secrets>,
    /// Where the journal's entries go, if there is one to write.
    journal: Option<Arc<Queue>>,
}

impl Feed {
    pub(super) fn new(
        mut plan: Plan,
        mut history: History,
        journal: Option<Arc<Queue>>,
    ) -> (Self, Input) {
        let identities = std::mem::take(&mut history.identities);
        for claim in std::mem::take(&mut history.claims).into_values() {
            // A file that never got to the server holds no place there.
            if claim.source.is_none() || history.mark(claim.number).is_success() {
                plan.planner.claims.learn(claim);
            }
        }
        let has_ids = plan.settings.id.is_some();
        let paging = plan.settings.has_pages().then(|| {
            let (settings, secrets) = (plan.settings.clone(), plan.layout.secrets.clone());
            Paging::new(settings, plan.planner.has_page_template(), secrets)
        });
        let feed = Self {
            paging,
            id_index: has_ids.then(|| IdIndex::new(identities, journal.clone())),
            cost_from: plan.settings.cost_from.clone().map(Arc::new),
            planner: Mutex::new(plan.planner),
            history,
            settings: plan.settings,
            prepare: plan.prepare.map(Mutex::new),
            warnings: plan.input.warnings.clone(),
            memory: Arc::default(),
            secrets: plan.layout.secrets.clone(),
            journal,
        };
        (feed, plan.input)
    }

    /// Passes each row and its request to `take`, for as long as that returns true. Returns
    /// whether it got to the end of the input.
    pub(super) fn run(
        &self,
        input: &mut Input,
        mut take: impl FnMut(Planned, RawRow<'_>) -> bool,
    ) -> Result<bool> {
        let name = input.name();
        let unreadable = || format!("cannot read {name}");
        let unshuffled = "cannot use a temporary file for `shuffle`";
        let names_files = self.planner.lock().names_files();
        if names_files {
            self.reserve_saved_files(input).with_context(unreadable)?;
        }
        let mut shufflers = match self.settings.shuffle {
            true => vec![
                Shuffler::new().context(unshuffled)?,
                Shuffler::new().context(unshuffled)?,
            ],
            false => Vec::new(),
        };
        let mut has_rows = false;
        let mut needs_recipe = self.journal.is_some() || self.history.recipe.is_some();
        let mut left = self.settings.take.map_or(usize::MAX, NonZero::get);
        let can_stall = input.can_stall();
        let mut offer = |row: RawRow<'_>| {
            let planned = self.plan(row);
            if !self.is_ours(&planned) {
                return true;
            }
            has_rows = true;
            // A file is read one row further, to learn whether any is left. A pipe could block.
            left.checked_sub(1).is_some_and(|fewer| {
                left = fewer;
                take(planned, row) && (left > 0 || !can_stall)
            })
        };

        let mut rows = input.rows(Pass::Last).with_context(unreadable)?;
        while let Some(row) = rows.next().with_context(unreadable)? {
            let number = self.register(row)?;
            if names_files {
                self.reserve_file(row, number);
            }
            needs_recipe = needs_recipe && !self.compare_recipe(row);
            if self.history.mark(number).has_record() || !self.may_be_ours(row.line) {
                continue;
            }
            // A row that repeats an id comes after the one whose record it waits for.
            let pile = usize::from(self.identify(row).1.is_some());
            match shufflers.get_mut(pile) {
                Some(shuffler) if row.flaw.is_none() => shuffler.push(row).context(unshuffled)?,
                _ if offer(row) => {}
                _ => return Ok(false),
            }
        }
        for shuffler in shufflers {
            if !shuffler.drain(&mut offer).context(unshuffled)? {
                return Ok(false);
            }
        }
        if !has_rows && self.history.rows(Mark::has_record).next().is_none() {
            self.warnings.give(match self.settings.shard {
                Shard::WHOLE => Warning::NoRows(name.clone()),
                shard => Warning::EmptyShard(shard, self.settings.shard_by),
            });
        }
        Ok(true)
    }

    /// For each row's number, its place in the input. It is empty unless rows have ids.
    pub(super) fn places(&self) -> ByNumber<u32> {
        self.id_index
            .as_ref()
            .map(IdIndex::places)
            .unwrap_or_default()
    }

    /// Takes the next row of the input, and returns its number.
    fn register(&self, row: RawRow<'_>) -> Result<u32> {
        let Some(id_index) = &self.id_index else {
            return Ok(row.line);
        };
        // A row with no id fails, and is known by its text, after a byte that no id has.
        let id = self.planner.lock().id_of(row);
        let id = id.map_or_else(
            || [b"\xff", row.text.as_bytes()].concat(),
            String::into_bytes,
        );
        let shard = self.settings.shard;
        id_index.register(row.line, &id, || {
            let is_by_host = shard != Shard::WHOLE && self.settings.shard_by == ShardBy::Host;
            let request = is_by_host.then(|| self.plan(row).request);
            let host = request.as_ref().and_then(Request::host);
            host.map_or(shard.has_id(&id), |host| shard.has_host(host))
        })?;
        Ok(self.identify(row).0)
    }

    /// As [`IdIndex::identify`], for a row that has been registered.
    fn identify(&self, row: RawRow<'_>) -> (u32, Option<NonZero<u32>>) {
        let id_index = self.id_index.as_ref();
        id_index.map_or((row.line, None), |id_index| id_index.identify(row.line))
    }

    /// Warns if the settings make another request of `row` than they did in the last run, and
    /// journals what they make of it now. Returns false if they make none.
    fn compare_recipe(&self, row: RawRow<'_>) -> bool {
        let shown = self.show(row);
        if shown.check().is_err() {
            return false;
        }
        let start = format!("{} {}\n", shown.method(), self.secrets.hide(shown.url()));
        let upload = shown
            .data_ref::<Preview>()
            .map(|upload| upload.description.to_string());
        let body = upload
            .as_ref()
            .map_or(&shown.body_bytes()[..], String::as_bytes);
        let recipe = Recipe {
            row: row.id(),
            request: checksum(&[start.as_bytes(), body].concat()),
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

    /// A row with an id may have left the input by the next run, so the journal keeps its claim.
    fn reserve_file(&self, row: RawRow<'_>, number: u32) {
        let claims = self.planner.lock().reserve_file(row, number);
        if let (Some(journal), Some(_)) = (&self.journal, &self.id_index) {
            for claim in claims {
                journal.note(Entry::Claim(claim));
            }
        }
    }

    /// Keeps a row that has been corrected or added from taking the name of a later row's file.
    fn reserve_saved_files(&self, input: &mut Input) -> Result<()> {
        let mut rows = input.rows(Pass::Preview)?;
        let is_saved = Mark::is_success;
        let mut left = self.history.rows(is_saved).count();
        while left > 0
            && let Some(row) = rows.next()?
        {
            let number = self.register(row)?;
            if is_saved(self.history.mark(number)) {
                self.reserve_file(row, number);
                left -= 1;
            }
        }
        Ok(())
    }

    /// Whether the row is this shard's, as far as that can be told without its request.
    fn may_be_ours(&self, line: u32) -> bool {
        match &self.id_index {
            Some(id_index) => id_index.is_ours(line),
            None => self.settings.shard_by == ShardBy::Host || self.settings.shard.has_line(line),
        }
    }

    fn is_ours(&self, Planned { request, row, .. }: &Planned) -> bool {
        let shard = self.settings.shard;
        match request.host() {
            // A later page may be on any host.
            _ if self.id_index.is_some() || row.page > 1 => true,
            Some(host) if self.settings.shard_by == ShardBy::Host => shard.has_host(host),
            _ => row.interrupted || shard.has_line(row.line),
        }
    }
}
