//! Random items, settings and faults, against what must always hold.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fastrand::Rng;
use futures_util::future::{FutureExt, join};
use futures_util::stream::{self, StreamExt};
use parking_lot::Mutex;
use reqflow_core::testing::{Mock, Reply, Sim};
use reqflow_core::{ErrorKind, Retry};

use super::{Api, api, items, packs};
use crate::ms;

/// For each id: how often the server acted on it, and how often it then asked to see it again.
type Ledger = Arc<Mutex<HashMap<u32, (usize, usize)>>>;

fn unreliable_server(mut rng: Rng, ledger: Ledger) -> Mock {
    Mock::new().handle("https://", move |sent| {
        let delay = ms(rng.u64(..500));
        match rng.u8(..20) {
            0 => return Reply::status(429).delay(delay),
            1 => return Reply::error(ErrorKind::Connect),
            _ => {}
        }
        let (mut ledger, mut answers) = (ledger.lock(), Vec::new());
        for item in items(sent) {
            let (acted, invited) = ledger.entry(item).or_default();
            let texts = match rng.u8(..16) {
                0 => vec![],
                1 => vec!["one".into(), "two".into()],
                2 => vec!["fail".into()],
                3 | 4 => vec!["retry".into()],
                5 => vec![format!("wait {}", rng.u8(..5))],
                _ => vec![format!("#{item}")],
            };
            *acted += 1;
            *invited += texts.iter().filter(|t| t.starts_with(['r', 'w'])).count();
            answers.extend(texts.into_iter().map(|text| (item, text)));
        }
        rng.shuffle(&mut answers);
        let reply = match rng.u8(..20) {
            0 => Reply::error(ErrorKind::Connection),
            1 => Reply::status(500),
            2 => Reply::ok("not JSON"),
            _ => Reply::json(&answers),
        };
        reply.delay(delay)
    })
}

fn check(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (sim, ledger) = (Sim::new(), Ledger::default());
    let mock = unreliable_server(rng.fork(), ledger.clone());
    let endpoint = Api {
        idempotent: rng.bool(),
        kinds: *rng.choice(&[1, 1, 3, 50]).unwrap(),
        ..api(rng.usize(1..8))
    };
    let ids = *rng.choice(&[3, 1_000_000]).unwrap();
    let input: Vec<_> = (0..rng.usize(..80)).map(|_| rng.u32(..ids)).collect();
    let (ordered, stop_at) = (rng.bool(), rng.bool().then(|| ms(rng.u64(..4000))));

    let (taken, mut pauses) = (AtomicUsize::new(0), rng.fork());
    let source = stream::iter(&input)
        .then(|&item| sim.sleep(ms(pauses.u64(..5) / 4 * 90)).map(move |()| item))
        .inspect(|_| _ = taken.fetch_add(1, SeqCst));
    let bulk = (sim.client(&mock).bulk_stream(endpoint, source))
        .concurrency(rng.usize(1..5))
        .linger(ms(rng.u64(..2) * 200))
        .item_retry(Retry::times(rng.u32(..3)));
    let stream = if ordered {
        bulk.stream_ordered()
    } else {
        bulk.stream()
    };
    let handle = stream.handle();
    let stop = async {
        if let Some(wait) = stop_at {
            sim.sleep(wait).await;
            handle.stop();
        }
    };
    let slow_reader = stream.then(|outcome| sim.sleep(ms(rng.u64(..30))).map(|()| outcome));
    let (mut outcomes, ()) = sim.run(join(slow_reader.collect::<Vec<_>>(), stop));

    if !ordered {
        outcomes.sort_by_key(|outcome| outcome.index);
    }
    let given: Vec<_> = outcomes.iter().map(|outcome| outcome.item).collect();
    assert_eq!(given, input[..taken.load(SeqCst)], "one outcome each");
    assert!(stop_at.is_some() || given.len() == input.len());

    let mut could_have_run = HashMap::<u32, usize>::new();
    for outcome in &outcomes {
        if let Ok(value) = &outcome.result {
            assert_eq!(*value, format!("#{}", outcome.item), "its own answer");
        }
        let ran = outcome
            .result
            .as_ref()
            .err()
            .is_none_or(|e| e.may_have_run());
        *could_have_run.entry(outcome.item).or_default() += usize::from(ran);
    }
    for (item, &(acted, invited)) in &*ledger.lock() {
        assert!(could_have_run[item] > 0, "{item} ran unreported");
        let allowed = could_have_run[item] + invited;
        assert!(endpoint.idempotent || acted <= allowed, "{item} ran twice");
    }
    for pack in packs(&mock) {
        assert!(pack.len() <= endpoint.size);
        assert_eq!(pack.iter().collect::<HashSet<_>>().len(), pack.len());
        let kind = pack[0] % endpoint.kinds;
        assert!(pack.iter().all(|item| item % endpoint.kinds == kind));
    }
}

#[test]
fn every_item_has_one_outcome_its_own_answer_and_no_accidental_second_send() {
    for seed in 0..400 {
        let checked = std::panic::catch_unwind(|| check(seed));
        assert!(checked.is_ok(), "with seed {seed}");
    }
}
