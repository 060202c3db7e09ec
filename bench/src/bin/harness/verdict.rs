//! Whether the results meet their targets.

use reqflow_bench::Contender;

use crate::figure::Figure;
use crate::results::{Results, Series};
use crate::scenario::{MODES, Scenario};
use crate::target::{Bound, Target};

pub(crate) struct Verdict {
    pub(crate) of: Contender,
    pub(crate) wanted: String,
    pub(crate) measured: String,
    /// The measurement in a few words, with its bound if that was missed.
    pub(crate) brief: String,
    pub(crate) met: bool,
}

/// A verdict on each of the scenario's targets whose contenders have run.
pub(crate) fn verdicts(scenario: &Scenario, results: &Results) -> Vec<Verdict> {
    let floor = Target::floor(scenario, results);
    let targets = scenario.targets.iter().chain(&floor);
    targets
        .filter_map(|target| target.judge(&scenario.name, results))
        .collect()
}

impl Target {
    /// In a row of the speed table, even the slowest mode is to keep up with reqwest.
    fn floor(row: &Scenario, results: &Results) -> Option<Self> {
        let ratios = MODES
            .into_iter()
            .filter_map(|mode| Some((mode, results.over_reqwest(&row.name, mode)?)));
        let (slowest, _) = ratios.min_by(|a, b| a.1.total_cmp(&b.1))?;
        row.table.then_some(Self {
            of: slowest,
            figure: Figure::Speed,
            bound: Bound::AtLeast(1.0),
            times: Some(Contender::Reqwest),
            elsewhere: None,
        })
    }

    fn judge(&self, scenario: &str, results: &Results) -> Option<Verdict> {
        let series = results.best(scenario, self.of)?;
        // A run that failed has no figure, and NaN is within no bound.
        let figure = |series: &Series| match series.failure {
            None => series.get(self.figure).unwrap_or(f64::NAN),
            Some(_) => f64::NAN,
        };
        let mut value = figure(series);
        if let Some(peer) = self.times {
            let there = self.elsewhere.as_deref().unwrap_or(scenario);
            value /= figure(results.best(there, peer)?);
        }
        let (words, bound, within) = match self.bound {
            Bound::AtLeast(bound) => ("at least", bound, value >= bound),
            Bound::AtMost(bound) => ("at most", bound, value <= bound),
        };
        let (bound, mut measured) = match self.times {
            Some(peer) => (format!("{bound}× {peer}"), format!("{value:.2}×")),
            None => (self.figure.show(bound), self.figure.show(value)),
        };
        let mut wanted = format!("{}: {} {words} {bound}", self.of, self.figure.name());
        if let Some(there) = &self.elsewhere {
            wanted += &format!(" in {there}");
        }
        if value.is_nan() {
            measured = "no figure".into();
        } else if series.lost_any() {
            measured += ", with replies lost";
        }
        let met = within && !series.lost_any();
        let brief = match (self.times, self.figure) {
            (Some(peer), Figure::Speed) => format!("{measured} {peer}"),
            (Some(peer), figure) => format!("{} {measured} {peer}", figure.name()),
            (None, figure) => format!("{} {measured}", figure.name()),
        };
        let short = bound.split(' ').next().unwrap_or_default();
        Some(Verdict {
            of: self.of,
            wanted,
            measured,
            brief: match met {
                true => brief,
                false => format!("**{brief}** (target {short})"),
            },
            met,
        })
    }
}

#[cfg(test)]
mod tests {
    use reqflow_bench::Scheduler::{self, CurrentThread, MultiThread};

    use super::*;

    fn series(contender: Contender, scheduler: Scheduler, speed: f64, lost: f64) -> Series {
        Series {
            samples: vec![[(Figure::Speed, speed), (Figure::Lost, lost)].into()],
            ..Series::new(contender, scheduler, 100)
        }
    }

    fn beats_reqwest(speed: f64, lost: f64) -> bool {
        let target = r#"
            of = "stream"
            at_least = 1.5
            times = "reqwest"
        "#;
        let all = vec![
            series(Contender::Stream, CurrentThread, speed, lost),
            series(Contender::Reqwest, CurrentThread, 80.0, 0.0),
            series(Contender::Reqwest, MultiThread, 100.0, 0.0),
        ];
        let mut results = Results::default();
        results.scenarios.insert("row".into(), all);
        let target: Target = toml::from_str(target).unwrap();
        target.judge("row", &results).unwrap().met
    }

    #[test]
    fn a_peer_counts_on_its_faster_scheduler() {
        assert!(beats_reqwest(150.0, 0.0));
        assert!(!beats_reqwest(149.0, 0.0));
    }

    #[test]
    fn no_speed_makes_up_for_a_lost_reply() {
        assert!(!beats_reqwest(1000.0, 1.0));
    }
}
