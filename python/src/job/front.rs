//! Passing what a job shows on to the thread that called `run`.

use std::io::{self, Write};
use std::sync::mpsc::SyncSender;

use parking_lot::Mutex;
use reqflow::job::{Handle, printable};
use reqflow_cli::{Frontend, Snapshot};

pub(super) enum Event {
    /// The job wants more rows.
    Hungry,
    /// Whole lines.
    Records(Vec<u8>),
    Line(String),
    Progress(Option<Snapshot>),
    End(anyhow::Result<()>),
}

pub(super) struct Front {
    events: SyncSender<Event>,
    is_watched: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// These are no events, since the thread that sends requests must not wait for Python.
    warnings: Vec<String>,
    /// Why rows were left, and what to do. They make one warning at the end.
    alerts: Vec<String>,
    run: Option<Handle>,
    is_stopped: bool,
}

impl Front {
    pub(super) fn new(events: SyncSender<Event>, is_watched: bool) -> Self {
        let state = Mutex::default();
        Self {
            events,
            is_watched,
            state,
        }
    }

    /// Stops the run, even if it has yet to start.
    pub(super) fn stop(&self) {
        let mut state = self.state.lock();
        state.is_stopped = true;
        let run = state.run.clone();
        drop(state);
        run.inspect(Handle::stop);
    }

    pub(super) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().warnings)
    }

    pub(super) fn end(&self, result: anyhow::Result<()>) {
        let alerts = std::mem::take(&mut self.state.lock().alerts);
        if !alerts.is_empty() {
            self.warn(&alerts.join(". "));
        }
        let _ = self.events.send(Event::End(result));
    }
}

impl Frontend for Front {
    fn records(&self) -> Box<dyn Write + Send> {
        Box::new(Records {
            events: self.events.clone(),
            rest: Vec::new(),
        })
    }

    fn started(&self, run: Handle) -> anyhow::Result<()> {
        let mut state = self.state.lock();
        if state.is_stopped {
            run.stop();
        }
        state.run = Some(run);
        Ok(())
    }

    fn say(&self, line: &str) {
        let _ = self.events.send(Event::Line(printable(line).into()));
    }

    fn warn(&self, message: &str) {
        self.state.lock().warnings.push(printable(message).into());
    }

    fn alert(&self, message: &str) {
        self.state.lock().alerts.push(message.into());
    }

    fn is_watched(&self) -> bool {
        self.is_watched
    }

    fn show_progress(&self, progress: Snapshot) {
        if self.is_watched {
            let _ = self.events.try_send(Event::Progress(Some(progress)));
        }
    }

    fn hide_progress(&self) {
        let _ = self.events.send(Event::Progress(None));
    }
}

struct Records {
    events: SyncSender<Event>,
    /// The start of a line.
    rest: Vec<u8>,
}

impl Write for Records {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let end = bytes.iter().rposition(|&byte| byte == b'\n');
        let (whole, rest) = bytes.split_at(end.map_or(0, |end| end + 1));
        if !whole.is_empty() {
            let lines = Event::Records([&std::mem::take(&mut self.rest), whole].concat());
            self.events.send(lines).or(Err(io::ErrorKind::BrokenPipe))?;
        }
        self.rest.extend(rest);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
