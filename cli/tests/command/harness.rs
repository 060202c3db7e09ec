//! Running the command in a folder of its own.

use std::fmt::Display;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use reqflow_tests::{Received, Reply, Server, wait_until};
use serde_json::Value;
use tempfile::TempDir;

/// The value of `{{env.KEY}}` in every run.
pub(crate) const KEY: &str = "s3cr3t/K+y";

/// Answers `/status/N` with that status, and anything else with its own path.
pub(crate) fn server() -> Server {
    Server::start(answer)
}

pub(crate) fn answer(request: &Received) -> Reply {
    match request.path().strip_prefix("/status/") {
        Some(code) => Reply::status(code.parse().unwrap()),
        None => Reply::ok(request.path().to_owned()),
    }
}

pub(crate) fn json_reply(body: Value) -> Reply {
    Reply::ok(body.to_string()).header("content-type", "application/json")
}

/// A list of these paths on `server`.
pub(crate) fn list(server: &Server, paths: impl IntoIterator<Item = impl Display>) -> String {
    paths
        .into_iter()
        .map(|path| server.url(path) + "\n")
        .collect()
}

/// A list of `/1` to `/count`.
pub(crate) fn numbered(server: &Server, count: usize) -> String {
    list(server, (1..=count).map(|number| format!("/{number}")))
}

/// A URL where nothing answers, for as long as the server that is returned lives.
pub(crate) fn dead() -> (Server, String) {
    let server = Server::start(|_| Reply::fault(reqflow_tests::Fault::Reset));
    let url = server.url("/");
    (server, url)
}

pub(crate) fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}"
        .encode_utf16()
        .chain(text.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect()
}

pub(crate) fn parse(jsonl: &str) -> Vec<Value> {
    jsonl
        .lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect()
}

/// The member at `pointer` of each record, with null where there is none.
pub(crate) fn column(records: &[Value], pointer: &str) -> Value {
    records
        .iter()
        .map(|record| record.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

fn by_line(jsonl: &str) -> Vec<Value> {
    let mut records = parse(jsonl);
    records.sort_by_key(|record| record["line"].as_u64());
    records
}

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write(name, content);
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let mut file = fs::File::options()
            .append(true)
            .open(self.path(name))
            .unwrap();
        file.write_all(content.as_ref()).unwrap();
    }

    pub(crate) fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_default()
    }

    pub(crate) fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.bytes(name)).into()
    }

    /// The records in a file, sorted by line.
    pub(crate) fn records(&self, name: &str) -> Vec<Value> {
        by_line(&self.read(name))
    }

    /// The names in a subfolder, sorted.
    pub(crate) fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// Starts a shell script in which `reqflow` replaces the shell with the command.
    pub(crate) fn script(&self, script: &str) -> Running {
        let child = Command::new("/bin/sh")
            .args([
                "-c",
                &format!("reqflow() {{ exec \"$0\" \"$@\"; }}; {script}"),
            ])
            .arg(env!("CARGO_BIN_EXE_reqflow"))
            .current_dir(self.0.path())
            .env_clear()
            .env("KEY", KEY)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        Running(Some(child.unwrap()))
    }

    /// Starts the command with these arguments, quoted as in a shell.
    pub(crate) fn start(&self, arguments: impl Display) -> Running {
        self.script(&format!("reqflow {arguments}"))
    }

    pub(crate) fn run(&self, arguments: impl Display) -> Finished {
        self.start(arguments).finish()
    }

    /// Starts the command and kills it, that many `times`. Some kills land while it starts up and
    /// repairs its files, and the others once `server` has had up to 30 more requests.
    pub(crate) fn kill_repeatedly(&self, arguments: &str, server: &Server, times: usize) {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..times {
            let target = server.requests().len() + random.usize(..40).saturating_sub(10);
            let mut run = self.start(arguments);
            wait_until("requests", || {
                server.requests().len() >= target || run.child().try_wait().unwrap().is_some()
            });
            std::thread::sleep(Duration::from_micros(random.u64(..15_000)));
        }
    }
}

/// A running command, which is killed if it is dropped.
pub(crate) struct Running(Option<Child>);

impl Running {
    pub(crate) fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub(crate) fn type_in(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.child()
            .stdin
            .as_mut()
            .unwrap()
            .write_all(text.as_ref())
            .unwrap();
        self
    }

    /// A function that waits for the next line of standard output.
    pub(crate) fn lines(&mut self) -> impl Fn() -> String + use<> {
        follow(self.child().stdout.take().unwrap())
    }

    /// The same for standard error.
    pub(crate) fn messages(&mut self) -> impl Fn() -> String + use<> {
        follow(self.child().stderr.take().unwrap())
    }

    /// Sends Ctrl-C or another signal, and waits until the command says that it is stopping.
    pub(crate) fn interrupt(&mut self, signal: &str) {
        let next = self.messages();
        self.signal(signal);
        while !next().starts_with("stopping") {}
    }

    pub(crate) fn signal(&mut self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.child().id());
        assert!(
            Command::new("/bin/sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Waits for it to end by itself, with standard input still open.
    pub(crate) fn exit(&mut self) -> Finished {
        wait_until("the command to end", || {
            self.child().try_wait().unwrap().is_some()
        });
        self.finish()
    }

    /// Closes standard input, and waits for it to end.
    pub(crate) fn finish(&mut self) -> Finished {
        let Output {
            status,
            stdout,
            stderr,
        } = self.0.take().unwrap().wait_with_output().unwrap();
        Finished {
            code: status.code(),
            stdout: String::from_utf8(stdout).unwrap(),
            stderr: String::from_utf8(stderr).unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = (child.kill(), child.wait());
        }
    }
}

fn follow(pipe: impl std::io::Read + Send + 'static) -> impl Fn() -> String {
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(pipe)
            .lines()
            .for_each(|line| drop(sender.send(line)))
    });
    move || {
        lines
            .recv_timeout(Duration::from_secs(20))
            .expect("a line")
            .unwrap()
    }
}

#[must_use]
pub(crate) struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(&self, code: i32) -> &Self {
        let start = &self.stdout[..self.stdout.floor_char_boundary(2000)];
        assert_eq!(self.code, Some(code), "{start}{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Self {
        assert!(
            self.stderr.contains(text),
            "{text:?} is not in: {}",
            self.stderr
        );
        self
    }

    /// It could not start, and said this.
    #[track_caller]
    pub(crate) fn refuses(&self, reason: &str) {
        assert_eq!(self.exits(2).says(reason).stdout, "");
    }

    /// The records on standard output, sorted by line.
    pub(crate) fn records(&self) -> Vec<Value> {
        by_line(&self.stdout)
    }
}
