//! Errors that come inside a reply whose status says that all is well.

use std::time::Duration;

use regex::Regex;
use serde_json::value::RawValue;

use crate::json::{says_nothing, text_of};

/// The wait of an error whose `wait` group is not a number of seconds.
const UNREADABLE_WAIT: Duration = Duration::from_secs(300);

/// A longer wait is cut to this, so that no reply can hold a run up for good.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// What a reply, or one element of it, says went wrong.
pub(crate) struct ItemError {
    pub message: String,
    /// Whether it is worth a retry, and so safe to repeat.
    pub is_transient: bool,
    pub wait: Option<Duration>,
}

impl ItemError {
    /// Reads the value that `item_error` found, by the rules of `item_retry`.
    pub(crate) fn read(value: &RawValue, rules: &[Regex]) -> Option<Self> {
        if says_nothing(value) {
            return None;
        }
        let message = text_of(value).unwrap_or(value.get().into()).into_owned();
        let found = rules.iter().filter_map(|rule| rule.captures(&message));
        let mut found = found.peekable();
        let is_transient = found.peek().is_some();
        let wait = found.find_map(|groups| groups.name("wait")).map(|wait| {
            let seconds = wait.as_str().trim().parse().ok();
            let wait = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            wait.unwrap_or(UNREADABLE_WAIT).min(LONGEST_WAIT)
        });
        Some(Self {
            message,
            is_transient,
            wait,
        })
    }
}
