//! Keeping to the rates across a restart.
//!
//! The client counts only what it sent itself. So while attempts of an earlier run are still inside
//! a rate's window, the job counts that window too, and holds back whatever would overfill it.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use reqflow_core::{Host, Rate, Request, Scope};

use crate::cost::Bill;
use crate::restart::{Spend, Spent, Timestamp};
use crate::row::{Row, checksum};

/// An attempt is journalled before it has a connection, so it is counted as this much later.
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);

/// The rates that must hold, and what earlier runs took from them.
pub(super) struct Quotas {
    rates: Vec<(Scope, Rate)>,
    /// The times and costs of the earlier attempts, in order.
    earlier: HashMap<RateGroup, Vec<(Timestamp, u32)>>,
    /// As [`Spent::ended`].
    ended: Option<Timestamp>,
    /// By the rate's place in `rates`.
    windows: Mutex<HashMap<(usize, RateGroup), Window>>,
    /// The attempts in flight whose replies may state their true cost, by their rows' numbers.
    estimated: Mutex<HashMap<u32, Spend>>,
}

/// The requests that one rate counts together.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RateGroup {
    All,
    Host(u32),
    Key(u32),
}

impl Quotas {
    pub(super) fn new(rates: &[(Scope, Rate)], mut spent: Spent) -> Self {
        let mut earlier = HashMap::<_, Vec<_>>::new();
        spent.attempts.sort_by_key(|spend| spend.at);
        // The earlier run is over, whatever its clock said.
        let now = Timestamp::now();
        for spend in spent.attempts {
            for group in [
                RateGroup::All,
                RateGroup::Host(spend.host),
                RateGroup::Key(spend.key),
            ] {
                earlier
                    .entry(group)
                    .or_default()
                    .push((spend.at.min(now), spend.cost));
            }
        }
        Self {
            rates: rates.into(),
            earlier,
            ended: spent.ended.map(|ended| ended.min(now)),
            windows: Mutex::default(),
            estimated: Mutex::default(),
        }
    }

    /// What an attempt of `request` spends if it goes at once, unless no rate counts it.
    pub(super) fn spend(&self, request: &Request) -> Option<Spend> {
        let longest = self
            .counting(request)
            .map(|(.., rate)| rate.period())
            .max()?;
        let at = Timestamp::now().plus(TIME_TO_LEAVE);
        let spend = Spend {
            at,
            expires: at.plus(longest),
            cost: request.estimated_cost(),
            host: host_checksum(request),
            key: key_checksum(request),
        };
        if Bill::of(request).is_some() {
            let number = Row::of(request).id.number;
            self.estimated.lock().insert(number, spend);
        }
        Some(spend)
    }

    /// Replaces the estimate of the attempt that has just ended. Returns what that was journalled
    /// with, and its true cost, if its reply has one.
    pub(super) fn correct(&self, request: &Request) -> Option<(Spend, u32)> {
        let bill = Bill::of(request)?;
        let spend = self.estimated.lock().remove(&Row::of(request).id.number)?;
        let cost = bill.latest()?.whole();
        let mut windows = self.windows.lock();
        for (index, group, _) in self.counting(request) {
            if let Some(window) = windows.get_mut(&(index, group)) {
                window.correct(spend.cost, cost);
            }
        }
        Some((spend, cost))
    }

    /// Books an attempt of `request`, and returns how long it has to wait.
    pub(super) fn book(&self, request: &Request) -> Duration {
        if self.earlier.is_empty() && self.ended.is_none() {
            return Duration::ZERO;
        }
        let (now, cost) = (Timestamp::now(), request.estimated_cost());
        let (mut windows, mut at) = (self.windows.lock(), now);
        let mut live = Vec::new();
        for (index, group, rate) in self.counting(request) {
            let earlier = self.earlier.get(&group).map_or(&[][..], Vec::as_slice);
            let last = earlier
                .last()
                .copied()
                .or(self.ended.map(|ended| (ended, 1)));
            if let Some(last) = last.filter(|last| last.0.plus(rate.period()) >= now) {
                let new = || Window::new(rate, earlier, last);
                at = at.max(
                    windows
                        .entry((index, group))
                        .or_insert_with(new)
                        .ready_at(now, cost),
                );
                live.push((index, group));
            }
        }
        for key in live {
            windows.entry(key).and_modify(|window| window.add(at, cost));
        }
        at.since(now)
    }

    /// The rates that count `request`, each with its place. Those of one host or key replace those
    /// of each.
    fn counting(&self, request: &Request) -> impl Iterator<Item = (usize, RateGroup, Rate)> {
        let is_its_host = |scope: &Scope| match (scope, request.host()) {
            (Scope::Host(name), Some(host)) => names(name, host),
            _ => false,
        };
        let is_its_key =
            |scope: &Scope| matches!(scope, Scope::Key(key) if Some(&**key) == request.key_str());
        let scopes = || self.rates.iter().map(|(scope, _)| scope);
        self.rates
            .iter()
            .enumerate()
            .filter_map(move |(index, (scope, rate))| {
                let group = match scope {
                    Scope::Client => RateGroup::All,
                    Scope::EachHost if !scopes().any(is_its_host) => {
                        RateGroup::Host(host_checksum(request))
                    }
                    Scope::EachKey if request.key_str().is_some() && !scopes().any(is_its_key) => {
                        RateGroup::Key(key_checksum(request))
                    }
                    _ if is_its_host(scope) => RateGroup::Host(host_checksum(request)),
                    _ if is_its_key(scope) => RateGroup::Key(key_checksum(request)),
                    _ => return None,
                };
                Some((index, group, *rate))
            })
    }
}

/// Whether `text`, as a [`Scope::Host`], stands for `host`.
fn names(text: &str, host: Host<'_>) -> bool {
    let has_port = text
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let named = Request::get(format!("https://{text}"));
    named
        .host()
        .is_some_and(|named| named.name == host.name && (!has_port || named.port == host.port))
}

fn host_checksum(request: &Request) -> u32 {
    request
        .host()
        .map_or(0, |host| checksum(host.to_string().as_bytes()))
}

fn key_checksum(request: &Request) -> u32 {
    request.key_str().map_or(0, |key| checksum(key.as_bytes()))
}

/// The attempts inside one rate's window, oldest first.
struct Window {
    rate: Rate,
    charges: VecDeque<(Timestamp, u64)>,
    total: u64,
    not_before: Timestamp,
}

impl Window {
    fn new(
        rate: Rate,
        earlier: &[(Timestamp, u32)],
        (last_at, last_cost): (Timestamp, u32),
    ) -> Self {
        let mut window = Self {
            rate,
            charges: VecDeque::new(),
            total: 0,
            not_before: last_at,
        };
        earlier.iter().for_each(|&(at, cost)| window.add(at, cost));
        // The client spaces this run's attempts, and knows of no gap before the first.
        if rate.get_burst() <= 1 {
            let share = rate.charge(last_cost) as f64 / rate.quota() as f64;
            window.not_before = last_at.plus(rate.period().mul_f64(share.min(1.0)));
        }
        window
    }

    /// The first moment from `now` on at which `cost` fits.
    fn ready_at(&mut self, now: Timestamp, cost: u32) -> Timestamp {
        while self.total + self.rate.charge(cost) > self.rate.quota()
            && let Some((oldest, charge)) = self.charges.pop_front()
        {
            self.total -= charge;
            self.not_before = self.not_before.max(oldest.plus(self.rate.period()));
        }
        now.max(self.not_before)
    }

    /// Corrects the latest attempt with that estimate. They are all within a reply's time.
    fn correct(&mut self, estimate: u32, cost: u32) {
        let (estimate, cost) = (self.rate.charge(estimate), self.rate.charge(cost));
        if let Some((_, charge)) = self
            .charges
            .iter_mut()
            .rfind(|(_, charge)| *charge == estimate)
        {
            *charge = cost;
            self.total = self.total - estimate + cost;
        }
    }

    fn add(&mut self, at: Timestamp, cost: u32) {
        self.charges.push_back((at, self.rate.charge(cost)));
        self.total += self.rate.charge(cost);
        self.not_before = self.not_before.max(at);
    }
}
