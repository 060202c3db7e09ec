//! Why rows fail, in the server's own words where it has any.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;

use reqflow_core::Response;

use crate::output::Record;
use crate::secrets::Secrets;

/// No more different reasons than this are counted, to keep memory flat.
const MAX_REASONS: usize = 1000;

/// A reason is cut to this many characters.
const MAX_CHARS: usize = 200;

/// What some rows failed of. It displays as its words.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reason {
    /// The error's message and the server's, on one line and with secrets hidden. They are the
    /// first such row's: those of the others may differ in their numbers and ids.
    pub words: String,
    /// That row's line.
    pub line: u32,
    /// How many rows failed so.
    pub rows: u64,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

/// Counts the reasons of a run's failures.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reasons {
    /// By status, and by the words that have no digit in them.
    counted: HashMap<(Option<u16>, String), Reason>,
    commonest: Option<Reason>,
}

impl Reasons {
    pub(crate) fn count(&mut self, record: Record<'_>, secrets: &Secrets) {
        let Some(words) = words_of(record, secrets) else {
            return;
        };
        let lasting = words
            .split(' ')
            .filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
        let key = (
            record.response.map(|reply| reply.status().as_u16()),
            lasting.collect(),
        );
        if self.counted.len() >= MAX_REASONS && !self.counted.contains_key(&key) {
            // The rarer half makes room, so that a reason that sets in late is still counted.
            let mut counts: Vec<_> = self.counted.values().map(|reason| reason.rows).collect();
            let median = *counts.select_nth_unstable(MAX_REASONS / 2).1;
            self.counted.retain(|_, reason| reason.rows > median);
        }
        let line = record.row.line;
        let reason = self.counted.entry(key).or_insert(Reason {
            words,
            line,
            rows: 0,
        });
        reason.rows += 1;
        if self
            .commonest
            .as_ref()
            .is_none_or(|most| most.rows < reason.rows)
        {
            self.commonest = Some(reason.clone());
        }
    }

    pub(crate) fn commonest(&self) -> Option<&Reason> {
        self.commonest.as_ref()
    }

    pub(crate) fn ranked(&self) -> Vec<&Reason> {
        let mut reasons: Vec<_> = self.counted.values().collect();
        reasons.sort_unstable_by_key(|reason| (Reverse(reason.rows), reason.line));
        reasons
    }
}

fn words_of(record: Record<'_>, secrets: &Secrets) -> Option<String> {
    let mut words = format!("{:#}", record.error?);
    let refusal = record.response.filter(|reply| !reply.status().is_success());
    if let Some(message) = refusal
        .and_then(Response::message)
        .filter(|said| !words.contains(said))
    {
        words = format!("{words}: {message}");
    }
    // Hidden first, since a secret that is cut short is harder to find.
    let words = secrets.with(record.request).hide(&words).into_owned();
    let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(match words.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &words[..end]),
        None => words,
    })
}
