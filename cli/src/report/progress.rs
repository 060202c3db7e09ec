//! Putting a run's progress into words, several times a second.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::HumanCount;
use reqflow::Client;
use reqflow::job::{self, Handle, Run, printable};

use super::forecast::Forecast;
use super::words;
use crate::console::{Console, Snapshot};

/// The time between redraws, and before the first, so that a short run shows no bar.
const TICK: Duration = Duration::from_millis(200);

/// Shows a run's progress until it is finished.
pub(crate) struct Progress {
    /// Dropping it ends the thread.
    running: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Progress {
    pub(crate) fn start(client: &Client, run: &Run, console: &Console) -> Option<Self> {
        let frontend = console.unless_quiet()?.clone();
        // Counting reads the input a second time, which only someone who is watching gains from.
        if frontend.is_watched() {
            run.estimate_total();
        }
        let (running, ended) = mpsc::channel();
        let mut view = View {
            client: client.clone(),
            run: run.handle(),
            forecast: Forecast::new(),
        };
        let thread = thread::spawn(move || {
            let started = Instant::now();
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let (elapsed, progress) = (started.elapsed(), view.run.progress());
                view.forecast.note(elapsed, progress.done);
                frontend.show_progress(Snapshot {
                    position: progress.earlier + progress.done,
                    total: progress.total,
                    elapsed,
                    lines: view.lines(progress),
                });
            }
            frontend.hide_progress();
        });
        Some(Self { running, thread })
    }

    pub(crate) fn finish(self) {
        drop(self.running);
        let _ = self.thread.join();
    }
}

struct View {
    client: Client,
    run: Handle,
    forecast: Forecast,
}

impl View {
    /// How far the run is, what state it is in, and why rows fail if any have.
    fn lines(&self, progress: job::Progress) -> Vec<String> {
        let position = progress.earlier + progress.done;
        let mut figures = match progress.total {
            Some(total) => format!("{}/{}", HumanCount(position), HumanCount(total)),
            None => words::rows(position),
        };
        if progress.pages > 0 {
            figures += &format!(", {} pages", HumanCount(progress.pages));
        }
        if let Some(pace) = self.forecast.pace() {
            figures += &format!("  {}", words::pace(pace));
        }
        let left = progress.total.map(|total| total.saturating_sub(position));
        if let Some(time) = left.and_then(|rows| self.forecast.time_for(rows)) {
            figures += &format!("  {} left", words::seconds(time));
        } else if let Some(time) = self.forecast.stall().filter(|_| progress.pages == 0) {
            figures += &format!("  no row for {}", words::seconds(time));
        }

        let stats = self.client.stats();
        let mut state = format!(
            "{} failed, {:.0}% throttled, {} in flight",
            HumanCount(progress.failed),
            stats.throttled_share() * 100.0,
            HumanCount(stats.in_flight as u64),
        );
        if let Some(bottleneck) = stats.bottleneck {
            state += &format!(", held by {}", words::limit(bottleneck).0);
        }
        let reason = self.run.commonest_failure();
        let reason = reason.map(|reason| printable(&words::reason(&reason)).into());
        [figures, state].into_iter().chain(reason).collect()
    }
}
