//! A token that a command prints, and its renewal when a server no longer takes it.
//!
//! Rows are planned long before they are sent, so a request holds only a *marker* for the token.
//! Whichever token is current takes the marker's place as the request leaves.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_channel::oneshot;
use parking_lot::Mutex;

use super::spelling::Needle;

/// In bytes.
const MAX_LENGTH: u64 = 64 << 10;

/// How many of the latest tokens are hidden in what servers send.
const REMEMBERED: usize = 8;

/// How many of the latest encodings of them are. Each user of basic authentication makes one.
const REMEMBERED_ENCODINGS: usize = 256;

/// A new token that no server has taken is wrong and not stale, until it is this old.
const NEW_FOR: Duration = Duration::from_secs(60);

/// How long the command may take. It leaves time to type a password.
const DEADLINE: Duration = Duration::from_secs(120);

/// How often it is asked whether it has ended.
const POLL: Duration = Duration::from_millis(5);

pub(crate) struct Token {
    command: String,
    /// Past guessing, so that no row's text can stand for the token.
    marker: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The current token is the last.
    issued: VecDeque<Needle>,
    /// The forms that tokens were sent in, and that no spelling of them would find.
    encodings: VecDeque<Needle>,
    /// How often the command has given one.
    generation: u64,
    /// When the current one replaced a stale one, unless a server has taken it since.
    untried_since: Option<Instant>,
    /// Those who wait for the command, while it runs.
    renewal: Option<Vec<oneshot::Sender<()>>>,
    failure: Option<String>,
}

impl Token {
    pub(crate) fn new(command: &str) -> Self {
        let keys = RandomState::new();
        Self {
            command: command.into(),
            marker: format!("t{:016x}{:016x}", keys.hash_one(0), keys.hash_one(1)),
            state: Mutex::default(),
        }
    }

    pub(crate) fn marker(&self) -> &str {
        &self.marker
    }

    /// Runs the command, and blocks until it has given a token.
    pub(crate) fn fetch(&self) -> Result<()> {
        let token = output_of(&self.command, DEADLINE).context("`token_command` gave no token")?;
        let mut state = self.state.lock();
        if state.issued.len() == REMEMBERED {
            state.issued.pop_front();
        }
        state.issued.push_back(Needle::new(&token));
        state.untried_since = (state.generation > 0).then(Instant::now);
        state.generation += 1;
        Ok(())
    }

    /// The token to send, and its generation.
    pub(crate) fn current(&self) -> (String, u64) {
        let state = self.state.lock();
        let token = state.issued.back().map(Needle::as_str);
        (token.unwrap_or_default().into(), state.generation)
    }

    /// Has `encoded`, which holds a token, hidden as that is.
    pub(crate) fn add_encoding(&self, encoded: &str) {
        let encodings = &mut self.state.lock().encodings;
        if !encodings.iter().any(|known| known.as_str() == encoded) {
            encodings.truncate(REMEMBERED_ENCODINGS - 1);
            encodings.push_front(Needle::new(encoded));
        }
    }

    pub(super) fn each_issued(&self, visit: impl FnMut(&Needle)) {
        let state = self.state.lock();
        state.issued.iter().chain(&state.encodings).for_each(visit);
    }

    /// Notes that a server has taken the token of that generation.
    pub(crate) fn accepted(&self, generation: u64) {
        let mut state = self.state.lock();
        if state.generation == generation {
            state.untried_since = None;
        }
    }

    /// Whether a request that was denied with that generation may do better with a later one. If
    /// there is none yet and it `may_renew`, this starts the command.
    pub(crate) fn is_stale(self: &Arc<Self>, generation: u64, may_renew: bool) -> bool {
        let mut state = self.state.lock();
        if generation < state.generation || state.renewal.is_some() || state.failure.is_some() {
            return true;
        }
        let is_new = |since: Instant| since.elapsed() < NEW_FOR;
        if !may_renew || state.untried_since.is_some_and(is_new) {
            return false;
        }
        let this = self.clone();
        let renew = move || {
            let failure = this.fetch().err();
            let mut state = this.state.lock();
            state.failure = failure.map(|error| format!("{error:#}"));
            state.renewal = None;
        };
        match thread::Builder::new().name("token".into()).spawn(renew) {
            Ok(_) => state.renewal = Some(Vec::new()),
            Err(error) => state.failure = Some(format!("cannot run `token_command`: {error}")),
        }
        true
    }

    /// Waits while the command runs, and fails if it has failed.
    pub(crate) async fn ready(&self) -> Result<()> {
        let renewed = self.state.lock().renewal.as_mut().map(|waiting| {
            let (sender, receiver) = oneshot::channel();
            waiting.push(sender);
            receiver
        });
        if let Some(renewed) = renewed {
            let _ = renewed.await;
        }
        let failure = self.state.lock().failure.clone();
        failure.map_or(Ok(()), |failure| Err(anyhow!(failure)))
    }
}

/// The messages leave out what it printed, which may be a secret.
fn output_of(command: &str, deadline: Duration) -> Result<String> {
    let mut child = shell(command)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("the shell cannot be started")?;
    let output = child.stdout.take().expect("it is piped");
    let (started, (sender, printed)) = (Instant::now(), mpsc::channel());
    let read = move || sender.send(io::read_to_string(output.take(MAX_LENGTH + 1)));
    thread::Builder::new().name("token".into()).spawn(read)?;
    let text = printed.recv_timeout(deadline);
    while child.try_wait()?.is_none() && started.elapsed() < deadline {
        thread::sleep(POLL);
    }
    let (Ok(text), Some(status)) = (text, child.try_wait()?) else {
        child.kill()?;
        child.wait()?;
        bail!("it had not finished after {deadline:?}, and was killed");
    };
    let text = text.context("what it printed is not text")?;
    ensure!(text.len() as u64 <= MAX_LENGTH, "it printed over 64 KiB");
    ensure!(status.success(), "it failed with {status}");
    let token = text.trim_start_matches('\u{feff}').trim();
    ensure!(!token.is_empty(), "it printed nothing");
    ensure!(
        !token.contains(char::is_control),
        "it printed several lines or a control character; have it print only the token"
    );
    Ok(token.into())
}

#[cfg(not(windows))]
fn shell(command: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]);
    shell
}

#[cfg(windows)]
fn shell(command: &str) -> Command {
    use std::os::windows::process::CommandExt;
    let mut shell = Command::new("cmd");
    shell.arg("/C").raw_arg(command);
    shell
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_hangs_is_killed() {
        for command in ["exec sleep 600", "echo token; exec sleep 600 >&-"] {
            let error = output_of(command, Duration::from_millis(50)).unwrap_err();
            assert!(error.to_string().contains("was killed"), "{error}");
        }
    }
}
