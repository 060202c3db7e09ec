//! The summary at the end of a run.

mod file;

use std::cmp::Reverse;
use std::fmt::Display;
use std::time::Duration;

use indicatif::HumanCount;
use reqflow::job::{DryRun, Report, Secrets, Spending};
use reqflow::{Latency, Stats};

use super::advice::next_steps;
use super::words;
use crate::console::Console;
use crate::options::RestartOptions;

pub(crate) use file::SummaryFile;

/// The histogram's buckets end at these many milliseconds.
const BUCKETS: [u64; 11] = [
    1,
    3,
    10,
    30,
    100,
    300,
    1000,
    3000,
    10_000,
    30_000,
    u32::MAX as u64,
];

/// With fewer replies than this, a histogram says nothing that the percentiles do not.
const WORTH_A_HISTOGRAM: u64 = 20;

/// How many reasons for failure are shown.
const REASONS: usize = 3;

pub(crate) struct Summary<'a> {
    report: &'a Report,
    stats: Stats,
    worst_hosts: Vec<(String, u64)>,
}

impl<'a> Summary<'a> {
    pub(crate) fn new(report: &'a Report, stats: Stats, secrets: &Secrets) -> Self {
        let mut hosts: Vec<_> = report.failures_by_host.iter().collect();
        hosts.sort_unstable_by_key(|&(host, failures)| (Reverse(failures), host));
        let worst = hosts
            .into_iter()
            .take(3)
            .map(|(host, count)| (secrets.hide(host).into(), *count));
        Self {
            report,
            stats,
            worst_hosts: worst.collect(),
        }
    }

    /// The limit that bound longest, what to do about it, and its share of the run.
    fn held_back(&self) -> Option<(&'static str, &'static str, f64)> {
        let bottleneck = self.stats.main_bottleneck()?;
        let share = self
            .stats
            .held_back
            .get(&bottleneck)?
            .div_duration_f64(self.report.elapsed);
        let (name, advice) = words::limit(bottleneck);
        Some((name, advice, share.min(1.0)))
    }

    /// Whether so many rows failed that going faster is no advice.
    fn is_failing(&self) -> bool {
        self.report.failed >= self.report.done.div_ceil(20).min(1000)
    }

    pub(crate) fn print(&self, options: &RestartOptions, console: &Console) {
        let (report, stats) = (self.report, &self.stats);
        let (done, failed) = (report.done, report.failed);
        let line = |label: &str, text: String| {
            if !text.is_empty() {
                console.say(format_args!("  {label:<10}{text}"));
            }
        };
        console.say(format_args!(
            "{} in {} ({}): {} ok, {} failed",
            words::rows(done),
            words::time(report.elapsed),
            words::pace(done as f64 / report.elapsed.as_secs_f64()),
            HumanCount(done - failed),
            HumanCount(failed),
        ));
        for (label, reason) in std::iter::once("failed")
            .chain([""; REASONS - 1])
            .zip(report.reasons())
        {
            line(
                label,
                format!("{} (as on line {})", words::reason(reason), reason.line),
            );
        }
        if report.earlier > 0 {
            let failed = HumanCount(report.earlier_failed);
            line(
                "earlier",
                format!("{}, of which {failed} failed", words::rows(report.earlier)),
            );
        }
        if report.repeated > 0 {
            let rows = words::rows(report.repeated);
            line(
                "repeated",
                format!("{rows} got the record of another with the same id"),
            );
        }
        if report.pages > 0 {
            let items =
                (report.items > 0).then(|| format!(", with {} items", HumanCount(report.items)));
            line(
                "pages",
                format!("{}{}", HumanCount(report.pages), items.unwrap_or_default()),
            );
        }
        line("cost", report.cost.map(spending).unwrap_or_default());
        line("statuses", counted(&report.statuses));
        line("errors", counted(&report.errors));
        line(
            "worst",
            counted(self.worst_hosts.iter().map(|(host, count)| (host, count))),
        );
        if stats.retries + stats.throttled > 0 {
            let (retries, share) = (HumanCount(stats.retries), stats.throttled_share() * 100.0);
            line(
                "retries",
                format!("{retries}; {share:.1}% of attempts were throttled"),
            );
        }
        line("connect", percentiles(&stats.connect_time));
        line("reply", percentiles(&stats.reply_time));
        histogram(&stats.reply_time).for_each(|bar| line("", bar));
        if let Some((name, advice, share @ 0.1..)) = self.held_back() {
            line(
                "held by",
                format!("{name}, {:.0}% of the time", share * 100.0),
            );
            if !self.is_failing() {
                line("", advice.into());
            }
        }
        for step in next_steps(report, options) {
            console.say(step);
        }
    }
}

/// What a dry run found.
pub(crate) fn preview(found: &DryRun) -> String {
    let (good, bad) = (words::rows(found.good), found.bad);
    let mut line = format!("dry run: {good} would be sent, {bad} would fail unsent");
    if found.repeated > 0 {
        line += &format!(", {} would repeat an id", found.repeated);
    }
    if let Some(cost) = found.cost {
        line += &format!("; the estimates add up to {}", words::amount(cost));
    }
    line
}

fn spending(cost: Spending) -> String {
    let mut text = words::amount(cost.run);
    if cost.total > cost.run {
        text += &format!(", and {} in all runs", words::amount(cost.total));
    }
    if let Some(budget) = cost.budget {
        text += &format!(", of a budget of {}", words::amount(budget));
    }
    text
}

fn counted<'a>(counts: impl IntoIterator<Item = (impl Display, &'a u64)>) -> String {
    let counts = counts
        .into_iter()
        .map(|(what, &count)| format!("{what} ×{}", HumanCount(count)));
    counts.collect::<Vec<_>>().join("  ")
}

fn percentiles(latency: &Latency) -> String {
    let [p50, p90, p99] = [50.0, 90.0, 99.0].map(|p| words::time(latency.percentile(p)));
    match latency.count() {
        0 => String::new(),
        1 => p50,
        _ => format!(
            "p50 {p50}  p90 {p90}  p99 {p99}  max {}",
            words::time(latency.max())
        ),
    }
}

/// A bar for each bucket that has replies.
fn histogram(latency: &Latency) -> impl Iterator<Item = String> {
    let label = |ms| {
        if ms < 1000 {
            format!("{ms}ms")
        } else {
            format!("{}s", ms / 1000)
        }
    };
    let starts = [0].into_iter().chain(BUCKETS);
    starts.zip(BUCKETS).filter_map(move |(start, end)| {
        let count = latency.count_between(Duration::from_millis(start), Duration::from_millis(end));
        let range = if end > 30_000 {
            format!("> {}", label(start))
        } else {
            format!("< {}", label(end))
        };
        (count > 0 && latency.count() >= WORTH_A_HISTOGRAM).then(|| {
            let bar = "■".repeat((count * 30).div_ceil(latency.count()) as usize);
            format!("{range:<8}{bar} {}", HumanCount(count))
        })
    })
}
