//! The options for records, saved files and logs, as they were typed.

use std::path::{Path, PathBuf};

use clap::Args;
use reqflow::job::OutputFormat;

use super::values::one_of;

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
