//! The `reqflow` command: one request for each row of a file, and one record for each request.
//!
//! [`options`] become [`settings`]. Then [`run`] reads rows from the [`input`], makes a
//! [`request`] of each, and writes its record to the [`output`], which [`restart`] can pick up
//! after a crash. What it tells the user along the way is in [`report`].

mod budget;
mod bulk;
mod input;
mod options;
mod output;
mod report;
mod request;
mod restart;
mod row;
mod run;
mod settings;
mod shard;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use options::Options;

/// The exit statuses.
#[derive(Clone, Copy)]
enum Exit {
    Succeeded = 0,
    SomeFailed = 1,
    CouldNotRun = 2,
    Interrupted = 130,
}

fn main() -> ExitCode {
    let exit = try_main().unwrap_or_else(|error| {
        report::fail(&error);
        Exit::CouldNotRun
    });
    ExitCode::from(exit as u8)
}

fn try_main() -> Result<Exit> {
    let options = Options::read()?;
    report::set_quiet(options.output.quiet);
    let mut text = Vec::new();
    if let Some(shell) = options.completions {
        clap_complete::generate(shell, &mut Options::command(), "reqflow", &mut text);
    } else if options.man {
        clap_mangen::Man::new(Options::command()).render(&mut text)?;
    } else if options.inputs.is_empty() && io::stdin().is_terminal() {
        Options::command().print_help()?;
        return Ok(Exit::CouldNotRun);
    } else {
        return run::run(&options);
    }
    match io::stdout().write_all(&text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Exit::Succeeded),
    }
}

/// Property tests try the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 2000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
