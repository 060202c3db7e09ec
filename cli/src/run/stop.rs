//! Ending a run early.

use std::sync::Arc;

use parking_lot::Mutex;

/// Why a run ends early.
pub(super) enum Cause {
    /// The writer has the error.
    OutputFailed,
    Signal,
    Error(anyhow::Error),
}

/// Lets any thread stop the batch: nothing new starts, and what is not idempotent finishes.
#[derive(Default)]
pub(super) struct Stop(Mutex<State>);

#[derive(Default)]
struct State {
    causes: Vec<Cause>,
    stop_sending: Option<Box<dyn FnOnce() + Send>>,
}

impl Stop {
    pub(super) fn attach(&self, stop_sending: impl FnOnce() + Send + 'static) {
        self.update(|state| state.stop_sending = Some(Box::new(stop_sending)));
    }

    pub(super) fn because(&self, cause: Cause) {
        self.update(|state| state.causes.push(cause));
    }

    pub(super) fn take_causes(&self) -> Vec<Cause> {
        std::mem::take(&mut self.0.lock().causes)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        change(&mut state);
        let is_due = !state.causes.is_empty();
        let stop_sending = state.stop_sending.take_if(|_| is_due);
        // Stopping tells the observers of what it cancels, and they may come back here.
        drop(state);
        if let Some(stop_sending) = stop_sending {
            stop_sending();
        }
    }

    /// Stops at the first Ctrl-C or SIGTERM, and exits at the second.
    #[cfg(unix)]
    pub(super) fn on_signals(self: Arc<Self>) -> std::io::Result<()> {
        use signal_hook::consts::{SIGINT, SIGTERM};
        use signal_hook::flag;

        let has_come = Arc::default();
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(
                signal,
                super::Exit::Interrupted as i32,
                Arc::clone(&has_come),
            )?;
            flag::register(signal, Arc::clone(&has_come))?;
        }
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
        std::thread::Builder::new()
            .name("signals".into())
            .spawn(move || {
                signals.forever().next();
                self.because(Cause::Signal);
                crate::console::say(
                    "stopping when the unrepeatable requests finish; Ctrl-C again ends at once",
                );
            })?;
        Ok(())
    }

    /// Ctrl-C ends the process at once, which the journal allows for.
    #[cfg(not(unix))]
    pub(super) fn on_signals(self: Arc<Self>) -> std::io::Result<()> {
        Ok(())
    }
}
