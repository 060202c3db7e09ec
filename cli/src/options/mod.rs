//! The command line, as it was typed.

mod bulk;
mod config;
mod pages;
mod paid;
mod values;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::{ArgAction, Args, CommandFactory, FromArgMatches, Parser, value_parser};
use reqflow::job::parse::{self, method, timeout};
use reqflow::job::{Assignment, Data, FormPart, InputFormat, OutputFormat, Shard, ShardBy};
use reqflow::{Method, Rate, RuntimeKind, TransportKind};

pub(crate) use bulk::BulkOptions;
use pages::PageOptions;
use paid::PaidOptions;
use values::one_of;
pub(crate) use values::{Cap, NamedLimit, PerHost, Statuses};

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
        let matches = Self::command().try_get_matches_from(arguments)?;
        let mut options = Self::from_arg_matches(&matches)?;
        let request = &mut options.request;
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let raw = places("data").zip(request.data.drain(..).map(Data::Raw));
        let encoded = request.data_urlencode.drain(..).map(Data::UrlEncoded);
        let parts: BTreeMap<_, _> = raw.chain(places("data_urlencode").zip(encoded)).collect();
        request.all_data = parts.into_values().collect();
        let any = places("form").zip(request.form.drain(..).map(FormPart::Any));
        let texts = request.form_string.drain(..).map(FormPart::Text);
        let parts: BTreeMap<_, _> = any.chain(places("form_string").zip(texts)).collect();
        request.all_form = parts.into_values().collect();
        Ok(options)
    }
}

#[derive(Args, Clone)]
pub(crate) struct InputOptions {
    /// How to read INPUT [default: by its extension, else its first line]
    #[arg(long, value_name = "FORMAT")]
    #[arg(value_parser = one_of([("urls", InputFormat::Urls), ("jsonl", InputFormat::Jsonl), ("csv", InputFormat::Csv), ("tsv", InputFormat::Tsv)]))]
    pub input_format: Option<InputFormat>,
    /// Treat rows as data, and send each to this URL; {{field}} and {{env.NAME}} are filled in
    #[arg(long, value_name = "TEMPLATE")]
    pub url: Option<String>,
    /// The column that holds the URL, by name or number [default: url]
    #[arg(long, value_name = "NAME", conflicts_with = "url")]
    pub url_column: Option<String>,
    /// Put this before each URL that has no scheme
    #[arg(long, value_name = "URL", conflicts_with = "url")]
    pub base_url: Option<String>,
    /// INPUT is a table with no header; its columns are column_1, column_2 and so on
    #[arg(long)]
    pub no_header: bool,
    /// Set by a front end whose JSON rows stand for a table's.
    #[arg(skip)]
    pub rows_are_data: bool,
    /// Fill a field that a row lacks: FIELD=TEXT or FIELD:=JSON
    #[arg(long, value_name = "FIELD=TEXT")]
    pub set: Vec<Assignment>,
}

#[derive(Args, Clone)]
pub(crate) struct RequestOptions {
    /// The method [default: GET, or POST with a body]
    #[arg(short = 'X', long = "request", value_name = "METHOD", value_parser = method)]
    pub method: Option<Method>,
    /// Add a header, as 'Name: value' or @FILE
    #[arg(short = 'H', long, value_name = "HEADER")]
    pub header: Vec<String>,
    /// The User-Agent header
    #[arg(short = 'A', long, value_name = "TEXT")]
    pub user_agent: Option<String>,
    /// Basic authentication
    #[arg(short, long, value_name = "USER:PASSWORD")]
    pub user: Option<String>,
    /// A form body, sent as written; @FILE reads one
    #[arg(short, long, value_name = "DATA", allow_hyphen_values = true)]
    data: Vec<String>,
    /// A form field, escaped: NAME=TEXT or NAME@FILE
    #[arg(long, value_name = "DATA")]
    data_urlencode: Vec<String>,
    /// Those two, in the order in which they were given.
    #[arg(skip)]
    pub all_data: Vec<Data>,
    /// A JSON body; @FILE reads one
    #[arg(long, value_name = "JSON", conflicts_with_all = ["data", "data_urlencode"])]
    pub json: Option<String>,
    /// Send this file as the body, with PUT; a URL that ends in / gets its name
    #[arg(short = 'T', long, value_name = "TEMPLATE")]
    pub upload_file: Option<String>,
    /// A field of a multipart form: NAME=TEXT or NAME=@FILE
    #[arg(short = 'F', long, value_name = "NAME=TEMPLATE")]
    form: Vec<String>,
    /// A field of a multipart form that is text, even if it starts with @ or <
    #[arg(long, value_name = "NAME=TEMPLATE")]
    form_string: Vec<String>,
    /// Those two, in the order in which they were given.
    #[arg(skip)]
    pub all_form: Vec<FormPart>,
    /// A label for records and logs
    #[arg(long, value_name = "TEXT")]
    pub tag: Option<String>,
}

#[derive(Args, Clone)]
pub(crate) struct PaceOptions {
    /// Requests in flight at once [default: 256]
    #[arg(short, long, value_name = "N", value_parser = values::count)]
    pub concurrency: Option<NonZero<usize>>,
    /// Requests in flight to one host, or `auto` to follow its latency, up to -c [default: 16; -c or a rate lifts it for a single host]
    #[arg(long, value_name = "N|auto")]
    pub per_host: Option<PerHost>,
    /// Requests overall, as in 5/s or 600/m
    #[arg(long, value_name = "RATE")]
    pub rate: Vec<Rate>,
    /// Requests to each host
    #[arg(long, value_name = "RATE")]
    pub host_rate: Vec<Rate>,
    /// Let a rate save up this many requests while idle
    #[arg(long, value_name = "N", value_parser = values::count)]
    pub burst: Option<NonZero<usize>>,
    /// What a request takes from --cost-rate, as in {{tokens}}
    #[arg(long, value_name = "TEMPLATE")]
    pub cost: Option<String>,
    /// Cost overall, as in 90000/m
    #[arg(long, value_name = "RATE")]
    pub cost_rate: Vec<Rate>,
    /// The key that a request counts against, as in {{account}}
    #[arg(long, value_name = "TEMPLATE")]
    pub limit_key: Option<String>,
    /// Limit one host or key: NAME=8 in flight, or NAME=5/s
    #[arg(long, value_name = "NAME=LIMIT")]
    pub limit: Vec<NamedLimit>,
    /// Send the rows in random order
    #[arg(long)]
    pub shuffle: bool,
}

#[derive(Args, Clone)]
pub(crate) struct FailureOptions {
    /// The statuses that count as success, as in 200-299,404 [default: 200-299]
    #[arg(long, value_name = "CODES")]
    pub accept: Option<Statuses>,
    /// Retries after a transient failure
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub retries: u32,
    /// Retry these statuses too, even for a POST
    #[arg(long, value_name = "CODES")]
    pub retry_on: Option<Statuses>,
    /// Treat these statuses like 429: slow down and send again
    #[arg(long, value_name = "CODES")]
    pub pushback_on: Option<Statuses>,
    /// The time for one attempt [default: 60s; 10m if it is not idempotent]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    pub timeout: Option<Duration>,
    /// The time to open a connection [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    pub connect_timeout: Option<Duration>,
    /// How long to wait for a host that pushes back or is down [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    pub patience: Option<Duration>,
    /// Keep sending to a host that has stopped answering
    #[arg(long)]
    pub no_breaker: bool,
    /// Sending a request twice is harmless, whatever its method
    #[arg(long, overrides_with = "no_idempotent")]
    pub idempotent: bool,
    /// Never send a request twice, even a GET
    #[arg(long)]
    pub no_idempotent: bool,
    /// Start nothing new after the first failure
    #[arg(long)]
    pub fail_fast: bool,
    /// The body of failed records
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    pub fallback: Option<String>,
}

#[derive(Args, Clone)]
pub(crate) struct ConnectionOptions {
    /// The HTTP client
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = one_of([("hyper", TransportKind::Hyper), ("isahc", TransportKind::Isahc)]))]
    pub transport: Option<TransportKind>,
    /// The async runtime
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = one_of([("tokio", RuntimeKind::Tokio), ("smol", RuntimeKind::Smol)]))]
    pub runtime: Option<RuntimeKind>,
    /// Threads that send; more help when TLS or decompression fills a core
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1024))]
    pub threads: u16,
    /// Redirects to follow; with 0, a redirect is the reply, and -1 is no limit [default: 10]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = values::redirects)]
    pub max_redirs: Option<u32>,
    /// The largest body, as in 500K or 2G [default: 64M; 16G with --save]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    pub max_body: Option<u64>,
    /// Also trust the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    pub cacert: Option<PathBuf>,
    /// A client certificate, as PEM
    #[arg(long, value_name = "FILE")]
    pub cert: Option<PathBuf>,
    /// Its private key, if that is in another file
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Accept any server certificate
    #[arg(short = 'k', long)]
    pub insecure: bool,
    /// Use this proxy; '' for none [default: from the environment]
    #[arg(short = 'x', long, value_name = "URL")]
    pub proxy: Option<String>,
    /// Connect to this address for this name and port; repeatable
    #[arg(long, value_name = "NAME:PORT:ADDRESS")]
    pub resolve: Vec<reqflow::PinnedHost>,
    /// Never speak HTTP/2
    #[arg(long = "http1.1")]
    pub http1_only: bool,
}

#[derive(Args, Clone)]
pub(crate) struct OutputOptions {
    /// Write the records to a file, which --resume can continue
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// How to write records [default: by the extension of -o; text for a plain list; else jsonl]
    #[arg(long, value_name = "FORMAT")]
    #[arg(value_parser = one_of([("text", OutputFormat::Text), ("jsonl", OutputFormat::Jsonl), ("csv", OutputFormat::Csv)]))]
    pub format: Option<OutputFormat>,
    /// Write the records in the input's order
    #[arg(long)]
    pub ordered: bool,
    /// Keep every body in its record
    #[arg(long, overrides_with = "no_body")]
    pub body: bool,
    /// Keep no body, and do not download large ones
    #[arg(long)]
    pub no_body: bool,
    /// Keep the reply's headers
    #[arg(short, long)]
    pub include: bool,
    /// Save each body as a file in this folder, named by its line number
    #[arg(long, value_name = "DIR")]
    pub save: Option<PathBuf>,
    /// Name the saved files, as in {{id}}.html
    #[arg(long, value_name = "TEMPLATE")]
    pub save_as: Option<String>,
    /// Name each saved file by the last segment of its URL
    #[arg(short = 'O', long)]
    pub remote_name: bool,
    /// Write the summary to a file, as JSON
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
    /// Log every attempt, in a file a day
    #[arg(long, value_name = "DIR")]
    pub log_dir: Option<PathBuf>,
    /// Days to keep logs; 0 keeps all
    #[arg(long, value_name = "N", default_value_t = 60)]
    pub log_days: u32,
    /// Show no progress, warnings or summary
    #[arg(short, long, overrides_with = "verbose")]
    pub quiet: bool,
    /// Show every attempt
    #[arg(short, long)]
    pub verbose: bool,
    /// Check every row and print what would be sent, with secrets hidden
    #[arg(long)]
    pub dry_run: bool,
}

impl OutputOptions {
    /// The file for the records, unless they go to standard output.
    pub(crate) fn file(&self) -> Option<&Path> {
        let is_stdout = |path: &Path| path == Path::new("-") || path == Path::new("/dev/stdout");
        self.output.as_deref().filter(|path| !is_stdout(path))
    }
}

#[derive(Args, Clone)]
pub(crate) struct RestartOptions {
    /// Do only the rows that have no record in the output yet
    #[arg(long)]
    pub resume: bool,
    /// Resume, and redo the failed rows that are safe to send again
    #[arg(long)]
    pub retry_failed: bool,
    /// Resume, and redo the failed rows that may have run; this can send them twice
    #[arg(long)]
    pub retry_unknown: bool,
    /// Resume, and ask again for each saved file; fetch those that have changed or are missing
    #[arg(long)]
    pub update: bool,
    /// Replace the output, and forget what was sent
    #[arg(long, conflicts_with_all = ["resume", "retry_failed", "retry_unknown"])]
    pub overwrite: bool,
}

#[derive(Args, Clone)]
pub(crate) struct FleetOptions {
    /// Do part I of N (I from 0), at this part's share of the rates
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// What decides a row's shard
    #[arg(long, value_name = "WHAT", default_value = "host")]
    #[arg(value_parser = one_of([("host", ShardBy::Host), ("row", ShardBy::Row)]))]
    pub shard_by: ShardBy,
}
