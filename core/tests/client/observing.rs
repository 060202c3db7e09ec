//! Observers and stats.

use std::sync::{Arc, Mutex};

use crate::support::*;

#[derive(Default)]
struct Diary(Mutex<Vec<String>>);

impl Observer for Diary {
    fn attempt(&self, attempt: &Attempt<'_>) {
        let Attempt {
            number,
            method,
            url,
            ..
        } = attempt;
        let status = attempt.status.map(|status| status.as_u16());
        self.0
            .lock()
            .unwrap()
            .push(format!("{number} {method} {url} {status:?}"));
    }

    fn outcome(&self, outcome: &Outcome) {
        self.0
            .lock()
            .unwrap()
            .push(format!("done after {}", outcome.attempts));
        panic!("which must not matter");
    }
}

#[test]
fn an_observer_hears_of_each_hop_and_then_of_the_outcome() {
    let mock = serving([
        Reply::error(ErrorKind::Connect),
        Reply::redirect(303, "/next"),
        Reply::ok(""),
    ]);
    let (sim, diary) = (Sim::new(), Arc::new(Diary::default()));
    let client = sim.client(&mock);

    sim.run(
        client
            .batch([Request::post(API)])
            .observe(diary.clone())
            .try_all(),
    )
    .unwrap();
    sim.run(client.send("https://api.test/not-in-the-batch"))
        .unwrap();

    let expected = [
        "1 POST https://api.test/ None",
        "2 POST https://api.test/ Some(303)",
        "2 GET https://api.test/next Some(200)",
        "done after 2",
    ];
    assert_eq!(*diary.0.lock().unwrap(), expected);
}

#[test]
fn stats_count_attempts_outcomes_bytes_and_times() {
    let mock = serving([
        Reply::status(429),
        Reply::status(404),
        Reply::ok("12345").delay(ms(100)),
    ]);
    let sim = Sim::new();
    let client = sim.client(&mock);

    sim.run(client.batch(vec![Request::post(API).body("ab"); 3]).all());

    let stats = client.stats();
    assert_eq!(
        (stats.succeeded, stats.failed, stats.attempts, stats.retries),
        (2, 1, 4, 1)
    );
    assert_eq!(
        (
            stats.statuses[&StatusCode::OK],
            stats.errors[&ErrorKind::Status]
        ),
        (2, 1)
    );
    assert_eq!(
        (
            stats.bytes_sent,
            stats.bytes_received,
            stats.throttled_share()
        ),
        (8, 10, 0.25)
    );
    assert!(stats.reply_time.percentile(99.0).abs_diff(ms(100)) <= ms(1));
    assert_eq!(stats.reply_time.count_between(ms(50), ms(150)), 2);
}

#[test]
fn stats_name_the_limit_that_held_the_work_back() {
    let (two, slow) = (
        Limits::new().concurrency(2),
        Limits::new().rate(Rate::per_second(5)),
    );
    let cases = [
        (
            Scope::Client,
            two.clone(),
            Bottleneck::Concurrency(Level::Client),
        ),
        (Scope::EachHost, two, Bottleneck::Concurrency(Level::Host)),
        (Scope::Client, slow.clone(), Bottleneck::Rate(Level::Client)),
        (Scope::EachHost, slow, Bottleneck::Rate(Level::Host)),
        (
            Scope::EachHost,
            Limits::new(),
            Bottleneck::Concurrency(Level::Batch),
        ),
    ];
    for (scope, limits, expected) in cases {
        let sim = Sim::new();
        let client = sim
            .builder(&serving([ok_after(ms(100))]))
            .scope(scope, limits)
            .build()
            .unwrap();

        sim.run(client.batch(urls(API, 300)).all());

        assert_eq!(client.stats().main_bottleneck(), Some(expected));
    }
}

#[test]
fn each_attempt_waits_for_the_hook_with_its_timeout_stopped() {
    let mock = serving([Reply::error(ErrorKind::Connect), ok_after(ms(500))]);
    let sim = Sim::new();
    let client = sim.client(&mock);
    let (clock, seen) = (client.spawner().clone(), Arc::new(Mutex::new(Vec::new())));
    let hook = {
        let seen = seen.clone();
        move |request: &Request| {
            let data = (request.data_ref::<u8>(), request.data_ref::<char>());
            seen.lock().unwrap().push(format!("{data:?}"));
            let wait = clock.sleep_until(clock.now() + secs(5));
            Some(async {
                wait.await;
                Ok(())
            })
        }
    };
    let request = Request::post(API).timeout(secs(1));
    let request = request.data(1_u8).data('a').data(2_u8);
    let outcomes = sim.run(client.batch([request]).before_send(hook).all());
    assert_eq!(successes(&outcomes), 1);
    assert_eq!(*seen.lock().unwrap(), ["(Some(2), Some('a'))"; 2]);
    assert!(outcomes[0].elapsed > secs(10));
}

#[test]
fn a_hook_that_fails_leaves_its_request_unsent() {
    let (mock, sim) = (serving([Reply::ok("")]), Sim::new());
    let refuse = |request: &Request| {
        let refusal = async { Err(Error::new(ErrorKind::Cancelled, "no room")) };
        request.url().ends_with('1').then_some(refusal)
    };
    let batch = sim.client(&mock).batch(urls(API, 2).map(Request::post));
    let outcomes = sim.run(batch.concurrency(1).before_send(refuse).all());
    let error = outcomes[1].result.as_ref().unwrap_err();
    assert_eq!(error.to_string(), "no room");
    assert!(!error.may_have_run());
    assert_eq!((successes(&outcomes), mock.sent().len()), (1, 1));
}

#[test]
fn an_observer_with_a_weak_handle_steers_its_client_and_lets_it_end() {
    #[derive(Default)]
    struct Brake(std::sync::OnceLock<WeakClient>);

    impl Observer for Brake {
        fn outcome(&self, _: &Outcome) {
            let client = self.0.get().and_then(WeakClient::upgrade).unwrap();
            client
                .set_limits(Scope::Client, Limits::new().concurrency(1))
                .unwrap();
        }
    }

    let (sim, mock, brake) = (
        Sim::new(),
        serving([ok_after(ms(1))]),
        Arc::new(Brake::default()),
    );
    let client = sim.builder(&mock).observe(brake.clone()).build().unwrap();
    let weak = brake.0.get_or_init(|| client.downgrade());

    sim.run(client.send(API)).unwrap();
    sim.run(client.batch(urls(API, 5)).all());
    sim.run(async { drop(client) });

    assert_eq!(peak(&mock.sent()), 1);
    assert!(weak.upgrade().is_none());
    assert_eq!((sim.tasks(), Arc::strong_count(&brake)), (0, 1));
}
