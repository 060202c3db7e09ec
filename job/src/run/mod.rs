//! One run of a job.
//!
//! ```text
//! input thread: feed, grouping, dispatch ──handoff──▶ runtime: send, record ──queue──▶ output thread
//!                                 ↓   ↑
//!                                 shelf
//! ```

mod checks;
mod dispatch;
mod dry;
mod duplicates;
mod feed;
mod grouping;
mod guard;
mod handle;
mod layout;
mod ledger;
mod plan;
mod quota;
mod reader;
mod recorder;
mod rounds;
mod ruling;
mod send;
mod sequence;
mod shelf;
mod spill;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use std::{fmt, thread};

use anyhow::Context;
use reqflow_core::Client;

use crate::error::{Error, ErrorKind};
use crate::output::{Destination, Queue, Writer};
use crate::pages::Paging;
use crate::report::Report;
use crate::restart::{History, Mark};
use crate::settings::OutputFormat;
use checks::Checks;
use duplicates::Duplicates;
use feed::Feed;
use guard::Guard;
use handle::Cause;
pub use handle::Handle;
use ledger::Ledger;
pub(crate) use plan::Plan;
use recorder::Recorder;
use send::Sending;

/// A job that has taken its output over, and is ready to send.
///
/// ```
/// # use reqflow_core::testing::{Mock, Reply};
/// use reqflow_job::{Job, Settings, Source};
///
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// # let client = reqflow_core::Client::builder(mock.clone(), reqflow_runtime_smol::Smol::new()).build().unwrap();
/// # smol::block_on(async {
/// let urls = Source::reader(&b"https://a.example/\nhttps://b.example/\n"[..]);
/// let run = Job::new(urls, Settings::default())?.open()?;
///
/// // Another thread could show this handle's progress, or stop the run with it.
/// let handle = run.handle();
/// run.send(&client).await?;
/// assert_eq!((handle.progress().done, handle.progress().total), (2, Some(2)));
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[must_use = "a run does nothing until it is sent"]
pub struct Run {
    plan: Plan,
    destination: Destination,
    history: History,
    duplicates: Option<Duplicates>,
    report: Report,
    handle: Handle,
}

impl Run {
    pub(crate) fn open(mut plan: Plan, stream: Box<dyn Write + Send>) -> Result<Self, Error> {
        if let Some(folder) = &plan.settings.save {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot make {}", folder.display()))
                .map_err(|cause| ErrorKind::Save.because(cause))?;
        }
        let opened = take_over(&mut plan, stream);
        let (destination, history) = opened.map_err(|cause| ErrorKind::Restart.because(cause))?;
        let shares_records = plan.settings.id.is_some() && !plan.settings.has_pages();
        let output = plan.settings.output.as_deref();
        let duplicates = shares_records.then(|| duplicates(&destination, output));
        let duplicates = duplicates
            .transpose()
            .context("cannot keep the records for `id`");
        let duplicates = duplicates.map_err(|cause| ErrorKind::Output.because(cause))?;
        let mut report = Report::after(&history);
        report.can_resume = matches!(destination, Destination::Store(_));
        report.can_retry = report.can_resume && plan.layout.format != OutputFormat::Text;
        Ok(Self {
            handle: Handle::new(report.earlier),
            plan,
            destination,
            history,
            duplicates,
            report,
        })
    }

    /// A handle that watches and stops this run from elsewhere.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Counts a file's rows on a thread, so that [progress](Handle::progress) soon has a total.
    pub fn estimate_total(&self) {
        if let Some(input) = self.plan.input.reopen() {
            let (handle, shards) = (self.handle(), self.plan.settings.shard.count());
            let take = self.plan.settings.take;
            let most = take.map_or(u64::MAX, |take| {
                self.report.earlier.saturating_add(take.get() as u64)
            });
            thread::spawn(move || {
                input
                    .count()
                    .map(|rows| handle.estimate((rows / shards).min(most)))
            });
        }
    }

    /// Sends the rows that are left through `client`, within its limits, and writes their records.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future is like a crash: nothing is sent twice, but the requests in flight that
    /// are not idempotent lose their replies. To keep those, [stop](Handle::stop) it instead.
    pub async fn send(self, client: &Client) -> Result<Report, Error> {
        let Self {
            plan,
            mut destination,
            mut history,
            duplicates,
            report,
            handle,
        } = self;
        let started = Instant::now();
        let (settings, warnings) = (plan.settings.clone(), plan.input.warnings.clone());
        let queue = Arc::<Queue>::default();
        let journal = report.can_resume.then(|| queue.clone());
        let ledger = Ledger::new(&settings, history.account, journal.clone(), handle.clone());
        let spent = std::mem::take(&mut history.spent);
        let guard = (journal.clone())
            .map(|queue| Arc::new(Guard::new(&plan, spent, queue, client.spawner().clone())));
        let checks = Checks {
            token: plan.layout.secrets.token().cloned(),
            ledger: ledger.clone(),
            guard,
            handle: handle.clone(),
        };
        let sending = Sending::new(&plan, checks);
        let mut recorder = Recorder {
            layout: plan.layout.clone(),
            queue: queue.clone(),
            handle: handle.clone(),
            report,
            settings: settings.clone(),
            warnings: warnings.clone(),
            duplicates,
            expects_costs: settings.cost_from.is_some(),
            expects_fields: !settings.extract.is_empty(),
            text: Vec::new(),
            disk: client.blocking_pool(1),
            is_torn: false,
        };
        if history.mark(0) == Mark::Undone {
            recorder
                .begin()
                .map_err(|cause| ErrorKind::Output.because(cause))?;
        }
        let (feed, input) = Feed::new(plan, history, journal);
        let feed = Arc::new(feed);
        if let Destination::Store(store) = &mut destination
            && settings.ordered
            && (!sending.ordered || !store.is_empty())
        {
            let feed = feed.clone();
            store.sort_at_close(move || feed.places());
        }

        let no_thread = |cause| {
            ErrorKind::System.because(anyhow::Error::new(cause).context("cannot start a thread"))
        };
        let writer = Writer::start(destination, queue, {
            let handle = handle.clone();
            move || handle.stop_because(Cause::OutputFailed)
        });
        let writer = writer.map_err(no_thread)?;
        let (lanes, grouper) = (sending.lanes, sending.grouper());
        let rows = reader::start(feed.clone(), input, lanes, grouper, handle.clone());
        let rows = rows.map_err(no_thread)?;
        sending.run(client, rows, feed.clone(), &mut recorder).await;
        if let Some(doubt) = feed.paging.as_ref().and_then(Paging::doubt) {
            warnings.give(doubt);
        }
        let written = off_thread(client, || writer.finish()).await?;

        let (mut report, causes) = (recorder.report, handle.take_causes());
        report.cost = ledger.map(|ledger| ledger.spending());
        report.elapsed = started.elapsed();
        let is_cut_short = causes
            .iter()
            .any(|cause| !matches!(cause, Cause::RowFailed));
        report.is_complete = !is_cut_short && handle.has_every_row();
        report.was_stopped = causes.iter().any(|cause| matches!(cause, Cause::Asked));
        report.is_budget_spent = causes
            .iter()
            .any(|cause| matches!(cause, Cause::BudgetSpent));
        report.warnings = warnings.take_unheard();
        let unwritten = written.err();
        let unwritten =
            unwritten.map(|cause| write_failure(cause, settings.output.as_deref(), &report));
        match unwritten.or_else(|| causes.into_iter().find_map(Cause::into_error)) {
            Some(error) => Err(error.after(report)),
            None => Ok(report),
        }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Run").field(&self.handle).finish()
    }
}

pub(crate) async fn off_thread<T: Send + 'static>(
    client: &Client,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    let done = client.blocking_pool(1).run(work).await;
    done.map_err(|cause| ErrorKind::System.because(cause))
}

fn take_over(
    plan: &mut Plan,
    stream: Box<dyn Write + Send>,
) -> anyhow::Result<(Destination, History)> {
    if let Some((restart, input)) = plan.restart()? {
        let ((mut store, history), settings) = (restart.open(input)?, restart.settings);
        if let Some(folder) = settings.save_folder() {
            store.sync_after(folder)?;
        }
        return Ok((Destination::Store(store.into()), history));
    }
    let stream = match &plan.settings.output {
        Some(path) => {
            let file = File::options().append(true).open(path);
            Box::new(file.with_context(|| format!("cannot write {}", path.display()))?)
        }
        None => stream,
    };
    Ok((Destination::Stream(stream), History::default()))
}

fn duplicates(destination: &Destination, path: Option<&Path>) -> anyhow::Result<Duplicates> {
    Ok(match destination {
        Destination::Stream(_) => Duplicates::in_temporary_file()?,
        Destination::Store(store) => {
            let (output, spans) = store.read_back()?;
            Duplicates::in_output(output, spans, path)?
        }
    })
}

fn write_failure(cause: anyhow::Error, output: Option<&Path>, report: &Report) -> Error {
    let is_closed = cause.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe);
    let (kind, name) = match output {
        None if is_closed => (ErrorKind::OutputClosed, "the records".into()),
        None => (ErrorKind::Output, "the records".into()),
        Some(path) => (ErrorKind::Output, path.display().to_string()),
    };
    let advice = match report.can_resume {
        true => " (once that is mended, add `resume`)",
        false => "",
    };
    kind.because(cause.context(format!("cannot write {name}{advice}")))
}
