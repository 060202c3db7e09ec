//! The options for replies that come in pages, as they were typed.

use std::num::NonZero;

use clap::Args;
use reqflow::job::{Next, Pointer};

use super::values::count;

#[derive(Args, Clone)]
pub(crate) struct PageOptions {
    /// Follow pages: by the Link header (link), a URL (/next), a cursor (after=/cursor) or a count (page+1)
    #[arg(long, value_name = "HOW")]
    pub next: Option<Next>,
    /// Write a record for each element of this array; '' if the page is the array
    #[arg(long, value_name = "POINTER")]
    pub items: Option<Pointer>,
    /// Stop at the first page where this is false, as in /has_more
    #[arg(long = "while", value_name = "POINTER")]
    pub while_true: Option<Pointer>,
    /// Fetch at most N pages for each row
    #[arg(long, value_name = "N", value_parser = count)]
    pub max_pages: Option<NonZero<usize>>,
}
