//! One run, from checked settings to an exit status.
//!
//! ```text
//! input thread: feed ──handoff──▶ runtime: send, record ──queue──▶ output thread
//! ```

mod dry;
mod feed;
mod guard;
mod handoff;
mod reader;
mod send;
mod stop;

use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::Exit;
use crate::options::Options;
use crate::output::{Destination, Queue, Writer};
use crate::report::{self, Progress, Summary, Tally, Watchers};
use crate::restart::{History, Job, Mark, Stored};
use crate::row::RowId;
use crate::settings::{Pace, Runtime, Settings, Target, client_builder, transport_config};
use feed::Feed;
use guard::{Guard, Guarded};
use send::{Recorder, Sending};
use stop::{Cause, Stop};

pub(crate) fn run(options: &Options) -> Result<Exit> {
    let mut settings = Settings::new(options)?;
    let config = transport_config(options)?;
    let pace = Pace::new(
        &options.pace,
        settings.shard,
        settings.shard_by,
        config.max_sockets,
    );
    let runtime = Runtime::new(&options.connection)?;
    let stop = Arc::<Stop>::default();
    let queue = Arc::<Queue>::default();
    let has_journal = matches!(settings.target, Target::File(_));

    // The client comes before the output, so that a bad setting cannot cost a file.
    let watchers = Watchers::new(&options.output, &settings.layout.secrets)?;
    let removed = settings.planner.removed_headers();
    let mut builder = client_builder(options, runtime.backend().config(config), &pace, removed);
    if has_journal {
        let (queue, layout) = (queue.clone(), settings.layout.clone());
        let guard = Arc::new(Guard { queue, layout });
        builder = builder
            .observe(guard.clone())
            .wrap(|inner| Guarded { inner, guard });
    }
    let client = watchers.attach(builder).build()?;
    if options.output.dry_run {
        let history = match job(options, &settings)? {
            Some(job) => job.inspect(&mut settings.input)?,
            None => History::default(),
        };
        let secrets = settings.layout.secrets.clone();
        let (feed, mut input) = Feed::new(settings, history, options.pace.shuffle);
        return dry::run(feed, &mut input, &secrets);
    }

    if let Some(folder) = &options.output.save {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    let summary_file = options
        .output
        .summary
        .as_deref()
        .map(report::SummaryFile::open)
        .transpose()?;
    let (destination, history) = open(options, &mut settings)?;
    let output = settings
        .target
        .path()
        .map_or("standard output".into(), |path| path.display().to_string());
    let header = settings.layout.header()?;
    if !header.is_empty() && history.mark(0) == Mark::Undone {
        let stored = Stored::new(RowId::default(), true, false, &header);
        queue.record(has_journal.then_some(stored), &header);
    }
    stop.clone().on_signals()?;
    let writer = Writer::start(destination, queue.clone(), {
        let stop = stop.clone();
        move || stop.because(Cause::OutputFailed)
    })?;

    let layout = settings.layout.clone();
    let tally = Tally::new(&history);
    let progress = Progress::start(&client, &tally, &settings);
    let (feed, input) = Feed::new(settings, history, options.pace.shuffle);
    let rows = reader::start(feed, input, &client, &pace, &tally, &stop)?;
    let sending = Sending {
        client: client.clone(),
        concurrency: pace.concurrency,
        ordered: options.output.ordered && !options.pace.shuffle,
        fail_fast: options.failure.fail_fast,
    };
    let mut recorder = Recorder {
        layout: layout.clone(),
        queue,
        has_journal,
        stop: stop.clone(),
        tally,
        text: Vec::new(),
    };
    let tally = runtime.run(async move {
        sending.run(rows, &mut recorder).await;
        recorder.tally
    })?;

    let written = writer.finish();
    let logged = watchers.finish();
    drop(progress);
    let causes = stop.take_causes();
    let is_complete = causes.is_empty() && tally.has_every_row();
    let summary = Summary::new(
        &tally,
        client.stats(),
        is_complete,
        has_journal,
        &layout.secrets,
    );
    let is_pipe_closed = written.as_ref().is_err_and(|error| {
        error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    });
    if !is_pipe_closed {
        let advice = if has_journal {
            " (once that is mended, add --resume)"
        } else {
            ""
        };
        written.with_context(|| format!("cannot write {output}{advice}"))?;
        summary.print();
    }
    summary_file.map(|file| file.write(&summary)).transpose()?;
    logged?;

    let mut exit = if tally.has_failures() {
        Exit::SomeFailed
    } else {
        Exit::Succeeded
    };
    for cause in causes {
        match cause {
            Cause::Error(error) => return Err(error),
            Cause::Signal => exit = Exit::Interrupted,
            Cause::OutputFailed => {}
        }
    }
    Ok(exit)
}

fn job(options: &Options, settings: &Settings) -> Result<Option<Job>> {
    let Target::File(output) = &settings.target else {
        return Ok(None);
    };
    Ok(Some(Job {
        output: output.clone(),
        description: settings.description()?,
        options: options.restart,
    }))
}

fn open(options: &Options, settings: &mut Settings) -> Result<(Destination, History)> {
    if let Some(job) = job(options, settings)? {
        let (store, history) = job.open(&mut settings.input)?;
        let sort = options.output.ordered && (options.pace.shuffle || !store.is_empty());
        return Ok((Destination::Store { store, sort }, history));
    }
    let stream: Box<dyn io::Write + Send> = match settings.target.path() {
        Some(path) => {
            let file = File::options().append(true).open(path);
            Box::new(file.with_context(|| format!("cannot write {}", path.display()))?)
        }
        None => Box::new(io::stdout()),
    };
    Ok((Destination::Stream(stream), History::default()))
}
