//! Numbers and limits, as people read them.

use std::time::Duration;

use indicatif::{HumanCount, HumanFloatCount};
use reqflow::job::Reason;
use reqflow::{Bottleneck, Level};

pub(super) fn rows(count: u64) -> String {
    format!(
        "{} {}",
        HumanCount(count),
        if count == 1 { "row" } else { "rows" }
    )
}

/// A cost, with as many decimals as it has.
pub(super) fn amount(cost: f64) -> String {
    format!("{:.6}", HumanFloatCount(cost))
}

/// To about three digits.
pub(super) fn time(duration: Duration) -> String {
    let whole = duration.as_secs();
    match duration.as_secs_f64() {
        172_800.0.. => format!("{}d{:02}h", whole / 86_400, whole % 86_400 / 3600),
        3600.0.. => format!("{}h{:02}m", whole / 3600, whole % 3600 / 60),
        60.0.. => format!("{}m{:02}s", whole / 60, whole % 60),
        seconds @ 1.0.. => format!("{seconds:.1}s"),
        seconds @ 0.01.. => format!("{:.0}ms", seconds * 1000.0),
        seconds => format!("{:.1}ms", seconds * 1000.0),
    }
}

/// In whole seconds.
pub(super) fn seconds(duration: Duration) -> String {
    match duration.as_secs() {
        few @ ..60 => format!("{few}s"),
        _ => time(duration),
    }
}

pub(super) fn reason(reason: &Reason) -> String {
    format!("{} × {reason}", HumanCount(reason.rows))
}

pub(super) fn pace(per_second: f64) -> String {
    match per_second {
        10.0.. => format!("{}/s", HumanCount(per_second.round() as u64)),
        1.0.. => format!("{per_second:.1}/s"),
        _ => format!("{:.1}/m", per_second * 60.0),
    }
}

/// The limit's name, and what to do about it.
pub(super) fn limit(bottleneck: Bottleneck) -> (&'static str, &'static str) {
    match bottleneck {
        Bottleneck::Concurrency(Level::Host) => (
            "--per-host",
            "raise it, or --limit for one host, if the servers can take more",
        ),
        Bottleneck::Concurrency(Level::Key) | Bottleneck::Rate(Level::Key) => {
            ("--limit", "raise it if the quota allows")
        }
        Bottleneck::Concurrency(_) => ("--concurrency", "raise -c if the servers can take more"),
        Bottleneck::Rate(Level::Host) => (
            "--host-rate",
            "raise it, or the host's --limit, if the quota allows",
        ),
        Bottleneck::Rate(_) => ("--rate", "raise it if the quota allows"),
        Bottleneck::CostRate(_) => ("--cost-rate", "raise it if the quota allows"),
        Bottleneck::Pushback => (
            "pushback",
            "the server asked for less; --host-rate avoids the refusals",
        ),
        Bottleneck::HostDown => (
            "a host that was down",
            "a shorter --patience gives up on it sooner",
        ),
        Bottleneck::Consumer => (
            "the output",
            "it was read slowly, or --ordered waited for a slow row",
        ),
        _ => ("a limit", "see the pace options in --help"),
    }
}
