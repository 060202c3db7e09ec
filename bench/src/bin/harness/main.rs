//! The benchmark: runs each scenario's contenders in turn against nginx, and reports.

mod access_log;
mod certificates;
mod chart;
mod figure;
mod front;
mod links;
mod network;
mod nginx;
mod page;
mod process;
mod program;
mod report;
mod results;
mod scenario;
mod target;
mod tools;
mod trial;
mod verdict;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use reqflow_bench::{Contender, Scheduler};

use crate::results::{Results, Series};
use crate::scenario::{Entry, Scenario};
use crate::tools::Tools;
use crate::trial::Trial;

/// On one core a peer is nearly always slower on this scheduler, which takes few rounds to see.
const MULTI_THREAD_ROUNDS: usize = 3;

/// Measures reqflow beside its peers, against nginx on loopback.
///
/// Exits with 1 if a contender failed or lost replies that it should have had. A missed target is
/// only reported.
#[derive(Parser)]
struct Options {
    /// The scenarios to run; `real-*` names all that start so [default: all]
    scenarios: Vec<String>,
    /// Lists the scenarios
    #[arg(long, exclusive = true)]
    list: bool,
    /// Runs these contenders in place of each scenario's own
    #[arg(short, long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// The number of rounds [default: each scenario's own, mostly 9]
    #[arg(short, long)]
    rounds: Option<usize>,
    /// Multiplies the number of requests
    #[arg(short, long, default_value_t = 1.0)]
    scale: f64,
    /// Installs the Debian packages that are missing
    #[arg(long)]
    install: bool,
    /// Uses the programs, and the newest wheel in target/wheels, as they were last built
    #[arg(long)]
    no_build: bool,
    /// Keeps each scenario's results in bench/results.json, and updates docs/performance.md
    #[arg(long, conflicts_with_all = ["contenders", "scale"])]
    save: bool,
    /// Only prints every saved figure, and writes docs/performance.md and its chart again
    #[arg(long, exclusive = true)]
    redraw: bool,
}

impl Options {
    /// The scenarios that were asked for, changed as asked.
    fn select(&self) -> Result<Vec<Scenario>> {
        let mut scenarios = Scenario::all()?;
        for name in &self.scenarios {
            let known = scenarios.iter().any(|scenario| scenario.is_named(name));
            ensure!(known, "there is no scenario {name:?}; --list names them");
        }
        let is_chosen = |s: &Scenario| self.scenarios.iter().any(|name| s.is_named(name));
        scenarios.retain(|s| self.scenarios.is_empty() || is_chosen(s));
        for scenario in &mut scenarios {
            scenario.scale(self.scale);
            scenario.rounds = self.rounds.unwrap_or(scenario.rounds);
            if !self.contenders.is_empty() {
                scenario.enter_only(&self.contenders);
            }
        }
        Ok(scenarios)
    }
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let scenarios = options.select()?;
    if options.list {
        for Scenario { name, title, .. } in scenarios {
            println!("{name:20} {title}");
        }
    } else if options.redraw {
        let results = Results::load()?;
        for scenario in &scenarios {
            let details = report::details(scenario, &results);
            println!("## {}: {}\n\n{details}", scenario.name, scenario.title);
        }
        page::publish(&results)?;
    } else if !benchmark(&options, &scenarios)? {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs the scenarios, and says whether every run was sound.
fn benchmark(options: &Options, scenarios: &[Scenario]) -> Result<bool> {
    let tools = network::isolate(|| Tools::prepare(scenarios, !options.no_build, options.install))?;
    let mut results = Results::default();
    if options.save {
        results = Results::load()?;
        results.setup = tools.describe()?;
    }

    let mut sound = true;
    for scenario in scenarios {
        println!("\n## {}: {}\n", scenario.name, scenario.title);
        let all = contest(scenario, &tools)?;
        let may_lose = |series: &Series| scenario.lossy && series.contender.is_peer();
        sound &= all.iter().all(|series| series.failure.is_none());
        sound &= all.iter().all(|s| !s.lost_any() || may_lose(s));
        results.scenarios.insert(scenario.name.clone(), all);
        println!("{}", report::details(scenario, &results));
        if options.save {
            results.save()?;
            page::publish(&results)?;
        }
    }
    println!("\n## Targets\n\n{}", report::targets(scenarios, &results));
    if !sound {
        eprintln!("A contender failed or lost replies; see the tables above.");
    }
    Ok(sound)
}

/// Gives each contender one run in every round, so that a machine's drift reaches them all.
fn contest(scenario: &Scenario, tools: &Tools) -> Result<Vec<Series>> {
    let mut trial = Trial::new(scenario, tools)?;
    let mut field = Vec::new();
    for entry in scenario.entries() {
        for &scheduler in schedulers(scenario, &entry) {
            let series = Series::new(entry.contender, scheduler, entry.requests);
            let rounds = match (entry.contender.is_peer(), scheduler) {
                (true, Scheduler::MultiThread) => entry.rounds.min(MULTI_THREAD_ROUNDS),
                _ => entry.rounds,
            };
            field.push((series, rounds));
        }
    }
    for round in 0..scenario.rounds {
        for (series, rounds) in &mut field {
            if round < *rounds && series.failure.is_none() {
                match trial.run(series) {
                    Ok(sample) => series.samples.push(sample),
                    Err(error) => series.failure = Some(format!("{error:#}")),
                }
            }
        }
    }
    Ok(field.into_iter().map(|(series, _)| series).collect())
}

/// Where the CPU sets the pace, reqwest runs on both schedulers and the faster counts.
fn schedulers(scenario: &Scenario, entry: &Entry) -> &'static [Scheduler] {
    match entry.contender {
        Contender::Threads => &[Scheduler::MultiThread],
        Contender::Reqwest | Contender::Stack if !scenario.waits() => {
            &[Scheduler::CurrentThread, Scheduler::MultiThread]
        }
        _ => &[Scheduler::CurrentThread],
    }
}
