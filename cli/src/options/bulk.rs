//! The bulk options, as they were typed.

use std::num::NonZero;
use std::str::FromStr;

use anyhow::ensure;
use clap::Args;
use regex::Regex;

use super::values::count;
use crate::console::warn;
use crate::json::Pointer;

#[derive(Args, Clone)]
pub(crate) struct BulkOptions {
    /// Send up to N rows in each request, as a JSON array, and record each row's own answer
    #[arg(long = "bulk", value_name = "N", value_parser = count)]
    #[arg(conflicts_with_all = ["save", "save_as"])]
    pub size: Option<NonZero<usize>>,
    /// Find a row's answer by a field that was sent and where the answer repeats it, as in id=/id
    #[arg(long = "match", value_name = "FIELD=POINTER")]
    pub matches: Vec<Match>,
    /// The answers come in the order of the rows
    #[arg(long, conflicts_with = "matches")]
    pub by_position: bool,
    /// Where an answer says that its row failed, as in /error
    #[arg(long, value_name = "POINTER")]
    pub item_error: Option<Pointer>,
    /// Send a row again if its error matches, even a POST; a group named wait gives seconds
    #[arg(long, value_name = "REGEX")]
    pub item_retry: Vec<Regex>,
    /// How often to send such a row again [default: 0]
    #[arg(long, value_name = "N")]
    pub item_retries: Option<u32>,
}

impl BulkOptions {
    /// Not left to clap, which sees the command line before it sees an options file.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let has_matching = self.by_position || !self.matches.is_empty();
        ensure!(
            self.size.is_some() || !has_matching && self.item_error.is_none(),
            "--match, --by-position and --item-error need --bulk"
        );
        ensure!(
            self.size.is_none() || has_matching,
            "--bulk needs a way to find each row's answer: --match FIELD=POINTER, or --by-position"
        );
        ensure!(
            self.item_retry.is_empty() || self.item_error.is_some(),
            "--item-retry needs --item-error, to say where an answer has its error"
        );
        ensure!(
            self.item_retries.unwrap_or(0) == 0 || !self.item_retry.is_empty(),
            "--item-retries needs --item-retry, to say which errors are worth a retry"
        );
        if !self.item_retry.is_empty() && self.item_retries.is_none() {
            warn("--item-retry repeats nothing until --item-retries says how often");
        }
        Ok(())
    }
}

/// A field of an item, and where an element of the reply repeats it.
#[derive(Clone)]
pub(crate) struct Match {
    pub field: String,
    pub pointer: Pointer,
}

impl FromStr for Match {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let pair = text.split_once('=').filter(|(field, _)| !field.is_empty());
        let (field, pointer) = pair.ok_or("write a field and a JSON pointer, as in id=/id")?;
        Ok(Self {
            field: field.trim().into(),
            pointer: pointer.trim().parse()?,
        })
    }
}
