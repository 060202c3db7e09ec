//! What a job is told to do.

mod check;
mod files;
mod next;
pub mod parse;
mod values;

use std::num::NonZero;
use std::path::{Path, PathBuf};

use regex::Regex;
use reqflow_core::{Method, Rate, Scope};

use crate::cost::Cost;
use crate::json::Pointer;
use crate::shard::{Shard, ShardBy};
pub use files::FileKind;
pub use next::Next;
pub(crate) use next::Way;
pub use values::{Assignment, Data, Extraction, FormPart, InputFormat, Match, OutputFormat};

/// What a job is told to do. [`Job::new`](crate::Job::new) checks it.
///
/// Each field means what the `reqflow` command's option of that name does. A *template* is text in
/// which `{{field}}` stands for a row's value and `{{env.NAME}}` for a secret from the environment.
/// Retries, timeouts, limits on hosts and the connection are the client's.
///
/// Name the fields that you need and end with `..Settings::default()`, since more will be added.
///
/// ```
/// # use reqflow_core::testing::{Mock, Reply};
/// use reqflow_job::{Job, Settings, Source};
///
/// # let reply = Reply::ok(r#"{"text":"Paris","usage":{"total_tokens":12}}"#);
/// # let mock = Mock::new().on("https://", [reply]);
/// # let client = reqflow_core::Client::builder(mock.clone(), reqflow_runtime_smol::Smol::new()).build().unwrap();
/// # smol::block_on(async {
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// # std::fs::write(folder.join("prompts.csv"), "prompt\nThe capital of France?\n")?;
/// let settings = Settings {
///     url: Some("https://llm.example/chat".into()),
///     json: Some(r#"{"prompt":"{{prompt}}"}"#.into()),
///     extract: vec!["answer=/text".parse()?],
///     cost_from: Some("/usage/total_tokens".parse()?),
///     budget: Some(1000.0),
///     output: Some(folder.join("answers.csv")),
///     ..Settings::default()
/// };
/// let report = Job::new(Source::file(folder.join("prompts.csv"))?, settings)?.run(&client).await?;
///
/// assert_eq!(report.cost.unwrap().total, 12.0);
/// assert!(std::fs::read_to_string(folder.join("answers.csv"))?.contains("France?,Paris,"));
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone, Default)]
#[expect(missing_debug_implementations, reason = "it can hold credentials")]
pub struct Settings {
    /// How to read the input. The default goes by its extension, else its first line.
    pub input_format: Option<InputFormat>,
    /// A template. With it, rows are data; without it, each row has its own URL.
    pub url: Option<String>,
    /// The field that holds a row's URL, or its column's number from 1. The default is `url`.
    pub url_column: Option<String>,
    /// A template of what goes before each row's URL that has no scheme.
    pub base_url: Option<String>,
    /// The input is a table with no header. Its columns are `column_1`, `column_2` and so on.
    pub no_header: bool,
    /// A JSON row's fields are only data, as a table's columns are, even if they are called `method`
    /// or `body`. A [`url`](Self::url) implies it.
    pub rows_are_data: bool,
    /// Values for the fields that a row lacks.
    pub set: Vec<Assignment>,
    /// A template of a row's identity, in place of its line. Rows with one id are sent once.
    pub id: Option<String>,
    /// Does only this many of the rows that are left.
    pub take: Option<NonZero<usize>>,

    /// The default is GET, or POST with a body.
    pub method: Option<Method>,
    /// Templates of headers, each as `Name: value` or `@FILE`.
    pub header: Vec<String>,
    /// A template of the `User-Agent` header.
    pub user_agent: Option<String>,
    /// A template of `USER:PASSWORD`, for basic authentication.
    pub user: Option<String>,
    /// The parts of a form body, in order.
    pub data: Vec<Data>,
    /// A template of a JSON body; `@FILE` reads one.
    pub json: Option<String>,
    /// A template of the path of a file to send as the body, by default with PUT.
    pub upload_file: Option<String>,
    /// The fields of a multipart form.
    pub form: Vec<FormPart>,
    /// A shell command that prints the secret `{{token}}`. It runs again when a 401 shows that to
    /// be stale.
    pub token_command: Option<String>,
    /// A label for records and logs.
    pub tag: Option<String>,
    /// Whether sending a request twice is harmless, whatever its method.
    pub idempotent: Option<bool>,

    /// The most of this job's requests in flight. The default is [`Self::CONCURRENCY`].
    pub concurrency: Option<NonZero<usize>>,
    /// A template of the [key](reqflow_core::Request::key) that a request counts against.
    pub limit_key: Option<String>,
    /// A template of a request's [cost](reqflow_core::Request::cost).
    pub cost: Option<String>,
    /// Where a reply states the true cost.
    pub cost_from: Option<Pointer>,
    /// The most that the job may cost, over all its runs and shards.
    pub budget: Option<f64>,
    /// Those of the client's rates that must hold across a restart too.
    pub rates: Vec<(Scope, Rate)>,
    /// Sends the rows in random order.
    pub shuffle: bool,
    /// Starts nothing new after the first failure.
    pub fail_fast: bool,

    /// How one page of a row's reply leads to the next.
    pub next: Option<Next>,
    /// Where a page has its items, each of which gets a record.
    pub items: Option<Pointer>,
    /// Where a page says whether there are more. It is the command's `--while`.
    pub while_true: Option<Pointer>,
    /// The most pages to fetch for a row.
    pub max_pages: Option<NonZero<usize>>,

    /// The file for the records, which gets a journal beside it.
    pub output: Option<PathBuf>,
    /// How to write records. The default goes by the output's extension.
    pub format: Option<OutputFormat>,
    /// Writes the records in the input's order.
    pub ordered: bool,
    /// Whether records hold their replies' bodies. The default goes by the format.
    pub body: Option<bool>,
    /// The values of a reply that records hold by name.
    pub extract: Vec<Extraction>,
    /// Whether records hold their replies' headers.
    pub include: bool,
    /// The body of failed records.
    pub fallback: Option<String>,
    /// The folder in which each body is saved as a file.
    pub save: Option<PathBuf>,
    /// A template of the saved files' names. The default is the row's line.
    pub save_as: Option<String>,
    /// Names each saved file by the last segment of its URL.
    pub remote_name: bool,
    /// Files that no saved body may replace, besides the input and the output.
    pub protected: Vec<PathBuf>,

    /// Does only the rows that have no record in the output yet.
    pub resume: bool,
    /// Resumes, and redoes the failed rows that are safe to send again.
    pub retry_failed: bool,
    /// Resumes, and redoes the failed rows that may have run. This can send a request twice.
    pub retry_unknown: bool,
    /// Resumes, and asks again for each saved file, to replace those that have changed or are gone.
    pub update: bool,
    /// Replaces the output, and forgets what was sent.
    pub overwrite: bool,

    /// The part of the rows that this job does.
    pub shard: Shard,
    /// What decides a row's shard.
    pub shard_by: ShardBy,

    /// Sends up to this many rows in each request, as a JSON array.
    pub bulk: Option<NonZero<usize>>,
    /// How a row's answer is found in the reply to such a request.
    pub matches: Vec<Match>,
    /// The answers come in the order of the rows.
    pub by_position: bool,
    /// Where a reply, or a row's answer in it, says that the row failed.
    pub item_error: Option<Pointer>,
    /// The errors after which a row is safe to send again. A group named `wait` gives seconds.
    pub item_retry: Vec<Regex>,
    /// How often such a row is sent again. The default is never.
    pub item_retries: Option<u32>,
}

impl Settings {
    /// The default of [`concurrency`](Self::concurrency).
    pub const CONCURRENCY: usize = 256;

    /// How many of the settings read standard input, as `@-`.
    pub(crate) fn readers_of_stdin(&self) -> usize {
        let texts = self.header.iter().chain(&self.json);
        let files = texts.filter_map(|text| text.strip_prefix('@'));
        let files = files.chain(self.data.iter().filter_map(Data::file));
        files.filter(|&file| file == "-").count()
    }

    /// Whether the job adds up what it costs.
    pub(crate) fn is_billed(&self) -> bool {
        self.cost_from.is_some() || self.budget.is_some()
    }

    /// This shard's part of the budget.
    pub(crate) fn own_budget(&self) -> Option<Cost> {
        Some(Cost(self.shard.share(Cost::new(self.budget?)?.0)))
    }

    /// The places in a reply that the job reads.
    pub(crate) fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        let extracted = self.extract.iter().map(|field| &field.pointer);
        let others = [
            &self.cost_from,
            &self.item_error,
            &self.items,
            &self.while_true,
        ];
        let next = self.next.as_ref().and_then(Next::pointer);
        extracted.chain(others.into_iter().flatten()).chain(next)
    }

    /// Whether replies are read as pages.
    pub(crate) fn has_pages(&self) -> bool {
        self.next.is_some() || self.items.is_some()
    }

    /// Whether a row's page of that number is to be fetched.
    pub(crate) fn wants_page(&self, page: u32) -> bool {
        self.max_pages
            .is_none_or(|most| page as usize <= most.get())
    }

    pub(crate) fn slots(&self) -> usize {
        self.concurrency.map_or(Self::CONCURRENCY, NonZero::get)
    }

    /// Where bodies are saved, if they are. A way to name them alone saves in the current folder.
    pub(crate) fn save_folder(&self) -> Option<&Path> {
        let here = (self.save_as.is_some() || self.remote_name).then_some(Path::new(""));
        self.save.as_deref().or(here)
    }

    pub(crate) fn retries(&self) -> bool {
        self.retry_failed || self.retry_unknown
    }

    pub(crate) fn resumes(&self) -> bool {
        self.resume || self.update || self.retries()
    }
}
