//! When packs go, how far the source is read, and how a bulk stops.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::{FutureExt, join};
use futures_util::stream::{self, Stream, StreamExt};
use reqflow_core::testing::{Mock, Sim};
use reqflow_core::{Limits, Retry};

use super::{Api, api, packs, results, server};
use crate::{ms, secs};

/// Asks item 0 to wait 300 seconds, the first time that it comes.
fn slow_to_answer_zero() -> Mock {
    let mut wait = Some("wait 300");
    server(move |item| wait.take_if(|_| item == 0))
}

/// The items from 1, each 100 ms after the one before, and then silence.
fn trickle(sim: &Sim, count: u32) -> impl Stream<Item = u32> {
    let items = stream::iter(1..=count).then(|item| sim.sleep(ms(100)).map(move |()| item));
    items.chain(stream::pending())
}

#[test]
fn an_item_waits_as_long_as_it_was_asked_and_holds_nobody_back() {
    let (sim, mock) = (Sim::new(), slow_to_answer_zero());
    let bulk = sim.client(&mock).bulk(api(2), 0..4).concurrency(1);

    let outcomes: Vec<_> = sim.run(bulk.item_retry(Retry::times(1)).stream().collect());

    assert_eq!(results(&outcomes), ["#1", "#2", "#3", "#0"]);
    assert_eq!(outcomes[2].elapsed, secs(2));
    assert_eq!(outcomes[3].elapsed, secs(302));
}

#[test]
fn a_partial_pack_goes_at_once_if_a_slot_is_free_and_else_fills() {
    let (sim, mock) = (Sim::new(), server(|_| None));
    let bulk = sim.client(&mock).bulk_stream(api(100), trickle(&sim, 4));

    let outcomes: Vec<_> = sim.run(bulk.concurrency(1).stream().take(4).collect());

    assert_eq!(packs(&mock), [&[1][..], &[2, 3, 4]]);
    assert_eq!(outcomes[0].elapsed, secs(1));
}

#[test]
fn a_partial_pack_can_linger_for_more() {
    let (sim, mock) = (Sim::new(), server(|_| None));
    let bulk = sim.client(&mock).bulk_stream(api(100), trickle(&sim, 4));

    sim.run(bulk.linger(ms(250)).stream().take(4).count());

    assert_eq!(packs(&mock), [&[1, 2, 3][..], &[4]]);
    assert_eq!(sim.elapsed(), ms(1650));
}

#[test]
fn an_endless_source_is_read_only_as_far_as_needed() {
    let (sim, mock, taken) = (Sim::new(), server(|_| None), AtomicUsize::new(0));
    let items = (0..).inspect(|_| _ = taken.fetch_add(1, SeqCst));
    let mut outcomes = sim
        .client(&mock)
        .bulk(api(10), items)
        .concurrency(2)
        .stream();

    sim.run(outcomes.next());
    sim.run(sim.sleep(secs(3600)));

    assert!(taken.load(SeqCst) <= 60, "{taken:?}");
}

#[test]
fn large_packs_do_not_pile_up_behind_another_limit() {
    let (sim, mock, taken) = (Sim::new(), server(|_| None), AtomicUsize::new(0));
    let builder = sim.builder(&mock).per_host(Limits::new().concurrency(1));
    let items = (0..).inspect(|_| _ = taken.fetch_add(1, SeqCst));

    sim.run(
        builder
            .build()
            .unwrap()
            .bulk(api(2000), items)
            .stream()
            .next(),
    );

    assert!(taken.load(SeqCst) <= 16_000, "{taken:?}");
}

#[test]
fn an_ordered_stream_holds_back_a_bounded_number_and_then_goes_on() {
    let (sim, mock, taken) = (Sim::new(), slow_to_answer_zero(), AtomicUsize::new(0));
    let items = (0..50_000).inspect(|_| _ = taken.fetch_add(1, SeqCst));
    let bulk = sim.client(&mock).bulk(api(500), items).concurrency(2);
    let mut outcomes = bulk.item_retry(Retry::times(1)).stream_ordered();

    assert_eq!(sim.run(outcomes.next()).unwrap().item, 0);
    assert!((30_000..36_000).contains(&taken.load(SeqCst)), "{taken:?}");

    let rest: Vec<_> = sim.run(outcomes.map(|outcome| outcome.item).collect());
    assert!(rest.into_iter().eq(1..50_000));
}

#[test]
fn an_inspector_sees_outcomes_that_an_ordered_stream_holds_back() {
    let (sim, mock, mut seen) = (Sim::new(), slow_to_answer_zero(), Vec::new());
    let bulk = sim.client(&mock).bulk(api(2), 0..2);
    let bulk = bulk.inspect(|outcome| seen.push((outcome.item, sim.elapsed())));

    sim.run(bulk.item_retry(Retry::times(1)).stream_ordered().count());

    assert_eq!(seen, [(1, secs(1)), (0, secs(302))]);
}

#[test]
fn a_rare_kind_of_item_does_not_wait_for_ever() {
    let (sim, mock) = (Sim::new(), server(|_| None));
    let items = std::iter::once(1).chain((0..).step_by(2));
    let bulk = sim.client(&mock).bulk(Api { kinds: 2, ..api(4) }, items);

    let first: Vec<_> = sim.run(bulk.stream().take(500).map(|o| o.item).collect());

    assert!(first.contains(&1));
}

#[test]
fn stopping_lets_a_post_finish_and_accounts_for_every_item_taken() {
    let (sim, mock) = (Sim::new(), slow_to_answer_zero());
    let bulk = sim.client(&mock).bulk(api(2), 0..).concurrency(1);
    let outcomes = bulk.item_retry(Retry::times(1)).stream_ordered();
    let handle = outcomes.handle();

    let stop = sim.sleep(ms(1500)).map(|()| handle.stop());
    let (outcomes, ()) = sim.run(join(outcomes.collect::<Vec<_>>(), stop));

    let cancelled = "cancelled: cancelled before it finished";
    let expected = [cancelled, "#1", "#2", "#3", cancelled, cancelled];
    assert_eq!(results(&outcomes), expected);
    let ran = [0, 4].map(|at| outcomes[at].result.as_ref().unwrap_err().may_have_run());
    assert_eq!(ran, [true, false]);
    assert_eq!(sim.elapsed(), secs(2));
}

#[test]
fn fail_fast_sends_nothing_after_an_item_fails() {
    let (sim, mock) = (Sim::new(), server(|item| (item == 3).then_some("fail")));
    let bulk = sim.client(&mock).bulk(api(2), 0..).concurrency(1);

    let outcomes = sim.run(bulk.fail_fast().all());

    assert_eq!(results(&outcomes), ["#0", "#1", "#2", "item: fail"]);
    assert_eq!(mock.sent().len(), 2);
}

#[test]
fn dropping_the_stream_cancels_its_requests() {
    let (sim, mock) = (Sim::new(), server(|_| None));
    let client = sim.client(&mock);

    sim.run(client.bulk(api(2), 0..).concurrency(1).stream().next());
    let sent = mock.sent().len();
    sim.run(sim.sleep(secs(60)));

    assert_eq!((mock.sent().len(), client.stats().in_flight), (sent, 0));
}
