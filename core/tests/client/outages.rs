//! Hosts that stop answering, or never start.

use reqflow_core::testing::{Event, Limit, LimitedServer};

use crate::support::*;

/// Answers in 10 ms, except that it does `fault` from the 1st second until `back`.
fn outage(sim: &Sim, fault: Reply, back: Duration) -> Mock {
    let down = sim.now() + secs(1)..sim.now() + back;
    Mock::new().handle(API, move |sent| {
        if down.contains(&sent.at) {
            fault.clone()
        } else {
            ok_after(ms(10))
        }
    })
}

fn posts(count: usize) -> impl Iterator<Item = Request> {
    urls(API, count).map(Request::post)
}

#[test]
fn a_host_that_hangs_from_the_start_is_given_up_on_in_minutes() {
    let (sim, mock) = (Sim::new(), serving([Reply::hang()]));

    let outcomes = sim.run(
        sim.client(&mock)
            .batch(urls(API, 10_000))
            .concurrency(16)
            .all(),
    );

    assert!(sim.elapsed() < secs(6 * 60) && mock.sent().len() < 40);
    let (unsent, tried): (Vec<_>, Vec<_>) =
        outcomes.iter().partition(|outcome| outcome.attempts == 0);
    assert!(
        unsent
            .iter()
            .all(|outcome| kind(outcome) == Some(ErrorKind::HostDown))
    );
    assert!(
        tried
            .iter()
            .all(|outcome| kind(outcome) == Some(ErrorKind::Timeout))
    );
}

#[test]
fn a_host_that_is_unreachable_for_a_minute_loses_no_row() {
    let refused = Reply::error(ErrorKind::Connect);
    for fault in [refused.clone(), refused.delay(secs(10))] {
        for concurrency in [1, 16] {
            let sim = Sim::new();
            let mock = outage(&sim, fault.clone(), secs(61));

            sim.run(
                sim.client(&mock)
                    .batch(posts(2000))
                    .concurrency(concurrency)
                    .try_all(),
            )
            .unwrap();

            assert!(mock.sent().len() < 2000 + 60, "it was probed, not hammered");
        }
    }
}

#[test]
fn a_slow_rate_loses_no_row_to_an_outage_either() {
    for rate in [
        Rate::per_minute(20),
        Rate::per_second(1),
        Rate::per_second(5),
    ] {
        let sim = Sim::new();
        let mock = outage(&sim, Reply::error(ErrorKind::Connect), secs(61));
        let batch = sim.client(&mock).batch(posts(100));

        let outcomes = sim.run(batch.limits(Limits::new().rate(rate)).all());

        assert_eq!(successes(&outcomes), 100, "{rate}");
    }
}

#[test]
fn a_host_that_stays_away_past_patience_is_given_up_on_and_may_return() {
    let sim = Sim::new();
    let client = sim.client(&outage(&sim, Reply::error(ErrorKind::Connect), secs(200)));

    let outcomes = sim.run(client.batch(posts(2000)).concurrency(4).all());

    assert!((secs(120)..secs(130)).contains(&sim.elapsed()));
    assert_eq!(successes(&outcomes), 400);
    assert!(
        outcomes[400..]
            .iter()
            .all(|outcome| !outcome.result.as_ref().unwrap_err().may_have_run())
    );

    sim.run(sim.sleep(secs(100)));
    sim.run(client.batch(posts(100)).try_all()).unwrap();
}

#[test]
fn a_run_of_urls_that_hang_does_not_take_their_host_down() {
    let (sim, mock) = (
        Sim::new(),
        serving([ok_after(ms(10))]).on("https://api.test/hang/", [Reply::hang()]),
    );
    let input = urls(API, 10)
        .chain(urls("https://api.test/hang/", 40))
        .chain(urls(API, 1000));

    let outcomes = sim.run(sim.client(&mock).batch(input).concurrency(16).all());

    assert_eq!(successes(&outcomes), 1010);
}

#[test]
fn a_bad_url_at_the_end_of_the_queue_is_not_the_only_probe() {
    let reset = [Reply::error(ErrorKind::Connection)];
    let (sim, mock) = (
        Sim::new(),
        serving([ok_after(ms(10))]).on("https://api.test/bad/", reset),
    );
    let good_then_bad = |good, bad| urls(API, good).chain(urls("https://api.test/bad/", bad));
    let input = good_then_bad(10, 20).chain(good_then_bad(1000, 1));

    let outcomes = sim.run(sim.client(&mock).batch(input).concurrency(4).all());

    assert_eq!(successes(&outcomes), 1010);
}

#[test]
fn with_the_breaker_off_every_request_uses_its_own_retries() {
    let (sim, mock) = (Sim::new(), serving([Reply::error(ErrorKind::Connect)]));

    let outcomes = sim.run(
        sim.builder(&mock)
            .breaker(false)
            .build()
            .unwrap()
            .batch(posts(100))
            .all(),
    );

    assert!(
        outcomes
            .iter()
            .all(|outcome| (kind(outcome), outcome.attempts) == (Some(ErrorKind::Connect), 4))
    );
}

#[test]
fn a_spell_of_failures_costs_no_get_and_only_the_posts_in_flight_and_the_probes() {
    for status in [500, 502, 503, 504] {
        for request in [Request::get as fn(String) -> Request, Request::post] {
            let sim = Sim::new();
            let mock = outage(&sim, Reply::status(status).delay(ms(10)), secs(6));

            let batch = sim.client(&mock).batch(urls(API, 8000).map(request));
            let outcomes = sim.run(batch.concurrency(64).all());

            let allowed = if outcomes[0].request.is_idempotent() {
                0
            } else {
                64 + 16
            };
            assert!(
                8000 - successes(&outcomes) <= allowed,
                "{status}: {}",
                successes(&outcomes)
            );
            assert!(
                sim.elapsed() < ms(1250 + 5000 + 1250),
                "{status}: {:?}",
                sim.elapsed()
            );
        }
    }
}

#[test]
fn patience_covers_the_last_row_too() {
    for fault in [500, 502, 503]
        .map(Reply::status)
        .into_iter()
        .chain([Reply::error(ErrorKind::Connect)])
    {
        let sim = Sim::new();
        let mock = outage(&sim, fault, secs(40));
        let rows = [Request::get(API), Request::get(API).delay(secs(2))];

        sim.run(sim.client(&mock).batch(rows).try_all()).unwrap();
    }
}

#[test]
fn a_host_that_is_restarting_when_the_job_begins_loses_no_row() {
    for status in [502, 503] {
        let sim = Sim::new();
        let back = sim.now() + secs(5);
        let mock = Mock::new().handle(API, move |sent| {
            Reply::status(if sent.at < back { status } else { 200 }).delay(ms(10))
        });

        sim.run(sim.client(&mock).batch(urls(API, 2000)).try_all())
            .unwrap();
    }
}

fn statuses(outcomes: &[Outcome], status: u16) -> usize {
    let own = outcomes
        .iter()
        .filter(|outcome| kind(outcome) == Some(ErrorKind::Status));
    own.filter(|outcome| {
        outcome
            .response()
            .is_some_and(|reply| reply.status() == status)
    })
    .count()
}

#[test]
fn a_host_whose_pages_all_fail_gives_each_row_its_own_status_quickly() {
    for (status, rows, within) in [
        (401, 1000, 1),
        (403, 1000, 1),
        (500, 1000, 4),
        (502, 30, 15),
        (503, 30, 15),
    ] {
        let (sim, mock) = (Sim::new(), serving([Reply::status(status).delay(ms(10))]));

        let outcomes = sim.run(sim.client(&mock).batch(urls(API, rows)).all());

        assert_eq!(statuses(&outcomes, status), rows, "{status}");
        assert!(
            sim.elapsed() < secs(within),
            "{status}: {:?}",
            sim.elapsed()
        );
    }
}

#[test]
fn a_large_job_that_starts_in_an_outage_waits_it_out() {
    for status in [502, 503] {
        let server = LimitedServer::new(Limit::Concurrency(1000));
        let server = server.event(Duration::ZERO, Event::Status(status, secs(60)));
        let sim = Sim::new();

        let outcomes = sim.run(sim.client(&server).batch(urls(API, 1000)).all());

        assert_eq!(successes(&outcomes), 1000, "{status}");
    }
}

#[test]
fn a_run_of_broken_pages_is_not_taken_for_an_outage() {
    for (status, within) in [(500, 8), (502, 8), (503, 40)] {
        for good_after in [0, 500] {
            let broken = [Reply::status(status).delay(ms(10))];
            let mock = serving([ok_after(ms(10))]).on("https://api.test/bad", broken);
            let input = urls(API, 100).chain(urls("https://api.test/bad/", 300));
            let sim = Sim::new();

            let batch = sim.client(&mock).batch(input.chain(urls(API, good_after)));
            let outcomes = sim.run(batch.concurrency(16).all());

            let seen = (successes(&outcomes), statuses(&outcomes, status));
            assert_eq!(seen, (100 + good_after, 300), "{status}");
            assert!(
                sim.elapsed() < secs(within),
                "{status}: {:?}",
                sim.elapsed()
            );
        }
    }
}

#[test]
fn a_probe_with_a_slow_reply_holds_nobody_up() {
    let sim = Sim::new();
    let (down, mut is_first) = (sim.now() + secs(1)..sim.now() + secs(3), true);
    let mock = Mock::new().handle(API, move |sent| match sent.at {
        at if down.contains(&at) => Reply::status(502).delay(ms(10)),
        at if at >= down.end && std::mem::take(&mut is_first) => ok_after(secs(50)),
        _ => ok_after(ms(10)),
    });

    sim.run(sim.client(&mock).batch(posts(1000)).concurrency(4).all());

    let sent = mock.sent();
    assert!(sent[sent.len() - 1].at - sent[0].at < secs(6));
}

#[test]
fn failures_belong_to_the_host_whatever_the_keys() {
    let dead = "https://dead.test/";
    let mock = || serving([ok_after(ms(10))]).on(dead, [Reply::error(ErrorKind::Connect)]);

    let (sim, one_key) = (Sim::new(), mock());
    let requests = urls(dead, 100)
        .chain(urls(API, 100))
        .map(|url| Request::get(url).key("k"));
    let outcomes = sim.run(sim.client(&one_key).batch(requests).all());
    assert!(
        outcomes[100..]
            .iter()
            .all(|outcome| outcome.result.is_ok() && outcome.elapsed < secs(1))
    );

    let (sim, many_keys) = (Sim::new(), mock());
    let requests = urls(dead, 2000).map(|url| Request::get(&url).key(url));
    sim.run(sim.client(&many_keys).batch(requests).all());
    assert!(many_keys.sent().len() < 100 && sim.elapsed() < secs(10));
}

/// 2,000 hosts with three rows each, on a network that does `fault` for a while from the 1st second.
fn network_drop(fault: Reply, lasts: Duration) -> (Vec<Outcome>, Duration) {
    let sim = Sim::new();
    let down = sim.now() + secs(1)..sim.now() + secs(1) + lasts;
    let mock = Mock::new().handle("https://", move |sent| match down.contains(&sent.at) {
        true => fault.clone(),
        false => ok_after(ms(100)),
    });
    let rows = (0..6000)
        .map(|n| Request::get(format!("https://host{}.test/", n / 3)).retry(Retry::times(1)));
    (sim.run(sim.client(&mock).batch(rows).all()), sim.elapsed())
}

#[test]
fn a_network_that_drops_costs_no_row_and_only_that_time() {
    let faults = [ErrorKind::Connect, ErrorKind::Dns].map(Reply::error);
    for fault in faults.into_iter().chain([Reply::no_such_host()]) {
        let (outcomes, took) = network_drop(fault, secs(10));

        assert_eq!(successes(&outcomes), 6000);
        assert!(took < secs(22), "{took:?}");
    }
}

#[test]
fn a_network_that_stays_down_postpones_the_rest() {
    let (outcomes, took) = network_drop(Reply::no_such_host(), secs(9999));

    let errors = outcomes
        .iter()
        .filter_map(|outcome| outcome.result.as_ref().err());
    assert_eq!(
        errors.filter(|error| error.is_postponed()).count(),
        6000 - 640
    );
    assert!(took < secs(135), "{took:?}");
}

#[test]
fn a_long_run_of_dead_names_is_not_the_network() {
    let mock = serving([Reply::no_such_host().delay(ms(20))]).on(API, [ok_after(ms(20))]);
    let sim = Sim::new();
    let gone = urls("https://gone", 2000);

    let outcomes = sim.run(sim.client(&mock).batch(urls(API, 100).chain(gone)).all());

    assert!(
        outcomes[100..]
            .iter()
            .all(|outcome| kind(outcome) == Some(ErrorKind::Dns))
    );
    assert!(
        sim.elapsed() < secs(5) && mock.sent().len() < 2200,
        "{:?}",
        sim.elapsed()
    );
}

#[test]
fn an_outage_that_only_a_classifier_sees_loses_no_row() {
    let sim = Sim::new();
    let mock = outage(&sim, Reply::ok("maintenance").delay(ms(10)), secs(30));
    let is_down =
        |reply: &Response| (reply.body() == "maintenance").then_some(Verdict::Unavailable);
    let client = sim.builder(&mock).classify(is_down).build().unwrap();

    sim.run(client.batch(urls(API, 1000)).concurrency(4).try_all())
        .unwrap();
}

#[test]
fn an_outage_with_quick_and_slow_failures_is_one_outage() {
    let sim = Sim::new();
    let (down, mut dice) = (
        sim.now() + secs(1)..sim.now() + secs(60),
        fastrand::Rng::with_seed(1),
    );
    let mock = Mock::new().handle(API, move |sent| match down.contains(&sent.at) {
        true if dice.bool() => Reply::status(502).delay(ms(1)),
        true => Reply::status(504).delay(secs(3)),
        false => ok_after(ms(10)),
    });

    sim.run(
        sim.client(&mock)
            .batch(urls(API, 3000))
            .concurrency(16)
            .try_all(),
    )
    .unwrap();

    assert!(mock.sent().len() < 3000 + 120, "{}", mock.sent().len());
}

#[test]
fn a_name_that_stops_resolving_for_a_while_loses_no_row() {
    let sim = Sim::new();
    let mock = outage(&sim, Reply::no_such_host(), secs(20));

    sim.run(sim.client(&mock).batch(posts(200)).concurrency(1).try_all())
        .unwrap();
}

#[test]
fn a_batch_probes_with_the_request_of_another_only_if_that_has_no_credentials() {
    let page = Request::get("https://api.test/a");
    for (page, is_witness) in [(page.clone(), true), (page.bearer_auth("k"), false)] {
        let mock = serving([Reply::status(502)]).on("https://api.test/a", [Reply::ok("")]);
        let sim = Sim::new();
        let client = sim.client(&mock);

        sim.run(client.batch([page]).all());
        sim.run(client.batch(urls("https://api.test/b/", 10)).all());

        assert_eq!(sent_to(&mock, "https://api.test/a").len() > 1, is_witness);
        assert_eq!(sim.elapsed() < secs(5), is_witness);
    }
}
