//! The figures of `docs/performance.md`: one line for each scenario.

use std::fs;

use anyhow::{Context, Result};
use reqflow_bench::Contender;

use crate::chart;
use crate::figure::{Figure, with_commas};
use crate::results::{Results, Series};
use crate::scenario::{MODES, Scenario};
use crate::tools::repository;
use crate::verdict::{Verdict, verdicts};

const BEGIN: &str = "<!-- The benchmark writes everything from here to the next comment. -->\n";
const END: &str = "<!-- The end of what the benchmark writes. -->\n";

const SPEEDS: &str = "\
Bare reqwest's replies a second, and multiples of that for the rest. The slowest mode's target is 1, and that of
some is 1.3 to 2. curl and wrk keep no body in memory, and wrk decodes none.

![Speed as a multiple of bare reqwest's](performance.svg)
";

const PEERS: [Contender; 4] = [
    Contender::Reqwest,
    Contender::Stack,
    Contender::Curl,
    Contender::Aiohttp,
];

/// Rewrites the generated part of the page, and the chart.
pub(crate) fn publish(results: &Results) -> Result<()> {
    let scenarios = Scenario::all()?;
    let is_measured = |scenario: &&Scenario| results.scenarios.contains_key(&scenario.name);
    let mut parts = vec![format!("Measured on {}.\n", results.setup.join(", "))];
    let docs = repository().join("docs");
    for section in scenarios.chunk_by(|_, next| next.section.is_none()) {
        let rows = Vec::from_iter(section.iter().filter(is_measured));
        parts.extend(section[0].section.iter().map(|name| format!("## {name}\n")));
        if section[0].table {
            fs::write(docs.join("performance.svg"), chart::draw(&rows, results))?;
            parts.extend([SPEEDS.into(), speeds(&rows, results)]);
        } else {
            parts.push(jobs(&rows, results));
        }
    }

    let page = fs::read_to_string(docs.join("performance.md"))?;
    let marks = page.split_once(BEGIN).zip(page.split_once(END));
    let ((before, _), (_, after)) = marks.context("performance.md has lost its two comments")?;
    let page = format!("{before}{BEGIN}\n{}\n{END}{after}", parts.join("\n"));
    Ok(fs::write(docs.join("performance.md"), page)?)
}

fn jobs(rows: &[&Scenario], results: &Results) -> String {
    let lines = rows.iter().map(|row| {
        let mut contenders = Vec::from_iter(row.entries().into_iter().map(|entry| entry.contender));
        contenders.dedup();
        let series = contenders
            .iter()
            .filter_map(|&c| results.best(&row.name, c));
        let times = Vec::from_iter(series.map(|series| time(series, row)));
        let name = format!("`{}`: {}", row.name, row.title);
        vec![name, times.join("; "), targets(&verdicts(row, results))]
    });
    let head = ["scenario", "time", "beside its targets"];
    table(head.map(String::from).into(), lines)
}

/// A contender's time, and what else a reader must know to compare it.
fn time(series: &Series, scenario: &Scenario) -> String {
    let name = series.contender;
    let seconds = match name {
        Contender::Wrk => (series.get(Figure::Speed)).map(|speed| scenario.requests as f64 / speed),
        _ => series.get(Figure::Time),
    };
    let Some(seconds) = seconds.filter(|_| series.failure.is_none()) else {
        return format!("{name} failed");
    };
    let decimals = (2.0 - seconds.log10().floor()).clamp(0.0, 4.0) as usize;
    let mut text = format!("{name} {seconds:.decimals$} s");
    if series.requests != scenario.requests {
        text += &format!(" for {}", with_commas(series.requests));
    }
    let is_judged = |figure| {
        scenario
            .targets
            .iter()
            .any(|t| (t.of, t.figure) == (name, figure))
    };
    for figure in [Figure::Refused, Figure::Lost]
        .into_iter()
        .filter(|&f| !is_judged(f))
    {
        if let Some(count) = series.get(figure).filter(|&count| count > 0.0) {
            text += &format!(", {} {}", figure.show(count), figure.name());
        }
    }
    text
}

/// The verdicts, under the name of each contender if there are several.
fn targets(verdicts: &[Verdict]) -> String {
    let groups = Vec::from_iter(verdicts.chunk_by(|a, b| a.of == b.of));
    let show = |group: &&[Verdict]| {
        let briefs = Vec::from_iter(group.iter().map(|verdict| verdict.brief.as_str()));
        match groups.len() {
            1 => briefs.join(", "),
            _ => format!("{}: {}", group[0].of, briefs.join(", ")),
        }
    };
    Vec::from_iter(groups.iter().map(show)).join("; ")
}

fn speeds(rows: &[&Scenario], results: &Results) -> String {
    let columns = || MODES.into_iter().chain(PEERS);
    let mut head = vec![String::new()];
    head.extend(columns().map(|contender| contender.to_string()));
    head.push("wrk or h2load".into());

    let lines = rows.iter().map(|row| {
        let cell = |contender| {
            let series = results.best(&row.name, contender)?;
            let misses = |verdict: &Verdict| verdict.of == contender && !verdict.met;
            let stress = match verdicts(row, results).iter().any(misses) {
                true => "**",
                false => "",
            };
            let text = match contender {
                _ if series.failure.is_some() => "failed".into(),
                Contender::Reqwest => Figure::Speed.show(series.get(Figure::Speed)?),
                _ => format!("{:.2}", results.over_reqwest(&row.name, contender)?),
            };
            let losses = if series.lost_any() { " (losses)" } else { "" };
            Some(format!("{stress}{text}{stress}{losses}"))
        };
        let limit = cell(Contender::Wrk).or_else(|| cell(Contender::H2load));
        let cells = columns().map(cell).chain([limit]);
        let cells = cells.map(|cell| cell.unwrap_or_else(|| "–".into()));
        [format!("`{}`: {}", row.name, row.title)]
            .into_iter()
            .chain(cells)
            .collect()
    });
    table(head, lines)
}

fn table(head: Vec<String>, lines: impl Iterator<Item = Vec<String>>) -> String {
    let rule = vec!["---".into(); head.len()];
    let lines = [head, rule].into_iter().chain(lines);
    lines
        .map(|line| format!("| {} |\n", line.join(" | ")))
        .collect()
}
