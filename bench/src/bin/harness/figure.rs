//! The things that are measured, and how each is shown.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What one run measured.
pub(crate) type Sample = BTreeMap<Figure, f64>;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Figure {
    /// Whole replies a second.
    #[default]
    Speed,
    /// The gap between the fastest and the slowest round, as a share of the median.
    Spread,
    Time,
    /// The client's user and system time for each request.
    Cpu,
    /// The client's peak resident memory.
    Memory,
    /// The share of the time that nginx was running. Near 100%, nginx is the limit.
    ServerLoad,
    /// How many nginx accepted.
    Connections,
    /// Requests that ended without a whole reply.
    Lost,
    /// The least that the server's delays allow.
    IdealTime,
    /// The time over the ideal time.
    Slowdown,
    /// The 429s, 502s and 503s in the server's log.
    Refused,
    /// The share of a stated rate that nginx saw, from the first request to the last.
    RateUsed,
    /// The most requests that nginx saw in any window of a second.
    BusiestSecond,
    /// The time from the start of the process until nginx saw a request.
    FirstRequest,
    /// How long high-priority requests waited for a slot, at the 99th percentile.
    UrgentWait,
    /// How long a chunk took from the server's write to the caller, at the 99th percentile.
    ChunkDelay,
    /// The time that the other hosts take without the slow one's rows.
    TimeAlone,
    /// The time to read every row, and send none.
    TimeToRead,
    /// The other hosts' time, less the time to read, over their time alone.
    OverAlone,
}

impl Figure {
    /// Its name, its unit, and the decimals that it is shown with.
    fn style(self) -> (&'static str, &'static str, usize) {
        match self {
            Self::Speed => ("speed", "/s", 0),
            Self::Spread => ("spread", "%", 0),
            Self::Time => ("time", " s", 3),
            Self::Cpu => ("CPU a request", " µs", 1),
            Self::Memory => ("peak memory", " MiB", 0),
            Self::ServerLoad => ("nginx busy", "%", 0),
            Self::Connections => ("connections", "", 0),
            Self::Lost => ("lost", "", 0),
            Self::IdealTime => ("ideal time", " s", 1),
            Self::Slowdown => ("time over ideal", "×", 2),
            Self::Refused => ("refused", "", 0),
            Self::RateUsed => ("rate used", "%", 1),
            Self::BusiestSecond => ("busiest second", "", 0),
            Self::FirstRequest => ("first request", " s", 2),
            Self::TimeAlone => ("time alone", " s", 3),
            Self::TimeToRead => ("time to read", " s", 3),
            Self::OverAlone => ("time less reading, over time alone", "×", 2),
            Self::ChunkDelay => ("chunk delay p99", " ms", 2),
            Self::UrgentWait => ("urgent wait p99", " ms", 2),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.style().0
    }

    pub(crate) fn show(self, value: f64) -> String {
        match self.style() {
            (_, unit, 0) if self == Self::Speed && value < 100.0 => format!("{value:.1}{unit}"),
            (_, unit, 0) => format!("{}{unit}", with_commas(value.round() as usize)),
            (_, unit, decimals) => format!("{value:.decimals$}{unit}"),
        }
    }

    /// The median of several rounds, or the worst where one bad round breaks a promise.
    pub(crate) fn over(self, samples: &[Sample]) -> Option<f64> {
        let source = match self {
            Self::Spread => Self::Speed,
            other => other,
        };
        let values = samples.iter().filter_map(|sample| sample.get(&source));
        let mut values: Vec<f64> = values.copied().collect();
        values.sort_by(f64::total_cmp);
        let last = values.len().checked_sub(1)?;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        match self {
            Self::Lost | Self::BusiestSecond => Some(values[last]),
            Self::Spread => (last > 0).then(|| 100.0 * (values[last] - values[0]) / median),
            _ => Some(median),
        }
    }
}

pub(crate) fn with_commas(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_hides_a_slow_round_but_not_a_loss() {
        let round = |speed, lost| Sample::from([(Figure::Speed, speed), (Figure::Lost, lost)]);
        let rounds = [round(9.0, 0.0), round(1.0, 4.0), round(7.0, 0.0)];

        assert_eq!(Figure::Speed.over(&rounds), Some(7.0));
        assert_eq!(Figure::Speed.over(&rounds[..2]), Some(5.0));
        assert_eq!(Figure::Spread.over(&rounds[..2]), Some(160.0));
        assert_eq!(Figure::Lost.over(&rounds), Some(4.0));
        assert_eq!(Figure::Memory.over(&rounds), None);
    }
}
