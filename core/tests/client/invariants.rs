//! What must hold for any mix of hosts, limits, priorities, faults and cancellations.

use std::collections::HashMap;

use futures_util::future::{join_all, select};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use crate::support::*;

/// One request. A header carries its place in the scenario to the mock.
#[derive(Clone, Debug)]
struct Plan {
    host: usize,
    key: Option<usize>,
    priority: Priority,
    cost: u32,
    post: bool,
    deadline: Option<u64>,
    /// What each attempt meets, and after how many milliseconds. After these it succeeds.
    script: Vec<(Fate, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Ok,
    Refused,
    Throttled,
    Reset,
    Broken,
    Hang,
    Moved,
}

#[derive(Clone, Copy, Debug)]
enum End {
    Finish,
    Stop(u64),
    Drop(u64),
}

#[derive(Clone, Copy, Debug)]
struct Caps {
    concurrency: usize,
    rate: Option<(u64, bool)>,
}

#[derive(Clone, Debug)]
struct Scenario {
    client: Caps,
    host: Caps,
    key: Caps,
    batches: Vec<(Caps, bool, End, Vec<Plan>)>,
}

fn scenario(calm: bool) -> impl Strategy<Value = Scenario> {
    use Fate::*;
    let rare = move |share| if calm { 1e-12 } else { share };
    let caps = move || {
        let rate = option::weighted(rare(0.4), (3..40_u64, any::<bool>()));
        (1..8_usize, rate).prop_map(|(concurrency, rate)| Caps { concurrency, rate })
    };
    let fates = if calm {
        vec![Ok]
    } else {
        vec![Ok, Refused, Refused, Throttled, Reset, Broken, Hang, Moved]
    };
    let plan = (
        (0..4_usize, option::of(0..3_usize)),
        prop::sample::select(vec![Priority::Low, Priority::Normal, Priority::High]),
        (
            0..4_u32,
            any::<bool>(),
            option::weighted(rare(0.2), 0..3000_u64),
        ),
        vec((prop::sample::select(fates), 1..200_u64), 1..5),
    );
    let plan = plan.prop_map(
        |((host, key), priority, (cost, post, deadline), script)| Plan {
            host,
            key,
            priority,
            cost,
            post,
            deadline,
            script,
        },
    );
    let cut = prop_oneof![
        (0..2000_u64).prop_map(End::Stop),
        (0..2000_u64).prop_map(End::Drop)
    ];
    let end = option::weighted(rare(0.4), cut).prop_map(|end| end.unwrap_or(End::Finish));
    let batches = vec((caps(), any::<bool>(), end, vec(plan, 0..25)), 1..4);
    (caps(), caps(), caps(), batches).prop_map(|(client, host, key, batches)| Scenario {
        client,
        host,
        key,
        batches,
    })
}

impl Caps {
    fn limits(self) -> Limits {
        let rates = self.rate.map(|(quota, weighted)| {
            let rate = Rate::per_second(quota).burst(quota / 4);
            if weighted { rate.weighted() } else { rate }
        });
        rates
            .into_iter()
            .fold(Limits::new().concurrency(self.concurrency), Limits::rate)
    }
}

impl Plan {
    fn request(&self, batch: usize, index: usize) -> Request {
        let method = if self.post { Method::POST } else { Method::GET };
        let request = Request::new(method, format!("https://host{}/", self.host));
        let request = request
            .header("accept-plan", format!("{batch} {index}"))
            .cost(self.cost);
        let request = self
            .key
            .iter()
            .fold(request, |request, key| request.key(key.to_string()));
        let request = self
            .deadline
            .iter()
            .fold(request, |request, &within| request.deadline(ms(within)));
        request.priority(self.priority)
    }

    fn fate(&self, attempt: usize) -> (Fate, u64) {
        self.script.get(attempt).copied().unwrap_or((Fate::Ok, 1))
    }
}

/// The batch and index of the request that was sent. An `Accept-*` header follows any redirect.
fn place(sent: &Sent) -> (usize, usize) {
    let (batch, index) = sent.headers["accept-plan"]
        .to_str()
        .unwrap()
        .split_once(' ')
        .unwrap();
    (batch.parse().unwrap(), index.parse().unwrap())
}

/// Whether a request counts against some scope, and that scope's caps.
type Scopes<'a> = Vec<(Box<dyn Fn(&Sent) -> bool + 'a>, Caps)>;

impl Scenario {
    fn plan(&self, sent: &Sent) -> &Plan {
        let (batch, index) = place(sent);
        &self.batches[batch].3[index]
    }

    fn scopes(&self) -> Scopes<'_> {
        let mut scopes: Scopes = vec![(Box::new(|_| true), self.client)];
        for n in 0..4 {
            scopes.push((
                Box::new(move |sent| sent.url == format!("https://host{n}/")),
                self.host,
            ));
            scopes.push((
                Box::new(move |sent| self.plan(sent).key == Some(n)),
                self.key,
            ));
        }
        for (n, batch) in self.batches.iter().enumerate() {
            scopes.push((Box::new(move |sent| place(sent).0 == n), batch.0));
        }
        scopes
    }

    fn mock(&self) -> Mock {
        let (scenario, mut attempts) = (self.clone(), HashMap::<_, usize>::new());
        Mock::new().handle("https://", move |sent| {
            let attempt = attempts.entry(place(sent)).or_default();
            let (fate, delay) = scenario.plan(sent).fate(*attempt);
            *attempt += 1;
            let reply = match fate {
                Fate::Ok => Reply::ok(""),
                Fate::Refused => Reply::error(ErrorKind::Connect),
                Fate::Throttled => {
                    Reply::status(429).header("retry-after", &(delay % 3).to_string())
                }
                Fate::Reset => Reply::error(ErrorKind::Connection),
                Fate::Broken => Reply::status(500),
                Fate::Moved => Reply::redirect(303, &format!("https://host{}/", delay % 4)),
                Fate::Hang => return Reply::hang(),
            };
            reply.delay(ms(delay))
        })
    }

    /// Runs it to its end, checks the accounts, and gives what was sent.
    fn run(&self) -> Vec<Sent> {
        let (sim, mock) = (Sim::new(), self.mock());
        let builder = sim
            .builder(&mock)
            .limits(self.client.limits())
            .timeout(secs(1));
        let client = builder
            .per_host(self.host.limits())
            .per_key(self.key.limits())
            .build()
            .unwrap();
        let batches = self.batches.iter().enumerate();
        let taken = sim.run(join_all(
            batches.map(|(n, batch)| run_batch(&sim, &client, n, batch)),
        ));

        let stats = client.stats();
        assert_eq!((stats.in_flight, stats.waiting), (0, 0));
        assert_eq!(
            (stats.succeeded + stats.failed) as usize,
            taken.iter().sum::<usize>()
        );
        assert_eq!(stats.attempts as usize, mock.sent().len());
        sim.run(async { drop(client) });
        assert_eq!(sim.tasks(), 0);
        mock.sent()
    }
}

/// Returns how many requests the batch took, having checked that each got one outcome.
async fn run_batch(
    sim: &Sim,
    client: &Client,
    n: usize,
    batch: &(Caps, bool, End, Vec<Plan>),
) -> usize {
    let (caps, ordered, end, plans) = batch;
    let (mut taken, mut indices) = (0, Vec::new());
    let source = plans
        .iter()
        .enumerate()
        .map(|(index, plan)| plan.request(n, index));
    let batch = client
        .batch(source.inspect(|_| taken += 1))
        .limits(caps.limits());
    let outcomes = if *ordered {
        batch.stream_ordered()
    } else {
        batch.stream()
    };
    let handle = outcomes.handle();
    let mut read = outcomes.map(|outcome| indices.push(outcome.index)).count();
    if let End::Stop(after) | End::Drop(after) = *end {
        select(&mut read, sim.sleep(ms(after))).await;
    }
    if let End::Drop(_) = end {
        drop(read);
        return taken;
    }
    if let End::Stop(_) = end {
        handle.stop();
    }
    read.await;
    if !ordered {
        indices.sort_unstable();
    }
    assert_eq!(indices, (0..taken).collect::<Vec<_>>());
    assert!(taken == plans.len() || matches!(end, End::Stop(_)));
    taken
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn every_request_ends_once_within_every_limit_and_no_post_runs_twice(scenario in scenario(false)) {
        let sent = scenario.run();

        for (counts, caps) in scenario.scopes() {
            let sent: Vec<_> = sent.iter().filter(|sent| counts(sent)).cloned().collect();
            prop_assert!(peak(&sent) <= caps.concurrency);
            if let Some((quota, weighted)) = caps.rate {
                let charge = |sent: &Sent| if weighted { scenario.plan(sent).cost.into() } else { 1 };
                prop_assert!(busiest(&sent, secs(1), charge) <= quota);
            }
        }
        let mut posts = HashMap::<_, usize>::new();
        for post in sent.iter().filter(|sent| sent.method == Method::POST) {
            let earlier = posts.entry(place(post)).or_default();
            let ran = |attempt| !matches!(scenario.plan(post).fate(attempt).0, Fate::Refused | Fate::Throttled);
            prop_assert!(!(0..*earlier).any(ran));
            *earlier += 1;
        }
    }

    /// With no faults and no rates, a request can wait only for a slot.
    #[test]
    fn no_slot_is_idle_while_a_request_could_use_it(scenario in scenario(true)) {
        let sent = scenario.run();

        let scopes = scenario.scopes();
        for now in sent.iter().flat_map(|sent| [sent.at, sent.ended.unwrap()]) {
            let flying = || sent.iter().filter(|sent| sent.at <= now && now < sent.ended.unwrap());
            let full: Vec<_> = scopes.iter().filter(|(counts, caps)| flying().filter(|sent| counts(sent)).count() == caps.concurrency).collect();
            for waiting in sent.iter().filter(|sent| sent.at > now) {
                prop_assert!(full.iter().any(|(counts, _)| counts(waiting)), "{:?} could have gone", place(waiting));
            }
        }
    }
}
