//! What the servers did about each request, set against what the client said of it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use reqflow::{Error, ErrorKind, Observer, Outcome};

const EXPECTED: [ErrorKind; 5] = [
    ErrorKind::Cancelled,
    ErrorKind::Connect,
    ErrorKind::Connection,
    ErrorKind::Status,
    ErrorKind::Timeout,
];

/// One entry for each request, by the number that it carries.
pub(crate) struct Ledger {
    entries: Vec<Mutex<Entry>>,
    issued: AtomicUsize,
    /// The first error of a kind that none of the servers' faults should cause.
    surprise: OnceLock<Error>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    /// How often a server acted on it.
    runs: u8,
    /// How many outcomes the client's observer heard of.
    outcomes: u8,
    claim: Claim,
    /// Whether it failed for any reason but being cancelled.
    failed: bool,
}

/// What an outcome says about the server's side.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Claim {
    #[default]
    DidNotRun,
    MayHaveRun,
    Succeeded,
    /// A success, with some other request's reply or a part of its own.
    WrongReply,
}

pub(crate) fn is_post(number: usize) -> bool {
    number.is_multiple_of(3)
}

/// The body of the right reply. A few are long enough to arrive in many pieces.
pub(crate) fn answer(number: usize) -> String {
    let copies = if number.is_multiple_of(499) {
        20_000
    } else {
        1
    };
    format!("{number};").repeat(copies)
}

pub(crate) fn number_of(outcome: &Outcome) -> usize {
    *outcome
        .request
        .data_ref()
        .expect("every request has its number")
}

impl Ledger {
    pub(crate) fn new(requests: usize) -> Self {
        Self {
            entries: (0..requests).map(|_| Mutex::default()).collect(),
            issued: AtomicUsize::new(0),
            surprise: OnceLock::new(),
        }
    }

    /// The next request's number, if it is below `end`.
    pub(crate) fn issue(&self, end: usize) -> Option<usize> {
        let next = |number| (number < end).then_some(number + 1);
        self.issued.try_update(SeqCst, SeqCst, next).ok()
    }

    pub(crate) fn issued(&self) -> usize {
        self.issued.load(SeqCst)
    }

    pub(crate) fn record_run(&self, number: usize) {
        self.entries[number].lock().runs += 1;
    }

    /// Checks every entry, once no more requests can arrive.
    pub(crate) fn audit(&self) -> Result<()> {
        let mut failed = 0;
        for (number, entry) in self.entries.iter().enumerate() {
            let entry = *entry.lock();
            let check = |holds: bool, otherwise: &str| {
                ensure!(holds, "request {number} {otherwise}: {entry:?}");
                Ok(())
            };
            check(entry.outcomes == 1, "did not have one outcome")?;
            check(
                entry.runs <= 1 || !is_post(number),
                "is a POST that ran twice",
            )?;
            match entry.claim {
                Claim::DidNotRun => check(entry.runs == 0, "ran, though its error denies it")?,
                Claim::Succeeded => check(entry.runs > 0, "succeeded without running")?,
                Claim::WrongReply => check(false, "got a wrong reply")?,
                Claim::MayHaveRun => {}
            }
            failed += usize::from(entry.failed);
        }
        if let Some(error) = self.surprise.get() {
            bail!("no fault explains this error: {error:?}");
        }
        // A client that gave up on everything would pass all of the above.
        let allowed = 200 + self.entries.len() / 20;
        ensure!(failed <= allowed, "{failed} requests failed");
        Ok(())
    }
}

impl Observer for Ledger {
    fn outcome(&self, outcome: &Outcome) {
        let number = number_of(outcome);
        let mut entry = self.entries[number].lock();
        entry.outcomes += 1;
        entry.claim = match &outcome.result {
            Ok(reply) if reply.body() == &answer(number) => Claim::Succeeded,
            Ok(_) => Claim::WrongReply,
            Err(error) if error.may_have_run() => Claim::MayHaveRun,
            Err(_) => Claim::DidNotRun,
        };
        let error = outcome.result.as_ref().err();
        entry.failed = error.is_some_and(|error| error.kind() != ErrorKind::Cancelled);
        if let Some(error) = error.filter(|error| !EXPECTED.contains(&error.kind())) {
            self.surprise.get_or_init(|| error.clone());
        }
    }
}
