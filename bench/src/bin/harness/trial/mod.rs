//! One run of one contender, measured from outside.

mod slow_host;

use std::fs::{self, File};
use std::panic::resume_unwind;
use std::path::Path;
use std::process::Command;
use std::thread::{self, available_parallelism};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use reqflow_bench::{Contender, Job, Tally};
use tempfile::TempDir;

use crate::figure::{Figure, Sample};
use crate::nginx::{Account, Site, json_of_size};
use crate::program::{INPUT, Program, RECORDS, STDOUT};
use crate::results::Series;
use crate::scenario::{FILES, ITEMS, Reply, Scenario, Task};
use crate::tools::{Tools, command};

/// A contender that hangs is stopped after this many seconds.
const PATIENCE: &str = "600";

/// What a process used.
struct Usage {
    start: SystemTime,
    seconds: f64,
    cpu_seconds: f64,
    peak_kib: f64,
}

impl Usage {
    fn read(folder: &Path, start: SystemTime, seconds: f64) -> Result<Self> {
        let usage = fs::read_to_string(folder.join("usage"))?;
        let mut numbers = usage.split_whitespace().flat_map(str::parse::<f64>);
        let mut next = || numbers.next().context("cannot read what `time` wrote");
        Ok(Self {
            start,
            seconds,
            cpu_seconds: next()? + next()?,
            peak_kib: next()?,
        })
    }
}

/// Runs contenders at one scenario.
pub(crate) struct Trial<'a> {
    scenario: &'a Scenario,
    tools: &'a Tools,
    site: Site<'a>,
    /// Where the latest run had its input and output.
    folder: TempDir,
}

impl<'a> Trial<'a> {
    pub(crate) fn new(scenario: &'a Scenario, tools: &'a Tools) -> Result<Self> {
        Ok(Self {
            scenario,
            tools,
            site: Site::create(scenario)?,
            folder: TempDir::new()?,
        })
    }

    /// One more round for this series.
    pub(crate) fn run(&mut self, series: &Series) -> Result<Sample> {
        let done = if series.contender == Contender::CommandResume {
            let records = self.folder.path().join(RECORDS);
            ensure!(records.exists(), "it can only follow command-jsonl");
            self.scenario.requests
        } else {
            self.folder = TempDir::new()?;
            0
        };
        let folder = self.folder.path();
        let job = self.job(series, folder);
        let program = Program::of(job.contender);
        program.add_input(&job, self.scenario, done..done + series.requests)?;

        if self.scenario.reply == Reply::OneSlowHost {
            return self.race_slow_host(&job);
        }
        let witnessed = self.scenario.refuses() || self.scenario.rate.is_some() || done > 0;
        let (usage, account) = self.serve_and_launch(&job, witnessed)?;

        let mut tally = self.tally(&job)?;
        tally.replies = tally.replies.saturating_sub(done);
        // wrk runs for a time, not for a number of requests.
        let timed = job.contender == Contender::Wrk;
        let requests = match self.scenario.links() {
            Some(links) => links.alive(),
            None if timed => tally.replies,
            None => series.requests,
        };
        let (replies, served) = (tally.replies, account.requests - account.log.refused);
        ensure!(
            replies <= requests,
            "{replies} replies to {requests} requests"
        );
        ensure!(
            replies <= served || !job.contender.needs_server(),
            "it claims {replies} replies, but the server gave {served}"
        );
        let mut sample = self.sample(requests, &tally, &usage, &account);
        if timed {
            sample.remove(&Figure::Lost);
        }
        Ok(sample)
    }

    /// Files and items are counted where they lie, whatever the contender says.
    fn tally(&self, job: &Job) -> Result<Tally> {
        let (folder, program) = (self.folder.path(), Program::of(job.contender));
        match self.scenario.task {
            Task::Fetch | Task::Check => program.tally(job, folder),
            Task::Save => self.site.take_copies(&folder.join(FILES)),
            Task::Upload => self.site.take_copies(&self.site.uploads()),
            Task::Page => {
                let records = fs::read_to_string(folder.join(RECORDS))?;
                // Each item starts with its page's number.
                let item = json_of_size(job.reply_size);
                let (_, rest) = item.split_once(' ').unwrap_or_default();
                let items = records.matches(rest).count();
                Ok(Tally {
                    replies: items / ITEMS,
                    ..program.tally(job, folder)?
                })
            }
        }
    }

    fn serve_and_launch(&self, job: &Job, keep_log: bool) -> Result<(Usage, Account)> {
        let Self { scenario, .. } = self;
        let mut nginx = self.site.serve(keep_log)?;
        let front = scenario
            .front
            .map(|front| front.start(scenario, self.tools));
        let front = front.transpose()?;
        thread::scope(|scope| {
            let run = scope.spawn(|| self.launch(job, self.folder.path()));
            if let Some(pause) = scenario.restart.map(Duration::from_secs) {
                thread::sleep(pause);
                drop(nginx);
                thread::sleep(pause);
                nginx = self.site.serve(keep_log)?;
            }
            let usage = run.join().unwrap_or_else(|panic| resume_unwind(panic))?;
            let account = match front {
                Some(front) => front.stop()?.into(),
                None => nginx.stop()?,
            };
            Ok((usage, account))
        })
    }

    fn job(&self, series: &Series, folder: &Path) -> Job {
        Job {
            contender: series.contender,
            scheduler: series.scheduler,
            urls: folder.join(INPUT),
            body: self.scenario.post.then(|| json_of_size(100)),
            file: self.site.file(),
            concurrency: self.scenario.concurrency,
            per_host: self.scenario.per_host,
            certificate: self.site.certificate.clone(),
            reply_size: self.scenario.reply.size(),
        }
    }

    /// The contender, pinned and measured, with its output in `folder`.
    fn process(&self, job: &Job, folder: &Path) -> Result<Command> {
        // All of a scenario's contenders get the same cores, so that only their threads differ.
        let entries = self.scenario.entries().into_iter();
        let wanted = entries.map(|entry| entry.contender.cores()).max();
        // nginx has core 0, which a client shares only where there is no other.
        let cores = match (wanted.unwrap_or(1), available_parallelism()?.get()) {
            (1, _) => "1",
            (_, 2) => "0,1",
            _ => "1,2",
        };
        let mut process = command("taskset");
        process.args(["-c", cores]);
        if let Some(files) = self.scenario.file_limit {
            process.args(["prlimit", &format!("--nofile={files}")]);
        }
        process
            .args(["time", "--quiet", "--output=usage", "--format=%U %S %M"])
            .args(["timeout", "--foreground", "--signal=KILL", PATIENCE])
            .args(Program::of(job.contender).command_line(job, self.scenario, self.tools)?)
            .current_dir(folder)
            .stdout(File::create(folder.join(STDOUT))?)
            .stderr(File::create(folder.join("stderr"))?);
        Ok(process)
    }

    fn launch(&self, job: &Job, folder: &Path) -> Result<Usage> {
        let mut process = self.process(job, folder)?;
        let (start, clock) = (SystemTime::now(), Instant::now());
        let status = process.status()?;
        let seconds = clock.elapsed().as_secs_f64();

        // A status for each URL is a result, even if the exit status says that some failed.
        let printed = fs::metadata(folder.join(STDOUT))?.len() > 0;
        if !status.success() && !printed {
            bail!("{status}: {}", fs::read_to_string(folder.join("stderr"))?);
        }
        Usage::read(folder, start, seconds)
    }

    fn sample(&self, requests: usize, tally: &Tally, usage: &Usage, account: &Account) -> Sample {
        let Self { scenario, .. } = self;
        let (requests, replies) = (requests as f64, tally.replies as f64);
        let seconds = tally.seconds.unwrap_or(usage.seconds);
        let log = &account.log;

        let mut sample = Sample::from([
            (Figure::Speed, replies / seconds),
            (Figure::Time, seconds),
            (Figure::Memory, usage.peak_kib / 1024.0),
            (Figure::Lost, requests - replies),
        ]);
        let mut add = |figure, value: Option<f64>| sample.extend(value.map(|v| (figure, v)));
        // `time` counts in hundredths of a second, which say nothing of a short run.
        if usage.cpu_seconds >= 0.1 && account.requests > 0 {
            add(Figure::Cpu, Some(usage.cpu_seconds * 1e6 / requests));
            let load = account.cpu.as_secs_f64() / seconds;
            add(
                Figure::ServerLoad,
                scenario.front.is_none().then_some(load * 100.0),
            );
        }
        let connections = account.connections as f64;
        add(
            Figure::Connections,
            (connections > 0.0).then_some(connections),
        );
        let ideal = match scenario.links() {
            Some(links) => Some(links.ideal_time(scenario)),
            None => scenario.ideal_speed.map(|speed| requests / speed),
        };
        add(
            Figure::IdealTime,
            ideal.filter(|_| scenario.task == Task::Check),
        );
        add(Figure::Slowdown, ideal.map(|ideal| seconds / ideal));
        add(Figure::ChunkDelay, tally.chunk_delay_ms);
        add(Figure::UrgentWait, tally.urgent_wait_ms);
        if scenario.refuses() {
            add(Figure::Refused, Some(log.refused as f64));
        } else if let Some(stated) = scenario.rate {
            let used = log.rate().map(|rate| 100.0 * rate / f64::from(stated));
            add(Figure::RateUsed, used);
            let busiest = log.busiest_second().map(|count| count as f64);
            add(Figure::BusiestSecond, busiest);
        } else if let Some(first) = log.first_request() {
            let wait = first.duration_since(usage.start).unwrap_or_default();
            add(Figure::FirstRequest, Some(wait.as_secs_f64()));
        }
        sample
    }
}
