//! The results as Markdown, for the terminal and for `docs/performance.md`.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use reqflow_bench::{Contender, Scheduler};

use crate::chart;
use crate::figure::{Figure, with_commas};
use crate::results::{Results, Series};
use crate::scenario::{MODES, Scenario};
use crate::tools::repository;
use crate::verdict::verdicts;

const BEGIN: &str = "<!-- The benchmark writes everything from here to the next comment. -->\n";
const END: &str = "<!-- The end of what the benchmark writes. -->\n";

const PEERS: [Contender; 4] = [
    Contender::Reqwest,
    Contender::Stack,
    Contender::Curl,
    Contender::Aiohttp,
];

/// Rewrites the generated part of `docs/performance.md`, and the chart.
pub(crate) fn publish(results: &Results) -> Result<()> {
    let mut scenarios = Scenario::all()?;
    scenarios.retain(|scenario| results.scenarios.contains_key(&scenario.name));
    let rows: Vec<_> = scenarios.iter().filter(|scenario| scenario.table).collect();

    let mut parts = vec![
        format!("Measured on {}.\n", results.setup.join(", ")),
        "![Speed as a multiple of bare reqwest's](performance.svg)\n".into(),
        "## Speed\n\nReplies a second for bare reqwest, and multiples of that for the rest. curl and wrk\nkeep no body in memory, and wrk decodes none.\n"
            .into(),
        speeds(&rows, results),
        "## Where a peer wins\n".into(),
        defeats(&rows, results),
        "## Targets\n".into(),
        targets(&scenarios, results),
        "## Every run\n".into(),
    ];
    for scenario in &scenarios {
        let Scenario { name, title, .. } = scenario;
        let table = details(scenario, results);
        parts.push(format!(
            "<details><summary><code>{name}</code>: {title}</summary>\n\n{table}\n</details>\n"
        ));
    }

    let docs = repository().join("docs");
    let page = fs::read_to_string(docs.join("performance.md"))?;
    let marks = page.split_once(BEGIN).zip(page.split_once(END));
    let ((before, _), (_, after)) = marks.context("performance.md has lost its two comments")?;
    let page = format!("{before}{BEGIN}\n{}\n{END}{after}", parts.join("\n"));
    fs::write(docs.join("performance.md"), page)?;
    fs::write(docs.join("performance.svg"), chart::draw(&rows, results))?;
    Ok(())
}

fn speeds(rows: &[&Scenario], results: &Results) -> String {
    let columns = || MODES.into_iter().chain(PEERS);
    let mut head = vec![String::new()];
    head.extend(columns().map(|contender| contender.to_string()));
    head.push("wrk or h2load".into());

    let lines = rows.iter().map(|row| {
        let cell = |contender| {
            let series = results.best(&row.name, contender)?;
            let text = match contender {
                _ if series.failure.is_some() => "failed".into(),
                Contender::Reqwest => Figure::Speed.show(series.get(Figure::Speed)?),
                _ => format!("{:.2}", results.over_reqwest(&row.name, contender)?),
            };
            Some(text + if series.lost_any() { " (losses)" } else { "" })
        };
        let limit = cell(Contender::Wrk).or_else(|| cell(Contender::H2load));
        let cells = columns().map(cell).chain([limit]);
        let cells = cells.map(|cell| cell.unwrap_or_else(|| "–".into()));
        [row.title.clone()].into_iter().chain(cells).collect()
    });
    table(head, lines)
}

/// For each row, the general-purpose peers that beat one of reqflow's modes.
fn defeats(rows: &[&Scenario], results: &Results) -> String {
    let defeat = |row: &Scenario, peer| {
        let speed = |contender| results.over_reqwest(&row.name, contender);
        let theirs = speed(peer)?;
        let beaten: Vec<_> = (MODES.into_iter())
            .filter_map(|mode| Some((mode, theirs / speed(mode)?)))
            .filter(|&(_, lead)| lead > 1.0)
            .map(|(mode, lead)| format!("{mode} ({lead:.2}×)"))
            .collect();
        let line = format!("- {}: {peer} beats {}.\n", row.title, beaten.join(", "));
        (!beaten.is_empty()).then_some(line)
    };
    let lines = rows
        .iter()
        .flat_map(|row| PEERS.map(|peer| defeat(row, peer)));
    let list: String = lines.flatten().collect();
    if list.is_empty() {
        return "In no row is reqwest, the stack, curl or aiohttp faster than any mode.\n".into();
    }
    list
}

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
