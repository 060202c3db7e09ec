//! The options for calls that cost money, as they were typed.

use std::num::NonZero;

use clap::Args;
use regex::Regex;
use reqflow::job::{Extraction, Pointer};

use super::values::count;

#[derive(Args, Clone)]
pub(crate) struct PaidOptions {
    /// Give a value of the reply a column, as in answer=/choices/0/text or total=header:X-Total
    #[arg(long, value_name = "NAME=POINTER")]
    pub extract: Vec<Extraction>,
    /// Where a reply states its true cost, as in /usage/total_tokens
    #[arg(long, value_name = "POINTER")]
    pub cost_from: Option<Pointer>,
    /// Start nothing that could take the job's cost, over all its runs, past N
    #[arg(long, value_name = "N")]
    pub budget: Option<f64>,
    /// Do only the next N rows
    #[arg(long, value_name = "N", value_parser = count)]
    pub take: Option<NonZero<usize>>,
    /// Know a row by this and not by its line, as in {{sku}}; rows with one id are sent once
    #[arg(long, value_name = "TEMPLATE")]
    pub id: Option<String>,
    /// Run this to get {{token}}, and again when a 401 shows that it has expired
    #[arg(long, value_name = "CMD")]
    pub token_command: Option<String>,
    /// Where a reply says that its row failed, whatever its status, as in /error
    #[arg(long, value_name = "POINTER")]
    pub item_error: Option<Pointer>,
    /// Send a row again if that error matches, even a POST; a group named wait gives seconds
    #[arg(long, value_name = "REGEX")]
    pub item_retry: Vec<Regex>,
    /// How often to send such a row again [default: 0]
    #[arg(long, value_name = "N")]
    pub item_retries: Option<u32>,
}
