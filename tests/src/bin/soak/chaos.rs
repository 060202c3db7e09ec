//! Servers that fail at random, in every way they can.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

use http::Version;
use parking_lot::Mutex;
use reqflow_tests::{Certificate, Fault, Received, Reply, Server};

use crate::ledger::{Ledger, answer};

/// How many requests go by between one restart and the next.
const RESTART_EVERY: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mishap {
    Reset,
    HangUp,
    CutBody,
    CloseAfterReply,
    BadGateway,
    Refusal,
    Stall,
    Freeze,
    TooManyRequests,
    Restart,
}

/// How often each happens, in 100,000 requests.
const ODDS: [(Mishap, u32); 9] = [
    (Mishap::Reset, 20),
    (Mishap::HangUp, 20),
    (Mishap::CutBody, 20),
    (Mishap::CloseAfterReply, 20),
    (Mishap::BadGateway, 100),
    (Mishap::Refusal, 200),
    (Mishap::Stall, 4),
    (Mishap::Freeze, 1),
    (Mishap::TooManyRequests, 10),
];

type MishapCounts = Mutex<BTreeMap<Mishap, usize>>;

pub(crate) struct Chaos {
    servers: [Server; 4],
    ledger: Arc<Ledger>,
    tally: Arc<MishapCounts>,
}

impl Chaos {
    pub(crate) fn start(ledger: &Arc<Ledger>) -> Self {
        let tally = Arc::<MishapCounts>::default();
        let servers = [
            Server::builder(),
            Server::builder().tls(Certificate::Good),
            Server::builder().http2().goaway_after(1000),
            Server::builder().http2().goaway_after(150).max_streams(20),
        ];
        let servers = servers.map(|builder| {
            let (ledger, tally) = (ledger.clone(), tally.clone());
            builder
                .unrecorded()
                .start(move |request| reply(request, &ledger, &tally))
        });
        Self {
            servers,
            ledger: ledger.clone(),
            tally,
        }
    }

    pub(crate) fn urls(&self) -> Vec<String> {
        self.servers.iter().map(|server| server.url("")).collect()
    }

    pub(crate) fn open_connections(&self) -> usize {
        self.servers.iter().map(Server::open_connections).sum()
    }

    /// Runs `work`, and meanwhile takes a server down for a moment every so many requests.
    pub(crate) fn while_restarting<T: Send>(&mut self, work: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let work = scope.spawn(work);
            while !work.is_finished() {
                thread::sleep(Duration::from_millis(20));
                let restarts = *self.tally.lock().entry(Mishap::Restart).or_default();
                if restarts < self.ledger.issued() / RESTART_EVERY {
                    let server = &mut self.servers[restarts % 4];
                    server.stop();
                    thread::sleep(Duration::from_millis(30));
                    server.restart();
                    self.tally.lock().insert(Mishap::Restart, restarts + 1);
                }
            }
            work.join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

impl fmt::Display for Chaos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let connections: usize = self.servers.iter().map(Server::connections).sum();
        write!(f, "{:?}, over {connections} connections", self.tally.lock())
    }
}

fn reply(request: &Received, ledger: &Ledger, tally: &MishapCounts) -> Reply {
    let number = request.path()[1..].parse().expect("a path is a number");
    let mishap =
        draw().filter(|&drawn| drawn != Mishap::Refusal || request.version == Version::HTTP_2);
    if let Some(mishap) = mishap {
        *tally.lock().entry(mishap).or_default() += 1;
    }
    if !matches!(mishap, Some(Mishap::Refusal | Mishap::TooManyRequests)) {
        ledger.record_run(number);
    }
    let answer = answer(number);
    match mishap {
        None | Some(Mishap::Restart) => Reply::ok(answer),
        Some(Mishap::Reset) => Reply::fault(Fault::Reset),
        Some(Mishap::HangUp) => Reply::fault(Fault::HangUp),
        Some(Mishap::CutBody) => Reply::status(200).chunks(["cut"]).then(Fault::Close),
        Some(Mishap::CloseAfterReply) => Reply::ok(answer).then(Fault::Close),
        Some(Mishap::BadGateway) => Reply::status(502),
        Some(Mishap::Refusal) => Reply::fault(Fault::RefuseStream),
        Some(Mishap::Stall) => Reply::fault(Fault::Stall),
        Some(Mishap::Freeze) => Reply::fault(Fault::Freeze),
        Some(Mishap::TooManyRequests) => Reply::status(429).header("retry-after", "0.02"),
    }
}

fn draw() -> Option<Mishap> {
    let (ticket, mut covered) = (fastrand::u32(..100_000), 0);
    ODDS.into_iter().find_map(|(mishap, odds)| {
        covered += odds;
        (ticket < covered).then_some(mishap)
    })
}
