//! Every figure and verdict, as tables for the terminal.

use std::collections::BTreeSet;

use reqflow_bench::{Contender, Scheduler};

use crate::figure::{Figure, with_commas};
use crate::results::{Results, Series};
use crate::scenario::Scenario;
use crate::verdict::verdicts;

pub(crate) fn targets(scenarios: &[Scenario], results: &Results) -> String {
    let lines = scenarios.iter().flat_map(|scenario| {
        verdicts(scenario, results).into_iter().map(|verdict| {
            let word = if verdict.met { "met" } else { "**missed**" };
            let name = scenario.name.clone();
            vec![name, verdict.wanted, verdict.measured, word.into()]
        })
    });
    let head = ["scenario", "target", "measured", "verdict"];
    table(head.map(String::from).into(), lines)
}

/// Every figure of every contender in one scenario.
pub(crate) fn details(scenario: &Scenario, results: &Results) -> String {
    let all = results.scenarios.get(&scenario.name);
    let all = all.map_or(&[][..], Vec::as_slice);
    let samples = all.iter().flat_map(|series| &series.samples);
    let mut figures: BTreeSet<_> = samples.flat_map(|sample| sample.keys().copied()).collect();
    if all.iter().any(|series| series.samples.len() > 1) {
        figures.insert(Figure::Spread);
    }
    let speed = |series: &Series| series.get(Figure::Speed);
    let baseline = results.best(&scenario.name, Contender::Reqwest);
    let baseline = baseline.and_then(speed);

    let mut head = vec!["contender".into(), "rounds × requests".into()];
    head.extend(baseline.map(|_| "× reqwest".into()));
    head.extend(figures.iter().map(|figure| figure.name().into()));
    let lines = all.iter().map(|series| {
        let mut line = vec![label(series), extent(series)];
        let ratio = |baseline| speed(series).map(|speed| format!("{:.2}", speed / baseline));
        let values = figures.iter().map(|&f| series.get(f).map(|v| f.show(v)));
        let cells = baseline.map(ratio).into_iter().chain(values);
        line.extend(cells.map(|cell| cell.unwrap_or_else(|| "–".into())));
        line
    });
    let failures = all.iter().filter_map(|series| {
        let failure = series.failure.as_ref()?.trim();
        Some(format!("\n{} failed: {failure}\n", label(series)))
    });
    table(head, lines) + &failures.collect::<String>()
}

fn label(series: &Series) -> String {
    match series.scheduler {
        Scheduler::MultiThread if series.contender.is_peer() => {
            format!("{}, multi-thread", series.contender)
        }
        _ => series.contender.to_string(),
    }
}

fn extent(series: &Series) -> String {
    let rounds = series.samples.len();
    match series.contender {
        Contender::Wrk => format!("{rounds}, timed"),
        _ => format!("{rounds} × {}", with_commas(series.requests)),
    }
}

/// A Markdown table, padded so that it reads in a terminal too.
fn table(head: Vec<String>, lines: impl Iterator<Item = Vec<String>>) -> String {
    let mut lines: Vec<_> = [head].into_iter().chain(lines).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..lines[0].len()).filter_map(width).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());

    let pad = |(cell, &width): (&String, &usize)| format!("| {cell:width$} ");
    let render = |line: &Vec<String>| line.iter().zip(&widths).map(pad).collect::<String>() + "|\n";
    lines.iter().map(render).collect()
}
