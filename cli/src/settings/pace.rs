//! The limits that the pace options stand for.

use std::collections::HashMap;

use reqflow::job::{Settings, Shard, ShardBy};
use reqflow::{Client, Limits, Rate, Request, Scope};

use crate::console::Console;
use crate::options::{Cap, PaceOptions, PerHost};

const PER_HOST: usize = 16;

/// This process's limits: its share of those that hold for the whole fleet.
pub(crate) struct ProcessLimits {
    pub concurrency: usize,
    /// The cap on each host, if it is known from the start.
    pub per_host: Option<usize>,
    pub scopes: HashMap<Scope, Limits>,
    pub rates: Vec<(Scope, Rate)>,
}

impl ProcessLimits {
    pub(crate) fn new(
        options: &PaceOptions,
        shard: Shard,
        shard_by: ShardBy,
        sockets: usize,
        console: &Console,
    ) -> Self {
        let asked = options
            .concurrency
            .map_or(Settings::CONCURRENCY, usize::from);
        if options.concurrency.is_some() && asked > sockets {
            console.warn(format_args!(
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
        let per_host = match options.per_host {
            Some(PerHost::Fixed(slots)) => Some(slots),
            Some(PerHost::Auto) => Some(concurrency),
            None => (!is_paced).then_some(PER_HOST),
        };

        let mut scopes = HashMap::<_, Limits>::new();
        let mut all_rates = Vec::new();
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
            let limits = scopes.entry(scope.clone()).or_default();
            *limits = match cap {
                Cap::Concurrency(slots) => limits.clone().concurrency(slots),
                Cap::Rate(rate) => {
                    let rate = share(rate, shard, console);
                    let rate = if is_weighted {
                        rate.weighted()
                    } else {
                        rate.burst(burst)
                    };
                    all_rates.push((scope, rate));
                    limits.clone().rate(rate)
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
        if options.per_host == Some(PerHost::Auto) {
            let each_host = scopes.entry(Scope::EachHost).or_default();
            *each_host = each_host.clone().adaptive();
        }
        Self {
            concurrency,
            per_host,
            scopes,
            rates: all_rates,
        }
    }
}

/// Lets the only host so far have every slot, and puts the default cap on each once another appears.
pub(crate) fn cap_from_second_host(client: Client) -> impl FnMut(Request) -> Request {
    let (mut first, mut uncapped) = (None, Some(client));
    move |request| {
        if let Some(host) = request.host().filter(|_| uncapped.is_some()) {
            let (name, port) = first.get_or_insert_with(|| (host.name.to_owned(), host.port));
            let is_another = (name.as_str(), *port) != (host.name, host.port);
            if let Some(client) = uncapped.take_if(|_| is_another) {
                let capped =
                    client.set_limits(Scope::EachHost, Limits::new().concurrency(PER_HOST));
                capped.expect("the default cap is a valid limit");
            }
        }
        request
    }
}

fn could_be_host(name: &str) -> bool {
    !name.contains(['/', '?', '#', '@']) && Request::get(name).check().is_ok()
}

fn share(rate: Rate, shard: Shard, console: &Console) -> Rate {
    if rate.quota() < shard.count() {
        console.warn(format_args!(
            "{rate} is less than one request for each shard, so it holds only on average; state it over a longer period"
        ));
    }
    shard.divide(rate)
}
