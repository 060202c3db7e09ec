//! What the tests share.

pub(crate) use std::time::{Duration, Instant};

use proptest::string::{RegexGeneratorStrategy, string_regex};
use proptest::test_runner::{Config, RngAlgorithm, RngSeed};
pub(crate) use reqflow_core::testing::{Mock, Reply, Sent, Sim};
pub(crate) use reqflow_core::*;

pub(crate) const API: &str = "https://api.test/";

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// `count` URLs under `prefix`, each ending in its number.
pub(crate) fn urls(prefix: &str, count: usize) -> impl Iterator<Item = String> + Send + '_ {
    (0..count).map(move |n| format!("{prefix}{n}"))
}

/// A mock that answers every request the same way, in turn.
pub(crate) fn serving(replies: impl IntoIterator<Item = Reply>) -> Mock {
    Mock::new().on("http", replies)
}

pub(crate) fn ok_after(delay: Duration) -> Reply {
    Reply::ok("").delay(delay)
}

/// Sends one request with default settings.
pub(crate) fn outcome_of(mock: &Mock, request: impl Into<Request>) -> Outcome {
    let sim = Sim::new();
    sim.run(sim.client(mock).batch([request.into()]).all())
        .remove(0)
}

pub(crate) fn kind<T>(outcome: &Outcome<T>) -> Option<ErrorKind> {
    outcome.result.as_ref().err().map(Error::kind)
}

pub(crate) fn successes<T>(outcomes: &[Outcome<T>]) -> usize {
    outcomes
        .iter()
        .filter(|outcome| outcome.result.is_ok())
        .count()
}

pub(crate) fn sent_to(mock: &Mock, prefix: &str) -> Vec<Sent> {
    mock.sent()
        .into_iter()
        .filter(|sent| sent.url.starts_with(prefix))
        .collect()
}

/// The most requests that were in flight at once.
pub(crate) fn peak(sent: &[Sent]) -> usize {
    let starts = sent.iter().map(|sent| (sent.at, 1));
    let mut events: Vec<_> = starts
        .chain(sent.iter().filter_map(|sent| Some((sent.ended?, -1))))
        .collect();
    events.sort();
    let levels = events.iter().scan(0_isize, |level, (_, change)| {
        *level += change;
        Some(*level)
    });
    levels.max().unwrap_or(0) as usize
}

/// The largest sum of `weight` over the requests of any window, both of its ends included.
pub(crate) fn busiest(sent: &[Sent], window: Duration, weight: impl Fn(&Sent) -> u64) -> u64 {
    let (mut first, mut sum, mut most) = (0, 0, 0);
    for last in sent {
        sum += weight(last);
        while last.at - sent[first].at > window {
            sum -= weight(&sent[first]);
            first += 1;
        }
        most = most.max(sum);
    }
    most
}

/// Texts that match `pattern`. A bare pattern would be parsed again for every case.
pub(crate) fn matching(pattern: &str) -> RegexGeneratorStrategy<String> {
    string_regex(pattern).unwrap()
}

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_algorithm: RngAlgorithm::XorShift,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
