//! Who goes next: hosts, batches and priorities.

use futures_util::future::join;

use crate::support::*;

fn capped(sim: &Sim, mock: &Mock, per_host: Limits) -> Client {
    sim.builder(mock).per_host(per_host).build().unwrap()
}

#[test]
fn input_sorted_by_host_takes_the_ideal_time() {
    let (sim, mock) = (Sim::new(), serving([ok_after(ms(50))]));
    let sorted = (0..100).flat_map(|host| (0..200).map(move |n| format!("https://host{host}/{n}")));

    sim.run(
        capped(&sim, &mock, Limits::new().concurrency(8))
            .batch(sorted)
            .concurrency(800)
            .all(),
    );

    assert_eq!(sim.elapsed(), ms(1250));
}

#[test]
fn a_host_in_trouble_delays_only_itself() {
    let troubles = [
        Reply::hang(),
        Reply::status(500),
        Reply::status(429).header("retry-after", "30"),
    ];
    for trouble in troubles {
        let (sim, mock) = (Sim::new(), serving([ok_after(ms(10))]).on(API, [trouble]));
        let client = capped(&sim, &mock, Limits::new().concurrency(4));
        let batch = client.batch(urls(API, 500).chain(urls("https://fine.test/", 40)));

        let fine = batch
            .concurrency(8)
            .stream()
            .filter(|outcome| std::future::ready(outcome.index >= 500));
        sim.run(fine.take(40).count());

        assert_eq!(sim.elapsed(), ms(100));
    }
}

#[test]
fn a_rate_limited_host_does_not_use_up_the_slots() {
    let (sim, mock) = (Sim::new(), serving([ok_after(ms(10))]));
    let client = sim.builder(&mock).scope(
        Scope::host("api.test"),
        Limits::new().rate(Rate::per_minute(1)),
    );
    let batch = client
        .build()
        .unwrap()
        .batch(urls(API, 50).chain(urls("https://fine.test/", 9)));

    sim.run(batch.concurrency(1).stream().take(10).count());

    assert_eq!(sim.elapsed(), ms(100));
}

#[test]
fn a_free_slot_goes_to_the_host_with_the_fewest_in_flight() {
    let (sim, mock) = (
        Sim::new(),
        serving([ok_after(ms(10))]).on(API, [ok_after(secs(1))]),
    );
    let client = sim
        .builder(&mock)
        .limits(Limits::new().concurrency(10))
        .build()
        .unwrap();
    let batch = |host| client.batch(urls(host, 500)).all();

    let fast = async {
        batch("https://fast.test/").await;
        sim.elapsed()
    };
    let (fast_took, _) = sim.run(join(fast, batch(API)));

    assert!(
        fast_took <= secs(1),
        "it kept half of the slots, yet took {fast_took:?}"
    );
}

#[test]
fn batches_take_turns() {
    let (sim, mock) = (Sim::new(), serving([ok_after(ms(10))]));
    let client = sim
        .builder(&mock)
        .limits(Limits::new().concurrency(1))
        .build()
        .unwrap();

    let batch = |prefix| client.batch(urls(prefix, 20)).all();
    sim.run(join(
        batch("https://api.test/a"),
        batch("https://api.test/b"),
    ));

    let first_half = mock.sent()[..20]
        .iter()
        .filter(|sent| sent.url.contains("/b"))
        .count();
    assert!((9..=11).contains(&first_half));
}

#[test]
fn priorities_go_in_order() {
    let (sim, mock) = (Sim::new(), serving([ok_after(ms(10))]));
    let client = capped(&sim, &mock, Limits::new().concurrency(1));
    let priorities = [
        Priority::Low,
        Priority::Low,
        Priority::Normal,
        Priority::High,
    ];

    let batch = client.batch(priorities.map(|priority| Request::get(API).priority(priority)));
    let order: Vec<_> = sim.run(batch.stream().map(|outcome| outcome.index).collect());

    assert_eq!(order, [0, 3, 2, 1]);
}

#[test]
fn a_reserved_slot_lets_an_urgent_request_through_a_full_client_at_once() {
    let (sim, mock) = (Sim::new(), serving([ok_after(secs(10))]));
    let client = sim
        .builder(&mock)
        .limits(Limits::new().concurrency(10).reserve(2))
        .build()
        .unwrap();
    let urgent = async {
        sim.sleep(secs(1)).await;
        client
            .send(Request::post("https://api.test/login").priority(Priority::High))
            .await
            .unwrap();
        sim.elapsed()
    };

    let (_, answered) = sim.run(join(
        client.batch(urls("https://api.test/ad", 100)).all(),
        urgent,
    ));

    assert_eq!(
        (answered, peak(&sent_to(&mock, "https://api.test/ad"))),
        (secs(11), 8)
    );
}
