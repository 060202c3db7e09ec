//! The options, checked against each other and turned once into what a run needs.

mod client;
mod output;
mod pace;
mod runtime;

use std::sync::Arc;

use anyhow::Result;

use crate::input::Input;
use crate::options::Options;
use crate::output::Layout;
use crate::request::Planner;
use crate::secrets::Secrets;
use crate::shard::{Shard, ShardBy};
pub(crate) use client::{client_builder, transport_config};
pub(crate) use output::Target;
pub(crate) use pace::{PER_HOST, Pace};
pub(crate) use runtime::Runtime;

/// A job that has passed every check that needs no request.
pub(crate) struct Settings {
    pub input: Input,
    pub planner: Planner,
    pub layout: Arc<Layout>,
    pub target: Target,
    pub shard: Shard,
    pub shard_by: ShardBy,
}

impl Settings {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let target = Target::new(options)?;
        let mut input = Input::open(&options.inputs, options.input.input_format)?;
        output::check_paths(options, &target, &input)?;
        let mut secrets = Secrets::default();
        let mut planner = Planner::new(options, &mut input, &mut secrets)?;
        let layout = output::layout(options, &target, &mut input, &mut planner, secrets)?;
        Ok(Self {
            input,
            planner,
            layout: Arc::new(layout),
            target,
            shard: options.fleet.shard.unwrap_or(Shard::WHOLE),
            shard_by: options.fleet.shard_by,
        })
    }

    /// What must stay the same when the job is resumed.
    pub(crate) fn description(&self) -> Result<String> {
        use crate::options::OutputFormat::{Csv, Jsonl, Text};
        let header = String::from_utf8(self.layout.header()?)?;
        let format = match self.layout.format {
            Text => "text".into(),
            Jsonl => "jsonl".into(),
            Csv => format!(
                "csv with the columns {}",
                serde_json::to_string(header.trim_end())?
            ),
        };
        Ok(match (self.shard, self.shard_by) {
            (Shard::WHOLE, _) => format,
            (shard, ShardBy::Host) => format!("{format}, shard {shard} by host"),
            (shard, ShardBy::Row) => format!("{format}, shard {shard} by row"),
        })
    }
}
