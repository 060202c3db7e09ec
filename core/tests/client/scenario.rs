//! Random mixes of hosts, limits, priorities, faults and cancellations, and how to play them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::future::{join, join_all, select};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use crate::support::*;

pub(crate) const BACKOFF: Duration = Duration::from_millis(100);

/// A request's group, and its index there. A header carries it to the mock.
pub(crate) type Place = (usize, usize);

/// One request.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) host: usize,
    pub(crate) key: Option<usize>,
    pub(crate) priority: Priority,
    pub(crate) cost: u32,
    post: bool,
    pub(crate) deadline: Option<u64>,
    /// What each attempt meets, and after how many milliseconds. After these it succeeds.
    script: Vec<(Fate, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
    Ok,
    Refused,
    Throttled,
    Reset,
    Broken,
    Hang,
    Moved,
}

/// How a group of requests is handed to the client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    Stream,
    Ordered,
    /// Each outcome leads to two more requests.
    Pushed,
    Singles,
}

#[derive(Clone, Copy, Debug)]
enum End {
    Finish,
    Stop(u64),
    Drop(u64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Caps {
    concurrency: usize,
    reserve: usize,
    /// A quota for each second.
    pub(crate) quota: u64,
}

/// One scope's limits, which change once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    first: Caps,
    then: Caps,
    /// Whether the quota holds at all, and if so whether it counts costs.
    pub(crate) weighted: Option<bool>,
}

#[derive(Clone, Debug)]
pub(crate) struct Group {
    rules: Rules,
    pub(crate) mode: Mode,
    end: End,
    plans: Vec<Plan>,
}

#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    client: Rules,
    host: Rules,
    key: Rules,
    /// When every scope's limits change.
    pub(crate) change: Duration,
    pub(crate) groups: Vec<Group>,
}

/// One exchange that the mock saw, with its times counted from the start.
pub(crate) struct Flight<'a> {
    pub(crate) place: Place,
    pub(crate) plan: &'a Plan,
    pub(crate) fate: Fate,
    pub(crate) post: bool,
    pub(crate) at: Duration,
    pub(crate) ended: Duration,
    /// The scopes that it counts against, each with a number of its own.
    pub(crate) scopes: Vec<(usize, Rules)>,
}

/// What became of one request, as an observer heard it.
pub(crate) struct Ending {
    pub(crate) taken: Duration,
    pub(crate) may_have_run: bool,
}

/// Only the requests that start at a host below `troubled` meet trouble, and take it to a key.
pub(crate) fn scenario(troubled: usize) -> impl Strategy<Value = Scenario> + use<> {
    let caps = || {
        (1..8_usize, 0..3_usize, 3..40_u64).prop_map(|(concurrency, reserve, quota)| Caps {
            concurrency,
            reserve,
            quota,
        })
    };
    let rules = move || {
        (caps(), caps(), option::weighted(0.4, any::<bool>())).prop_map(
            move |(first, then, weighted)| Rules {
                first,
                then,
                weighted,
            },
        )
    };
    let fates = {
        use Fate::*;
        [Ok, Refused, Refused, Throttled, Reset, Broken, Hang, Moved]
    };
    let plan = (
        (0..4_usize, option::of(0..3_usize)),
        prop::sample::select(vec![Priority::Low, Priority::Normal, Priority::High]),
        (0..4_u32, any::<bool>(), option::weighted(0.2, 0..3000_u64)),
        vec((prop::sample::select(fates.to_vec()), 1..200_u64), 1..5),
    );
    let plan = plan.prop_map(
        move |((host, key), priority, (cost, post, deadline), script)| Plan {
            host,
            key: key.map(|key| if host < troubled { key } else { key + 3 }),
            priority,
            cost,
            post,
            deadline,
            script: match host < troubled {
                true => script,
                false => vec![(Fate::Ok, script[0].1)],
            },
        },
    );
    let end = prop_oneof![
        3 => Just(End::Finish),
        1 => (0..2000_u64).prop_map(End::Stop),
        1 => (0..2000_u64).prop_map(End::Drop),
    ];
    let mode = prop::sample::select(vec![
        Mode::Stream,
        Mode::Ordered,
        Mode::Pushed,
        Mode::Singles,
    ]);
    let group =
        (rules(), mode, end, vec(plan, 0..25)).prop_map(|(rules, mode, end, plans)| Group {
            rules,
            mode,
            end,
            plans,
        });
    // At an odd moment, so that only what the change lets through starts at the same one.
    let change = (0..3000_u64).prop_map(|at| ms(at) + Duration::from_nanos(123_457));
    (rules(), rules(), rules(), change, vec(group, 1..4)).prop_map(
        |(client, host, key, change, groups)| Scenario {
            client,
            host,
            key,
            change,
            groups,
        },
    )
}

impl Caps {
    /// How many may be in flight once a request of this priority has started.
    pub(crate) fn slots(self, priority: Priority) -> usize {
        match priority {
            Priority::High => self.concurrency,
            _ => self.concurrency.saturating_sub(self.reserve).max(1),
        }
    }
}

impl Rules {
    pub(crate) fn caps(self, changed: bool) -> Caps {
        if changed { self.then } else { self.first }
    }

    fn limits(self, changed: bool) -> Limits {
        let caps = self.caps(changed);
        let limits = Limits::new()
            .concurrency(caps.concurrency)
            .reserve(caps.reserve);
        let rate = Rate::per_second(caps.quota).burst(caps.quota / 4);
        match self.weighted {
            Some(true) => limits.rate(rate.weighted()),
            Some(false) => limits.rate(rate),
            None => limits,
        }
    }
}

impl Plan {
    /// An `Accept-*` header follows any redirect.
    fn request(&self, (group, index): Place) -> Request {
        let method = if self.post { Method::POST } else { Method::GET };
        let mut request = Request::new(method, format!("https://host{}/", self.host))
            .header("accept-plan", format!("{group} {index}"));
        if let Some(key) = self.key {
            request = request.key(key.to_string());
        }
        if let Some(within) = self.deadline {
            request = request.deadline(ms(within));
        }
        request.cost(self.cost).priority(self.priority)
    }

    fn fate(&self, attempt: usize) -> (Fate, u64) {
        self.script.get(attempt).copied().unwrap_or((Fate::Ok, 1))
    }
}

fn place(headers: &http::HeaderMap) -> Place {
    let text = headers["accept-plan"].to_str().unwrap();
    let (group, index) = text.split_once(' ').unwrap();
    (group.parse().unwrap(), index.parse().unwrap())
}

struct Endings(Sim, Mutex<Vec<(Place, Ending)>>);

impl Observer for Endings {
    fn outcome(&self, outcome: &Outcome) {
        let ending = Ending {
            taken: self.0.elapsed() - outcome.elapsed,
            may_have_run: outcome
                .result
                .as_ref()
                .err()
                .is_none_or(Error::may_have_run),
        };
        self.1
            .lock()
            .unwrap()
            .push((place(outcome.request.header_map()), ending));
    }
}

impl Scenario {
    /// Plays it to its end, and checks the accounts.
    pub(crate) fn play(&self) -> (Vec<Flight<'_>>, HashMap<Place, Ending>) {
        let (sim, mock) = (Sim::new(), self.mock());
        let (started, endings) = (sim.now(), Arc::new(Endings(sim.clone(), Mutex::default())));
        let retry = Retry::custom(|failures, _| (failures <= 3).then_some(BACKOFF));
        let builder = sim.builder(&mock).timeout(secs(1)).retry(retry);
        let client = builder.observe(endings.clone()).build().unwrap();
        let set_limits = |changed| {
            for (scope, rules) in [
                (Scope::Client, self.client),
                (Scope::EachHost, self.host),
                (Scope::EachKey, self.key),
            ] {
                client.set_limits(scope, rules.limits(changed)).unwrap();
            }
        };
        set_limits(false);
        let handles = Mutex::new(Vec::<(BatchHandle, Rules)>::new());
        let change = async {
            sim.sleep(self.change).await;
            for (handle, rules) in handles.lock().unwrap().drain(..) {
                handle.set_limits(rules.limits(true)).unwrap();
            }
            set_limits(true);
        };
        let groups = self.groups.iter().enumerate();
        let groups = groups.map(|(n, group)| group.play(n, &sim, &client, &handles));
        let (taken, ()) = sim.run(join(join_all(groups), change));

        let (stats, sent) = (client.stats(), mock.sent());
        assert_eq!((stats.in_flight, stats.waiting), (0, 0));
        assert_eq!(stats.attempts as usize, sent.len());
        sim.run(async { drop(client) });
        assert_eq!(sim.tasks(), 0);
        let endings = std::mem::take(&mut *endings.1.lock().unwrap());
        let mut ended: Vec<_> = endings.iter().map(|(place, _)| *place).collect();
        ended.sort_unstable();
        let taken = taken.into_iter().enumerate();
        let taken = taken.flat_map(|(group, count)| (0..count).map(move |index| (group, index)));
        assert_eq!(ended, taken.collect::<Vec<_>>());
        (self.flights(&sent, started), endings.into_iter().collect())
    }

    fn mock(&self) -> Mock {
        let (groups, mut attempts) = (self.groups.clone(), HashMap::<_, usize>::new());
        Mock::new().handle("https://", move |sent| {
            let (group, index) = place(&sent.headers);
            let attempt = attempts.entry((group, index)).or_default();
            let (fate, delay) = groups[group].plans[index].fate(*attempt);
            *attempt += 1;
            let reply = match fate {
                Fate::Ok => Reply::ok(""),
                Fate::Refused => Reply::error(ErrorKind::Connect),
                Fate::Throttled => {
                    Reply::status(429).header("retry-after", &(delay % 3).to_string())
                }
                Fate::Reset => Reply::error(ErrorKind::Connection),
                Fate::Broken => Reply::status(500),
                Fate::Moved => Reply::redirect(303, &format!("https://host{}/", delay % 2)),
                Fate::Hang => return Reply::hang(),
            };
            reply.delay(ms(delay))
        })
    }

    fn flights(&self, sent: &[Sent], started: Instant) -> Vec<Flight<'_>> {
        let mut attempts = HashMap::<_, usize>::new();
        let flight = |sent: &Sent| {
            let place = place(&sent.headers);
            let group = &self.groups[place.0];
            let plan = &group.plans[place.1];
            let host: usize = sent.url["https://host".len()..][..1].parse().unwrap();
            let mut scopes = vec![(0, self.client), (10 + host, self.host)];
            scopes.extend(plan.key.map(|key| (20 + key, self.key)));
            scopes.extend((group.mode != Mode::Singles).then_some((30 + place.0, group.rules)));
            let attempt = attempts.entry(place).or_default();
            *attempt += 1;
            Flight {
                place,
                plan,
                fate: plan.fate(*attempt - 1).0,
                post: sent.method == Method::POST,
                at: sent.at - started,
                ended: sent.ended.unwrap() - started,
                scopes,
            }
        };
        sent.iter().map(flight).collect()
    }
}

impl Group {
    /// Returns how many requests the client took, having checked that each came back once.
    async fn play(
        &self,
        n: usize,
        sim: &Sim,
        client: &Client,
        handles: &Mutex<Vec<(BatchHandle, Rules)>>,
    ) -> usize {
        let cut = sim.sleep(match self.end {
            End::Finish => Duration::MAX,
            End::Stop(after) | End::Drop(after) => ms(after),
        });
        let requests = self.plans.iter().enumerate();
        let mut requests = requests.map(|(index, plan)| plan.request((n, index)));
        if self.mode == Mode::Singles {
            select(join_all(requests.map(|request| client.send(request))), cut).await;
            return self.plans.len();
        }
        let upfront = if self.mode == Mode::Pushed {
            1
        } else {
            usize::MAX
        };
        let source: Vec<_> = requests.by_ref().take(upfront).collect();
        let (mut read, mut pushed, mut indices) = (0, 0, Vec::new());
        let batch = client.batch(source.into_iter().inspect(|_| read += 1));
        let batch = batch.limits(self.rules.limits(false));
        let outcomes = if self.mode == Mode::Ordered {
            batch.stream_ordered()
        } else {
            batch.stream()
        };
        let handle = outcomes.handle();
        handles.lock().unwrap().push((handle.clone(), self.rules));
        let take = |outcome: Outcome| {
            indices.push(outcome.index);
            for request in requests.by_ref().take(2) {
                handle.push(request);
                pushed += 1;
            }
        };
        let mut all = outcomes.map(take).count();
        select(&mut all, cut).await;
        if let End::Drop(_) = self.end {
            drop(all);
            return read + pushed;
        }
        handle.stop();
        all.await;
        if self.mode != Mode::Ordered {
            indices.sort_unstable();
        }
        assert_eq!(indices, (0..read + pushed).collect::<Vec<_>>());
        assert!(indices.len() == self.plans.len() || matches!(self.end, End::Stop(_)));
        indices.len()
    }
}
