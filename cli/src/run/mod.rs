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
use reqflow::Client;

use crate::options::Options;
use crate::output::{Destination, Layout, Queue, Writer};
use crate::report::{Progress, Summary, SummaryFile, Tally, Watchers};
use crate::request::Replies;
use crate::restart::{History, Job, Mark, Stored};
use crate::row::RowId;
use crate::settings::{Pace, Runtime, Settings, Target, client_builder, transport_config};
use feed::Feed;
use guard::{Guard, Guarded};
use send::{Recorder, Sending};
use stop::{Cause, Stop};

/// The exit statuses.
#[derive(Clone, Copy)]
pub(crate) enum Exit {
    Succeeded = 0,
    SomeFailed = 1,
    CouldNotRun = 2,
    Interrupted = 130,
}

pub(crate) fn run(options: &Options) -> Result<Exit> {
    // Catching this turns a file that reaches its size limit into an ordinary failed write.
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    let mut settings = Settings::new(options)?;
    // The client comes before the output, so that a bad setting cannot cost a file.
    let run = Run::new(options, &settings)?;
    if !options.output.dry_run {
        return run.send(settings);
    }
    let history = job(options, &settings)?.map(|job| job.inspect(&mut settings.input));
    let history = history.transpose()?.unwrap_or_default();
    let (feed, mut input) = Feed::new(settings, history, options.pace.shuffle);
    dry::run(feed, &mut input, &run.layout.secrets)
}

/// Everything that sends, before it has an output.
struct Run<'a> {
    options: &'a Options,
    runtime: Runtime,
    client: Client,
    pace: Pace,
    layout: Arc<Layout>,
    queue: Arc<Queue>,
    watchers: Watchers,
}

impl<'a> Run<'a> {
    fn new(options: &'a Options, settings: &Settings) -> Result<Self> {
        let config = transport_config(options)?;
        let pace = Pace::new(
            &options.pace,
            settings.shard,
            settings.shard_by,
            config.max_sockets,
        );
        let runtime = Runtime::new(&options.connection)?;
        let (queue, layout) = (Arc::<Queue>::default(), settings.layout.clone());
        let watchers = Watchers::new(&options.output, &layout.secrets)?;
        let removed = settings.planner.removed_headers();
        let mut builder = client_builder(options, runtime.backend().config(config), &pace, removed);
        if settings.target.has_journal() {
            let (queue, layout) = (queue.clone(), layout.clone());
            let guard = Arc::new(Guard { queue, layout });
            builder = builder
                .observe(guard.clone())
                .wrap(|inner| Guarded { inner, guard });
        }
        let client = watchers.attach(builder).build()?;
        Ok(Self {
            options,
            runtime,
            client,
            pace,
            layout,
            queue,
            watchers,
        })
    }

    fn send(self, mut settings: Settings) -> Result<Exit> {
        let (options, target) = (self.options, settings.target.clone());
        if let Some(folder) = &options.output.save {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot make {}", folder.display()))?;
        }
        let summary_file = options
            .output
            .summary
            .as_deref()
            .map(SummaryFile::open)
            .transpose()?;
        let (destination, history) = open(options, &mut settings)?;
        let header = self.layout.header()?;
        if !header.is_empty() && history.mark(0) == Mark::Undone {
            let stored = Stored::new(RowId::default(), true, false, &header);
            self.queue
                .record(target.has_journal().then_some(stored), &header);
        }
        let stop = Arc::<Stop>::default();
        stop.clone()
            .on_signals()
            .context("cannot watch for signals")?;
        let writer = Writer::start(destination, self.queue.clone(), {
            let stop = stop.clone();
            move || stop.because(Cause::OutputFailed)
        })
        .context("cannot start the thread that writes")?;

        let tally = Tally::new(&history);
        let progress = Progress::start(
            &self.client,
            &tally,
            &settings.input,
            settings.shard.count(),
        );
        let packing = settings.planner.packing.clone();
        let keeps_bodies = settings.planner.replies != Replies::None;
        let (feed, input) = Feed::new(settings, history, options.pace.shuffle);
        let rows = reader::start(feed, input, &self.client, &self.pace, &tally, &stop)
            .context("cannot start the thread that reads")?;
        let sending = Sending {
            client: self.client.clone(),
            concurrency: self.pace.concurrency,
            ordered: options.output.ordered && !options.pace.shuffle,
            fail_fast: options.failure.fail_fast,
            packing,
            keeps_bodies,
        };
        let mut recorder = Recorder {
            layout: self.layout.clone(),
            queue: self.queue,
            has_journal: target.has_journal(),
            stop: stop.clone(),
            tally,
            text: Vec::new(),
        };
        let tally = self.runtime.run(async move {
            sending.run(rows, &mut recorder).await;
            recorder.tally
        })?;

        let (written, logged) = (writer.finish(), self.watchers.finish());
        drop(progress);
        let causes = stop.take_causes();
        let is_complete = causes.is_empty() && tally.has_every_row();
        let (stats, secrets) = (self.client.stats(), &self.layout.secrets);
        let summary = Summary::new(&tally, stats, is_complete, target.has_journal(), secrets);
        if target.path().is_some() || !written.as_ref().is_err_and(is_closed_pipe) {
            written.with_context(|| target.write_failure())?;
            summary.print();
        }
        summary_file.map(|file| file.write(&summary)).transpose()?;
        logged?;
        exit(&tally, causes)
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe)
}

fn exit(tally: &Tally, causes: Vec<Cause>) -> Result<Exit> {
    let so_far = if tally.has_failures() {
        Exit::SomeFailed
    } else {
        Exit::Succeeded
    };
    causes
        .into_iter()
        .try_fold(so_far, |exit, cause| match cause {
            Cause::Error(error) => Err(error),
            Cause::Signal => Ok(Exit::Interrupted),
            Cause::OutputFailed => Ok(exit),
        })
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
        let (mut store, history) = job.open(&mut settings.input)?;
        if let Some(folder) = options.output.save_folder() {
            store.sync_after(folder)?;
        }
        let sort = options.output.ordered && (options.pace.shuffle || !store.is_empty());
        return Ok((Destination::Store { store, sort }, history));
    }
    let stream: Box<dyn io::Write + Send> = match settings.target.path() {
        Some(path) => {
            let file = File::options().append(true).open(path);
            Box::new(file.with_context(|| settings.target.write_failure())?)
        }
        None => Box::new(io::stdout()),
    };
    Ok((Destination::Stream(stream), History::default()))
}
