//! The limits that the pace options stand for.

use std::collections::HashMap;
use std::time::Duration;

use reqflow::{Limits, Rate, Scope};

use crate::console::warn;
use crate::options::{Cap, PaceOptions};
use crate::shard::{Shard, ShardBy};

const CONCURRENCY: usize = 256;
pub(crate) const PER_HOST: usize = 16;

/// This process's limits: its share of those that hold for the whole fleet.
pub(crate) struct Pace {
    pub concurrency: usize,
    /// The cap on each host, if it is known from the start.
    pub per_host: Option<usize>,
    pub scopes: HashMap<Scope, Limits>,
    /// How long after an earlier run the rates can start afresh.
    pub rest: Duration,
}

impl Pace {
    pub(crate) fn new(
        options: &PaceOptions,
        shard: Shard,
        shard_by: ShardBy,
        sockets: usize,
    ) -> Self {
        let asked = options.concurrency.map_or(CONCURRENCY, usize::from);
        if options.concurrency.is_some() && asked > sockets {
            warn(format_args!(
                "the limit on open files (ulimit -n) allows only -c {sockets}"
            ));
        }
        let concurrency = asked.min(sockets);
        let is_paced = options.concurrency.is_some()
            || [&options.rate, &options.host_rate, &options.cost_rate]
                .iter()
                .any(|rates| !rates.is_empty())
            || options
                .limit
                .iter()
                .any(|limit| matches!(limit.cap, Cap::Rate(_)));
        let per_host = options
            .per_host
            .map(usize::from)
            .or((!is_paced).then_some(PER_HOST));

        let mut scopes = HashMap::<_, Limits>::new();
        let mut rest = Duration::ZERO;
        let mut add = |scope: Scope, cap: Cap, is_weighted: bool| {
            // Sharding by host leaves each host to one process, which gets all of its rate.
            let is_host = matches!(scope, Scope::EachHost | Scope::Host(_));
            let shard = if is_host && shard_by == ShardBy::Host {
                Shard::WHOLE
            } else {
                shard
            };
            let burst = options
                .burst
                .map_or(1, |burst| shard.share(burst.get() as u64).max(1));
            let limits = scopes.entry(scope).or_default();
            *limits = match cap {
                Cap::Concurrency(slots) => limits.clone().concurrency(slots),
                Cap::Rate(rate) => {
                    let rate = share(rate, shard);
                    rest = rest.max(rest_for(rate, burst, is_weighted));
                    limits.clone().rate(if is_weighted {
                        rate.weighted()
                    } else {
                        rate.burst(burst)
                    })
                }
            };
        };
        add(Scope::Client, Cap::Concurrency(concurrency), false);
        add(
            Scope::EachHost,
            Cap::Concurrency(per_host.unwrap_or(usize::MAX)),
            false,
        );
        for (scope, rates, is_weighted) in [
            (Scope::Client, &options.rate, false),
            (Scope::Client, &options.cost_rate, true),
            (Scope::EachHost, &options.host_rate, false),
        ] {
            rates
                .iter()
                .for_each(|&rate| add(scope.clone(), Cap::Rate(rate), is_weighted));
        }
        for limit in &options.limit {
            add(Scope::key(&*limit.name), limit.cap, false);
            if could_be_host(&limit.name) {
                add(Scope::host(&*limit.name), limit.cap, false);
            }
        }
        Self {
            concurrency,
            per_host,
            scopes,
            rest,
        }
    }
}

/// Even sends need one gap between two runs. After bursts or uneven costs only a whole period is
/// sure, which is waited for up to a minute.
fn rest_for(rate: Rate, burst: u64, is_weighted: bool) -> Duration {
    let saved = burst.min(rate.quota()) as f64;
    let gaps = rate.period().mul_f64(saved / rate.quota() as f64);
    if is_weighted || burst > 1 {
        gaps.max(rate.period().min(Duration::from_secs(60)))
    } else {
        gaps
    }
}

fn could_be_host(name: &str) -> bool {
    !name.contains(['/', '?', '#', '@']) && reqflow::Request::get(name).check().is_ok()
}

fn share(rate: Rate, shard: Shard) -> Rate {
    if rate.quota() < shard.count() {
        warn(format_args!(
            "{rate} is less than one request for each shard, so it holds only on average; state it over a longer period"
        ));
    }
    shard.divide(rate)
}
