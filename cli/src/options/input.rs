//! The options that say how rows are read, as they were typed.

use clap::Args;
use reqflow::job::{Assignment, InputFormat};

use super::values::one_of;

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
