//! What the harness and the contenders say to each other: a [`Job`] goes in, a [`Tally`] comes out.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// One way of getting a job done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    /// The command, from a list of URLs to a status for each, or at its scenario's task.
    Command,
    /// The command with no option but its input.
    CommandPlain,
    /// The command, from JSON Lines to JSON Lines with bodies, in a file.
    CommandJsonl,
    /// The same with `--idempotent`, so that nothing is journalled.
    CommandIdempotent,
    /// `--resume` of the run before it, with a ninth more rows: a job that is 90% done.
    CommandResume,
    /// The command on two cores.
    CommandThreads,
    /// `Client::send`, under `buffer_unordered`.
    Send,
    /// `Client::send_streaming` under `buffer_unordered`, keeping no chunk.
    Chunks,
    /// One `Upload::file`, to a server of its own.
    Upload,
    /// One streamed reply of timed chunks, from a server of its own.
    ChunkDelay,
    /// `Batch::stream`.
    Stream,
    /// `Batch::stream_ordered`.
    Ordered,
    /// `Batch::all`.
    All,
    /// The blocking client's `stream`.
    Blocking,
    /// `Batch::stream`, discarding the bodies.
    StatusOnly,
    /// `Batch::stream` on two cores.
    Threads,
    /// `Batch::stream` with hyper on a smol executor that the caller's thread runs.
    OnSmol,
    /// The same on smol's global executor, which has a thread of its own.
    OnSmolGlobal,
    /// `Batch::stream` with isahc on tokio.
    OnIsahc,
    /// `Batch::stream` filling the client, while high-priority requests overtake it.
    Urgent,
    /// `Batch::stream` of ready-made requests, on a transport that answers at once.
    Engine,
    /// Python's `Client.stream`, of a generator.
    PythonStream,
    /// Python's `AsyncClient.stream`, on uvloop.
    PythonAsyncStream,
    /// Python's `AsyncClient.send`, in a task for each slot, on uvloop.
    PythonSend,
    /// Python's `run`, from a Polars frame to a frame and a file of JSON Lines.
    PythonRun,
    /// reqwest under `buffer_unordered`.
    Reqwest,
    /// reqwest under `buffer_unordered`, keeping no chunk.
    ReqwestChunks,
    /// reqwest with reqwest-retry, a timeout and a semaphore for each host.
    Stack,
    /// The stack with a task for every request, all spawned at once.
    Spawn,
    /// isahc under `buffer_unordered`.
    Isahc,
    /// hyper's connections on smol, each in a loop of its own.
    SmolLoop,
    /// `curl -Z`.
    Curl,
    /// aiohttp on uvloop.
    Aiohttp,
    /// wreq on uvloop.
    Wreq,
    /// pyreqwest on uvloop.
    Pyreqwest,
    /// dlt's REST client, with a thread for each slot.
    Dlt,
    /// aria2c.
    Aria2c,
    /// lychee, the link checker.
    Lychee,
    /// wrk, which shows what the server and the kernel allow over HTTP/1.1.
    Wrk,
    /// h2load, which shows the same over HTTP/2.
    H2load,
}

impl Contender {
    /// Whether it is someone other than reqflow. The peers are listed last.
    pub fn is_peer(self) -> bool {
        self >= Self::Reqwest
    }

    /// Whether its replies come from the scenario's server.
    pub fn needs_server(self) -> bool {
        !matches!(self, Self::Engine | Self::Upload | Self::ChunkDelay)
    }

    /// How many cores it can use.
    pub fn cores(self) -> usize {
        match self {
            Self::CommandThreads | Self::Threads => 2,
            _ => 1,
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One of tokio's two schedulers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheduler {
    /// Everything runs on the main thread.
    CurrentThread,
    /// A worker thread for each core.
    MultiThread,
}

/// The work of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// Who is to do it.
    pub contender: Contender,
    /// The scheduler to use, if the contender runs on tokio.
    pub scheduler: Scheduler,
    /// A file with one URL a line.
    pub urls: PathBuf,
    /// The JSON to POST to each URL. Without it, the method is GET.
    pub body: Option<String>,
    /// The file to upload, if that is the task.
    pub file: PathBuf,
    /// The most requests in flight.
    pub concurrency: usize,
    /// The most requests in flight to one host.
    pub per_host: Option<usize>,
    /// The server's certificate, if it speaks TLS.
    pub certificate: Option<PathBuf>,
    /// The length of a whole reply's body, after decoding.
    pub reply_size: usize,
}

impl Job {
    /// Whether a reply is the one that the server was set up to give.
    pub fn accepts(&self, status: u16, length: usize) -> bool {
        status == 200 && length == self.reply_size
    }
}

/// What a contender says of its run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// How many replies it accepted.
    pub replies: usize,
    /// How long that took, where the life of the process is not the time to measure.
    pub seconds: Option<f64>,
    /// How long high-priority requests waited for a slot, at the 99th percentile.
    pub urgent_wait_ms: Option<f64>,
    /// How long a chunk took from the server's write to the caller, at the 99th percentile.
    pub chunk_delay_ms: Option<f64>,
}

/// The 99th percentile of `times`, in milliseconds.
pub fn p99_ms(mut times: Vec<Duration>) -> Option<f64> {
    times.sort();
    Some(times.get(times.len() * 99 / 100)?.as_secs_f64() * 1e3)
}

/// Counts the replies that were accepted.
impl Extend<bool> for Tally {
    fn extend<I: IntoIterator<Item = bool>>(&mut self, verdicts: I) {
        self.replies += verdicts.into_iter().filter(|&accepted| accepted).count();
    }
}

impl FromIterator<bool> for Tally {
    fn from_iter<I: IntoIterator<Item = bool>>(verdicts: I) -> Self {
        let mut tally = Self::default();
        tally.extend(verdicts);
        tally
    }
}
