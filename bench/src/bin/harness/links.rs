//! A list of links as a link check meets them, and the DNS server that knows their names.

use std::collections::BTreeMap;
use std::fs;
use std::net::{Ipv4Addr, ToSocketAddrs};
use std::path::Path;

use anyhow::Result;

use crate::process::Process;
use crate::scenario::{PORT, Scenario};
use crate::tools::{command, output};

/// A top-level domain for private use. lychee skips those that are reserved for tests.
pub(crate) const DOMAIN: &str = "links.internal";
/// How long a reply takes, in seconds, from most hosts and from a slow one.
pub(crate) const DELAY: f64 = 0.05;
pub(crate) const SLOW_DELAY: f64 = 2.0;

const LINKS_PER_HOST: usize = 10;
/// A host's share of the links falls with this power of its rank.
const EXPONENT: f64 = 0.8;
const CLOSED_PORT: u16 = 8009;

/// A host, by its rank from 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Host(usize);

#[derive(PartialEq)]
enum Health {
    Fine,
    Slow,
    Refusing,
    Unnamed,
}

impl Host {
    fn health(self) -> Health {
        match self.0 % 500 {
            200 => Health::Refusing,
            300 => Health::Unnamed,
            400 => Health::Slow,
            _ => Health::Fine,
        }
    }

    /// How long each of its replies takes, unless it is dead.
    fn delay(self) -> Option<f64> {
        match self.health() {
            Health::Fine => Some(DELAY),
            Health::Slow => Some(SLOW_DELAY),
            Health::Refusing | Health::Unnamed => None,
        }
    }

    /// nginx knows a slow host by its name.
    fn name(self) -> String {
        let is_slow = self.health() == Health::Slow;
        format!(
            "{}{}.{DOMAIN}",
            if is_slow { "slow" } else { "host" },
            self.0
        )
    }
}

/// The host of each link, in a random order that is the same in every run.
pub(crate) struct Links(Vec<Host>);

impl Links {
    pub(crate) fn new(count: usize) -> Self {
        // The inverse of the power law's distribution, at even steps.
        let power = 1.0 - EXPONENT;
        let span = ((count.div_ceil(LINKS_PER_HOST) + 1) as f64).powf(power) - 1.0;
        let rank = |link: usize| (1.0 + span * link as f64 / count as f64).powf(power.recip());
        let mut hosts = Vec::from_iter((0..count).map(|link| Host(rank(link) as usize)));
        fastrand::Rng::with_seed(1).shuffle(&mut hosts);
        Self(hosts)
    }

    pub(crate) fn urls(self) -> impl Iterator<Item = String> {
        self.0.into_iter().enumerate().map(|(index, host)| {
            let refuses = host.health() == Health::Refusing;
            let port = if refuses { CLOSED_PORT } else { PORT };
            format!("https://{}:{port}/{index}", host.name())
        })
    }

    /// How many can be answered.
    pub(crate) fn alive(&self) -> usize {
        self.0.iter().filter_map(|host| host.delay()).count()
    }

    /// The seconds that the replies alone take, in the scenario's slots or those of the busiest host.
    pub(crate) fn ideal_time(&self, scenario: &Scenario) -> f64 {
        let per_host = scenario.per_host.unwrap_or(scenario.concurrency);
        let alone = self
            .by_host()
            .filter_map(|(host, links)| Some(links.div_ceil(per_host) as f64 * host.delay()?));
        let waiting: f64 = self.0.iter().filter_map(|host| host.delay()).sum();
        alone.fold(waiting / scenario.concurrency as f64, f64::max)
    }

    /// Starts dnsmasq, and makes it the only name server of the benchmark's namespace.
    pub(crate) fn serve_names(&self, folder: &Path) -> Result<Process> {
        let named = self
            .by_host()
            .filter(|(host, _)| host.health() != Health::Unnamed);
        let lines = named.map(|(host, _)| {
            let address = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + host.0 as u32);
            format!("{address} {}\n", host.name())
        });
        fs::write(folder.join("hosts"), String::from_iter(lines))?;
        for (name, text) in [
            ("resolv.conf", "nameserver 127.0.0.1\n"),
            ("nsswitch.conf", "hosts: files dns\n"),
        ] {
            fs::write(folder.join(name), text)?;
            let system = Path::new("/etc").join(name);
            output(
                command("mount")
                    .arg("--bind")
                    .args([folder.join(name), system]),
            )?;
        }
        let options = "-c 0 dnsmasq --no-daemon --conf-file= --no-resolv --no-hosts --local=/#/ \
            --local-ttl=300 --listen-address=127.0.0.1 --bind-interfaces";
        let mut dnsmasq = command("taskset");
        dnsmasq
            .args(options.split(' '))
            .stderr(fs::File::create(folder.join("dnsmasq.log"))?);
        dnsmasq.arg(format!("--addn-hosts={}", folder.join("hosts").display()));
        Process::start(&mut dnsmasq, || {
            (Host(1).name(), PORT).to_socket_addrs().is_ok()
        })
    }

    /// Each host, with its number of links.
    fn by_host(&self) -> impl Iterator<Item = (Host, usize)> + use<> {
        let mut links = BTreeMap::new();
        for &host in &self.0 {
            *links.entry(host).or_default() += 1;
        }
        links.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_has_a_link_and_a_few_have_most() {
        let links = Links::new(200_000);
        let sizes = Vec::from_iter(links.by_host().map(|(_, links)| links));

        assert_eq!(sizes.len(), 20_000);
        assert!(sizes[..2000].iter().sum::<usize>() > 100_000);
        assert!((199_000..200_000).contains(&links.alive()));
    }
}
