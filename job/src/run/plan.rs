//! The settings, checked against the input and turned once into what a run needs.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use reqflow_core::Request;

use super::layout::layout;
use crate::input::Input;
use crate::output::Layout;
use crate::request::Planner;
use crate::restart::Restart;
use crate::secrets::Secrets;
use crate::settings::{OutputFormat, Settings};
use crate::shard::{Shard, ShardBy};
use crate::warning::Warning;

/// The caller's last word on each request.
pub(crate) type Prepare = Box<dyn FnMut(Request) -> Request + Send>;

pub(crate) struct Plan {
    pub settings: Arc<Settings>,
    pub input: Input,
    pub planner: Planner,
    pub layout: Arc<Layout>,
    pub prepare: Option<Prepare>,
}

impl Plan {
    /// The checks that need no row, so that they are not kept waiting for one.
    pub(crate) fn check(settings: &Settings, input: Option<&Path>) -> Result<()> {
        settings.check()?;
        let output = output_file(settings);
        ensure!(
            output.is_some() || !settings.resumes(),
            "only a file can be resumed; name one with `output`"
        );
        ensure!(
            output.is_some() || !(settings.ordered && settings.shuffle),
            "`ordered` with `shuffle` sorts the output at the end, which needs a file; name one with `output`"
        );
        // Opening a named pipe to compare it could block.
        if let Some((input, output)) = input.filter(|path| path.is_file()).zip(output) {
            ensure!(
                !same_file::is_same_file(input, output).unwrap_or(false),
                "the output is the input; write to another file"
            );
        }
        Ok(())
    }

    pub(crate) fn new(mut input: Input, settings: Settings) -> Result<Self> {
        if !settings.item_retry.is_empty() && settings.item_retries.is_none() {
            input.warnings.give(Warning::NoItemRetries);
        }
        let mut secrets = Secrets::new(settings.token_command.as_deref());
        let mut planner = Planner::new(&settings, &mut input, &mut secrets)?;
        let layout = layout(&settings, &mut input, &mut planner, secrets)?;
        Ok(Self {
            settings: Arc::new(settings),
            input,
            planner,
            layout: Arc::new(layout),
            prepare: None,
        })
    }

    /// The input, and the way to pick up from earlier runs, if the output has a journal.
    pub(super) fn restart(&mut self) -> Result<Option<(Restart<'_>, &mut Input)>> {
        let Some(output) = output_file(&self.settings) else {
            return Ok(None);
        };
        let restart = Restart {
            output: output.into(),
            description: self.description()?,
            settings: &self.settings,
        };
        Ok(Some((restart, &mut self.input)))
    }

    /// What must stay the same when the job is resumed.
    fn description(&self) -> Result<String> {
        use OutputFormat::{Csv, Jsonl, Text};
        let header = String::from_utf8(self.layout.header()?)?;
        let mut format = match self.layout.format {
            Text => "text".into(),
            Jsonl => "jsonl".into(),
            Csv => format!(
                "csv with the columns {}",
                serde_json::to_string(header.trim_start_matches('\u{feff}').trim_end())?
            ),
        };
        let items = self.settings.items.iter().map(|items| ("the items", items));
        let fields = self
            .settings
            .extract
            .iter()
            .map(|field| (&*field.name, &field.pointer));
        for (name, pointer) in items.chain(fields) {
            let pointer = serde_json::to_string(&pointer.to_string())?;
            format += &format!(", {} from {pointer}", name.escape_debug());
        }
        if let Some(next) = &self.settings.next {
            format += &format!(", paged by {}", serde_json::to_string(&next.to_string())?);
        }
        if let Some(id) = &self.settings.id {
            format += &format!(", rows known by the id {}", serde_json::to_string(id)?);
        }
        Ok(match (self.settings.shard, self.settings.shard_by) {
            (Shard::WHOLE, _) => format,
            (shard, ShardBy::Host) => format!("{format}, shard {shard} by host"),
            (shard, ShardBy::Row) => format!("{format}, shard {shard} by row"),
        })
    }
}

/// The output, unless it is a pipe or a device, which cannot be resumed.
fn output_file(settings: &Settings) -> Option<&Path> {
    let output = settings.output.as_deref();
    output.filter(|path| path.is_file() || !path.exists())
}
