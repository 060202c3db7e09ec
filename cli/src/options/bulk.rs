//! The bulk options, as they were typed.

use std::num::NonZero;

use clap::Args;
use reqflow::job::Match;

use super::values::count;

#[derive(Args, Clone)]
pub(crate) struct BulkOptions {
    /// Send up to N rows in each request, as a JSON array, and record each row's own answer
    #[arg(long, value_name = "N", value_parser = count)]
    #[arg(conflicts_with_all = ["save", "save_as"])]
    pub bulk: Option<NonZero<usize>>,
    /// Find a row's answer by a field that was sent and where the answer repeats it, as in id=/id
    #[arg(long = "match", value_name = "FIELD=POINTER")]
    pub matches: Vec<Match>,
    /// The answers come in the order of the rows
    #[arg(long, conflicts_with = "matches")]
    pub by_position: bool,
}
