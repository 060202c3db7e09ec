//! The command line, as it was typed.

mod bulk;
mod config;
mod connection;
mod failure;
mod fleet;
mod input;
mod output;
mod pace;
mod pages;
mod paid;
mod request;
mod restart;
mod values;

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgAction, CommandFactory, FromArgMatches, Parser};

use bulk::BulkOptions;
pub(crate) use connection::ConnectionOptions;
pub(crate) use failure::FailureOptions;
use fleet::FleetOptions;
use input::InputOptions;
pub(crate) use output::OutputOptions;
pub(crate) use pace::PaceOptions;
use pages::PageOptions;
use paid::PaidOptions;
use request::RequestOptions;
pub(crate) use restart::RestartOptions;
pub(crate) use values::{Cap, PerHost, Statuses};

/// What `-h` prints. It fits a screen of 80 by 24.
pub(crate) const BRIEF: &str = include_str!("brief.txt");

const EXAMPLES: &str = r#"Examples:
  Print "200 https://…" for each URL of a list:
    reqflow urls.txt

  Make paid calls under a quota. Stop it, kill it, then add --resume:
    reqflow calls.jsonl --rate 600/m -o results.jsonl

  Send a message for each row of a spreadsheet (try --dry-run first):
    reqflow people.csv --url https://sms.example/send \
      --json '{"to":"{{phone}}","text":"Hi {{name}}"}' \
      -H 'Authorization: Bearer {{env.SMS_KEY}}' -o sent.csv

  Download files, four at a time from each host:
    reqflow images.csv --per-host 4 --save images --save-as '{{id}}.jpg'

  Put a model's answers in a column, within a budget:
    reqflow prompts.csv -K api.conf --extract answer=/choices/0/message/content \
      --cost-from /usage/total_tokens --budget 2000000 --resume -o answers.csv

  Export every item of a paged API:
    reqflow https://api.example/issues --next link --items '' --resume -o issues.jsonl

  Make JSON-RPC calls, a hundred to a request:
    reqflow calls.jsonl --url https://rpc.example --bulk 100 --match id=/id --item-error /error

Exit status:
  0 every row succeeded; 1 some failed; 2 could not start or write;
  3 rows are left for --resume, by a server's trouble or --budget; 130 interrupted"#;

/// Sends one HTTP request for each row of INPUT, as fast as each server allows, and accounts for
/// every one.
#[derive(Parser, Clone)]
#[command(name = "reqflow", version, after_help = EXAMPLES, args_override_self = true)]
#[command(max_term_width = 100, disable_help_flag = true)]
pub(crate) struct Options {
    /// A file of URLs, JSON or CSV, perhaps gzipped; `-` for standard input; or the URLs themselves
    #[arg(value_name = "INPUT", value_hint = clap::ValueHint::FilePath)]
    pub inputs: Vec<OsString>,
    /// Read options from a file, one a line
    #[arg(short = 'K', long, value_name = "FILE")]
    pub config: Vec<PathBuf>,
    /// Print a few examples, and the main options
    #[arg(short = 'h')]
    pub brief: bool,
    /// Print every option
    #[arg(long, action = ArgAction::HelpShort)]
    help: Option<bool>,
    /// Print a completion script
    #[arg(long, value_name = "SHELL")]
    pub completions: Option<clap_complete::Shell>,
    /// Print the manual page
    #[arg(long)]
    pub man: bool,
    #[command(flatten, next_help_heading = "Input")]
    pub input: InputOptions,
    #[command(flatten, next_help_heading = "Request")]
    pub request: RequestOptions,
    #[command(flatten, next_help_heading = "Pace")]
    pub pace: PaceOptions,
    #[command(flatten, next_help_heading = "Failure")]
    pub failure: FailureOptions,
    #[command(flatten, next_help_heading = "Connection")]
    pub connection: ConnectionOptions,
    #[command(flatten, next_help_heading = "Output")]
    pub output: OutputOptions,
    #[command(flatten, next_help_heading = "Restart")]
    pub restart: RestartOptions,
    #[command(flatten, next_help_heading = "Paid calls")]
    pub paid: PaidOptions,
    #[command(flatten, next_help_heading = "Pages")]
    pub pages: PageOptions,
    #[command(flatten, next_help_heading = "Many machines")]
    pub fleet: FleetOptions,
    #[command(flatten, next_help_heading = "Bulk endpoints")]
    pub bulk: BulkOptions,
}

impl Options {
    /// Respells the settings that a job's `message` names, as in `` `save_as` ``, as their options.
    pub(crate) fn respell(message: impl Display) -> String {
        let command = Self::command();
        let options = command.get_arguments();
        // The manual calls this one by its short name.
        let message = message.to_string().replace("`output`", "-o");
        options.fold(message, |message, option| match option.get_long() {
            Some(long) => message.replace(&format!("`{}`", option.get_id()), &format!("--{long}")),
            None => message,
        })
    }

    /// Reads `arguments`, which start with the program's name. Those of `--config` files go first,
    /// so the others win.
    pub(crate) fn read(arguments: &[OsString]) -> Result<Self> {
        let typed = Self::from_arguments(arguments)?;
        if typed.config.is_empty() {
            return Ok(typed);
        }
        let mut all: Vec<_> = arguments.iter().take(1).cloned().collect();
        for path in &typed.config {
            all.extend(config::read(path)?.into_iter().map(OsString::from));
        }
        all.extend(arguments.iter().skip(1).cloned());
        Self::from_arguments(&all)
    }

    fn from_arguments(arguments: &[OsString]) -> Result<Self> {
        let matches = Self::command().try_get_matches_from(arguments);
        // An unknown option is far more often one of curl's than the name of a file, as clap suggests.
        let matches = matches.map_err(|mut error| {
            error.remove(clap::error::ContextKind::Suggested);
            error
        })?;
        let mut options = Self::from_arg_matches(&matches)?;
        options.request.restore_order(&matches);
        Ok(options)
    }
}
