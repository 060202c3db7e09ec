//! The scenarios of `scenarios.toml`.

use std::net::Ipv4Addr;
use std::ops::Range;

use anyhow::{Context, Result};
use reqflow_bench::Contender;
use serde::Deserialize;

use crate::links::Links;
use crate::target::Target;

/// Where the server listens.
pub(crate) const PORT: u16 = 8000;
/// Where nginx listens when another server is in front of it.
const BACK_PORT: u16 = 8002;

/// The folder that files are saved in, by a contender or by nginx.
pub(crate) const FILES: &str = "files";
/// The pages of a chain, and the items of a page.
pub(crate) const PAGES: usize = 50;
pub(crate) const ITEMS: usize = 50;

/// The ways of calling reqflow that every row of the speed table measures.
pub(crate) const MODES: [Contender; 6] = [
    Contender::Command,
    Contender::Send,
    Contender::Stream,
    Contender::Ordered,
    Contender::All,
    Contender::Blocking,
];

/// One job, the server that answers it, and who competes at it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scenario {
    /// The heading that it starts in the report.
    pub(crate) section: Option<String>,
    pub(crate) name: String,
    pub(crate) title: String,
    /// Makes it a row of the speed table, where each of the [`MODES`] must keep up with reqwest.
    #[serde(default)]
    pub(crate) table: bool,

    #[serde(default)]
    pub(crate) task: Task,
    pub(crate) requests: usize,
    #[serde(default = "number::<64>")]
    pub(crate) concurrency: usize,
    pub(crate) per_host: Option<usize>,
    #[serde(default = "number::<1>")]
    hosts: usize,
    /// Lists all of one host's URLs before the next host's, where they would take turns.
    #[serde(default)]
    sorted: bool,
    #[serde(default)]
    pub(crate) post: bool,
    /// The requests a second that the command is told to keep to.
    pub(crate) rate: Option<u32>,
    /// The client's limit on open files.
    pub(crate) file_limit: Option<u32>,

    #[serde(default)]
    pub(crate) protocol: Protocol,
    /// The server resumes no TLS session, and has a chain of certificates for the client to verify.
    #[serde(default)]
    pub(crate) full_handshakes: bool,
    #[serde(default)]
    pub(crate) reply: Reply,
    /// The server closes a connection after this many.
    #[serde(default = "number::<1_000_000_000>")]
    pub(crate) requests_per_connection: usize,
    /// The server that the contenders talk to, if it is not nginx.
    pub(crate) front: Option<Front>,
    /// The settings with which that server refuses requests.
    pub(crate) limit: Option<String>,
    /// nginx refuses as it does by default, and not with 429.
    #[serde(default)]
    pub(crate) bare_503: bool,
    /// nginx is killed this many seconds into the run, and started again as many seconds later.
    pub(crate) restart: Option<u64>,
    /// The replies a second that the server's delay or limit allows.
    pub(crate) ideal_speed: Option<f64>,
    /// Peers may lose replies here, which elsewhere means that the benchmark is broken.
    #[serde(default)]
    pub(crate) lossy: bool,

    #[serde(default = "number::<9>")]
    pub(crate) rounds: usize,
    /// Who runs in every round.
    #[serde(default)]
    contenders: Vec<Contender>,
    /// Who runs in the first round only.
    #[serde(default)]
    once: Vec<Contender>,
    /// Who runs in the first round only, on a quarter of the requests.
    #[serde(default)]
    brief: Vec<Contender>,
    /// The modes that this row of the table leaves out.
    #[serde(default)]
    without: Vec<Contender>,
    #[serde(default)]
    pub(crate) targets: Vec<Target>,
}

const fn number<const N: usize>() -> usize {
    N
}

/// What is done with each URL.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Task {
    #[default]
    Fetch,
    /// Its body is saved as a file.
    Save,
    /// It is sent a file like the reply, which nginx stores by WebDAV.
    Upload,
    /// It starts a chain of [`PAGES`], whose items are written out. Each page counts as a request.
    Page,
    /// It is one of the [`Links`], whose hosts have names and delays of their own.
    Check,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Protocol {
    #[default]
    Http1,
    /// HTTP/1.1 over TLS.
    Tls,
    /// HTTP/2 over TLS.
    Http2,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Front {
    /// With nginx as its back end.
    Haproxy,
    /// With express-rate-limit.
    Express,
}

/// What the server answers.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Reply {
    /// 100 B, in the cheapest way that nginx has, which bypasses its limits.
    #[default]
    Small,
    /// 100 B from a file.
    File,
    /// 100 B after 50 ms.
    Delayed,
    /// 100 B, and after 3 s from the first host, which has 19 rows in 20. Only for `command`.
    OneSlowHost,
    /// 10 KB.
    Icon,
    /// 100 KB, compressed beforehand.
    Gzip,
    /// 100 KB.
    Text,
    /// 300 KB.
    Image,
    /// 1 MiB.
    Page,
    /// 10 MB.
    Large,
    /// 200 MB.
    Archive,
    /// 5 GB of zeros, from a sparse file.
    Huge,
}

impl Reply {
    pub(crate) fn size(self) -> usize {
        match self {
            Self::Small | Self::File | Self::Delayed | Self::OneSlowHost => 100,
            Self::Icon => 10_000,
            Self::Gzip | Self::Text => 100_000,
            Self::Image => 300_000,
            Self::Page => 1 << 20,
            Self::Large => 10_000_000,
            Self::Archive => 200_000_000,
            Self::Huge => 5_000_000_000,
        }
    }
}

/// How much of a scenario one contender runs.
pub(crate) struct Entry {
    pub(crate) contender: Contender,
    pub(crate) rounds: usize,
    pub(crate) requests: usize,
}

impl Scenario {
    pub(crate) fn all() -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct File {
            scenario: Vec<Scenario>,
        }
        let file = toml::from_str::<File>(include_str!("../../../scenarios.toml"));
        let mut scenarios = file.context("scenarios.toml is not valid")?.scenario;
        for row in scenarios.iter_mut().filter(|scenario| scenario.table) {
            let modes = MODES.into_iter().filter(|mode| !row.without.contains(mode));
            let everyone = modes.chain([Contender::Reqwest]);
            row.contenders.splice(..0, everyone);
        }
        Ok(scenarios)
    }

    pub(crate) fn entries(&self) -> Vec<Entry> {
        let groups = [
            (&self.contenders, self.rounds, self.requests),
            (&self.once, 1, self.requests),
            (&self.brief, 1, self.requests.div_ceil(4)),
        ];
        let entries = groups.into_iter().flat_map(|(group, rounds, requests)| {
            group.iter().map(move |&contender| Entry {
                contender,
                rounds,
                requests: match contender {
                    Contender::CommandResume => requests.div_ceil(9),
                    _ => requests,
                },
            })
        });
        entries.collect()
    }

    /// Multiplies its requests, leaving at least one and only whole chains.
    pub(crate) fn scale(&mut self, factor: f64) {
        let unit = if self.task == Task::Page { PAGES } else { 1 };
        let requests = (self.requests as f64 * factor) as usize;
        self.requests = requests.max(1).next_multiple_of(unit);
    }

    /// Puts these contenders, in every round, in the place of its own.
    pub(crate) fn enter_only(&mut self, contenders: &[Contender]) {
        self.contenders = contenders.to_vec();
        self.once.clear();
        self.brief.clear();
    }

    /// Whether `pattern` is its name, or the start of it and a `*`.
    pub(crate) fn is_named(&self, pattern: &str) -> bool {
        match pattern.strip_suffix('*') {
            Some(start) => self.name.starts_with(start),
            None => self.name == pattern,
        }
    }

    /// Whether the server turns requests away.
    pub(crate) fn refuses(&self) -> bool {
        self.limit.is_some() || self.restart.is_some()
    }

    /// Whether the server's delay or limit sets the pace, and not the client's CPU.
    pub(crate) fn waits(&self) -> bool {
        self.ideal_speed.is_some() || self.task == Task::Check
    }

    pub(crate) fn links(&self) -> Option<Links> {
        (self.task == Task::Check).then(|| Links::new(self.requests))
    }

    /// The URLs that a contender is given for these requests.
    pub(crate) fn urls(&self, rows: Range<usize>) -> Box<dyn Iterator<Item = String> + '_> {
        let step = if self.task == Task::Page { PAGES } else { 1 };
        match self.links() {
            Some(links) => Box::new(links.urls().take(rows.end).skip(rows.start)),
            None => Box::new(rows.step_by(step).map(|row| self.url(row))),
        }
    }

    pub(crate) fn nginx_port(&self) -> u16 {
        self.front.map_or(PORT, |_| BACK_PORT)
    }

    /// The URL at `index` in the list. No two are the same.
    pub(crate) fn url(&self, index: usize) -> String {
        let other = |row: usize| 1 + row % (self.hosts - 1);
        let host = match (self.reply, self.sorted) {
            (Reply::OneSlowHost, true) if index >= self.requests / 20 * 19 => other(index),
            (Reply::OneSlowHost, false) if index % 20 == 19 => other(index / 20),
            (Reply::OneSlowHost, _) => 0,
            (_, true) => index * self.hosts / self.requests,
            (_, false) => index % self.hosts,
        };
        let host = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + host as u32);
        let scheme = match self.protocol {
            Protocol::Http1 => "http",
            Protocol::Tls | Protocol::Http2 => "https",
        };
        let path = match self.task {
            Task::Upload => format!("{FILES}/{index}"),
            Task::Page => format!("reply?chain={index}&page=1"),
            _ => format!("reply?{index}"),
        };
        format!("{scheme}://{host}:{PORT}/{path}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_names_contenders_that_run() {
        let scenarios = Scenario::all().unwrap();
        let runs = |name: &str, contender| {
            let scenario = scenarios.iter().find(|s| s.name == name).unwrap();
            scenario.entries().iter().any(|e| e.contender == contender)
        };
        for scenario in &scenarios {
            for target in &scenario.targets {
                assert!(runs(&scenario.name, target.of), "{}", scenario.name);
                let there = target.elsewhere.as_ref().unwrap_or(&scenario.name);
                assert!(target.times.is_none_or(|peer| runs(there, peer)), "{there}");
            }
        }
    }
}
