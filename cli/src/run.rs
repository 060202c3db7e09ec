//! One run, from the options to an exit status.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use clap::CommandFactory;
use reqflow::job::{self, ErrorKind, Job, Report, Source};
use reqflow::{Backend, Client, Runtime};

use crate::console::{Console, Frontend};
use crate::options::Options;
use crate::report::{Observers, Progress, Summary, SummaryFile, advice, preview};
use crate::settings::{
    ProcessLimits, cap_from_second_host, check_paths, client_builder, job_settings, runtime,
    transport_config,
};

/// How a run ended. Each is the command's exit status of that number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Every row succeeded.
    Succeeded = 0,
    /// Some rows failed, in this run or in one that it resumed.
    SomeFailed = 1,
    /// The run could not start, or could not write.
    CouldNotRun = 2,
    /// Rows are left for a later run.
    Postponed = 3,
    /// It was told to stop.
    Interrupted = 130,
}

/// The command's options, read and ready to run.
#[expect(missing_debug_implementations, reason = "it can hold credentials")]
pub struct Invocation(pub(crate) Options);

impl Invocation {
    /// The description of every option.
    pub fn command() -> clap::Command {
        Options::command()
    }

    /// Reads `arguments`, which start with the program's name, and the options files that they
    /// name. A mistake in the arguments themselves is a [`clap::Error`].
    pub fn parse(arguments: &[OsString]) -> Result<Self> {
        Options::read(arguments).map(Self)
    }

    /// Sets [`rows_are_data`](job::Settings::rows_are_data), which has no option.
    #[must_use]
    pub fn rows_are_data(mut self, are_data: bool) -> Self {
        self.0.input.rows_are_data = are_data;
        self
    }

    /// The file that the records go to, unless they go to the [`Frontend`].
    pub fn output(&self) -> Option<&Path> {
        self.0.output.file().filter(|_| !self.0.output.dry_run)
    }

    /// The format of the records, if an option or the output's name decides it.
    pub fn format(&self) -> Option<job::OutputFormat> {
        let by_name = self.output().map(job::OutputFormat::for_file);
        self.0.output.format.or(by_name)
    }

    /// The names of the values that are extracted from each reply.
    pub fn extracted(&self) -> impl Iterator<Item = &str> {
        self.0.paid.extract.iter().map(job::Extraction::name)
    }

    /// If rows are known by `--id`, a dry run whose records give each row's `line` and `id`. A
    /// record from an earlier run has the line that its row had then.
    pub fn identifying(&self) -> Result<Option<Self>> {
        let Some(id) = &self.0.paid.id else {
            return Ok(None);
        };
        let arguments = "reqflow --dry-run --quiet -X GET --url https://unsent.invalid/";
        let mut options = Options::read(&Vec::from_iter(arguments.split(' ').map(Into::into)))?;
        options.paid.id = Some(id.clone());
        options.input.set.clone_from(&self.0.input.set);
        Ok(Some(Self(options)))
    }

    /// Runs the job on the rows of `source`, on a runtime and a client of its own, and blocks
    /// until it ends.
    pub fn run(&self, source: Source, frontend: Arc<dyn Frontend>) -> Result<Exit> {
        run(
            &self.0,
            source,
            &Console::new(frontend, self.0.output.quiet),
        )
    }
}

fn run(options: &Options, source: Source, console: &Console) -> Result<Exit> {
    let config = transport_config(options)?;
    let shard = options.fleet.shard.unwrap_or_default();
    let shard_by = options.fleet.shard_by;
    let limits = ProcessLimits::new(&options.pace, shard, shard_by, config.max_sockets, console);
    check_paths(&options.output, source.path())?;
    let mut job = Job::new(source, job_settings(options.clone(), &limits))?
        .write_to(console.frontend().records())
        .on_warning({
            let console = console.clone();
            move |warning| console.warn(warning)
        });

    // The client comes before the output, so that a bad setting cannot cost a file.
    let runtime = runtime(&options.connection)?;
    let observers = Observers::new(&options.output, job.secrets(), console)?;
    let backend = runtime.host(Backend::new().config(config));
    let builder = client_builder(options, backend, &limits, job.removed_headers());
    let client = observers.attach(builder).build()?;
    if options.output.dry_run {
        return dry_run(job, console);
    }
    if limits.per_host.is_none() {
        job = job.prepare(cap_from_second_host(client.clone()));
    }
    send(job, options, &client, runtime, observers, console)
}

fn dry_run(job: Job, console: &Console) -> Result<Exit> {
    let found = job.dry_run()?;
    if found.is_complete {
        console.say(preview(&found));
    }
    Ok(match found.bad {
        0 => Exit::Succeeded,
        _ => Exit::SomeFailed,
    })
}

fn send(
    job: Job,
    options: &Options,
    client: &Client,
    runtime: Runtime,
    observers: Observers,
    console: &Console,
) -> Result<Exit> {
    let secrets = job.secrets().clone();
    let summary_file = options
        .output
        .summary
        .as_deref()
        .map(SummaryFile::open)
        .transpose()?;
    let run = job.open()?;
    console.frontend().started(run.handle())?;
    let progress = Progress::start(client, &run, console);
    let ended = runtime.run({
        let client = client.clone();
        async move { run.send(&client).await }
    });
    let logged = observers.finish();
    progress.into_iter().for_each(Progress::finish);

    let (report, error) = match ended {
        Ok(report) => (report, None),
        Err(error) => match error.report() {
            Some(report) if error.kind() != ErrorKind::Output => (report.clone(), Some(error)),
            _ => return Err(error.into()),
        },
    };
    // A closed pipe ends the run quietly.
    let is_closed = |error: &job::Error| error.kind() == ErrorKind::OutputClosed;
    let summary = Summary::new(&report, client.stats(), &secrets);
    if !error.as_ref().is_some_and(is_closed) {
        summary.print(&options.restart, console);
    }
    for line in advice(&report, &options.restart) {
        console.frontend().alert(&line);
    }
    summary_file.map(|file| file.write(&summary)).transpose()?;
    logged?;
    match error.filter(|error| !is_closed(error)) {
        Some(error) => Err(error.into()),
        None => Ok(exit(&report)),
    }
}

fn exit(report: &Report) -> Exit {
    if report.was_stopped {
        Exit::Interrupted
    } else if !report.postponed.is_empty() || report.is_budget_spent {
        Exit::Postponed
    } else if report.has_failures() {
        Exit::SomeFailed
    } else {
        Exit::Succeeded
    }
}
