//! `Throttle`, on the virtual clock and on real threads.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::{FutureExt, join, join_all, select};
use parking_lot::Mutex;
use reqflow_core::testing::{Mock, Sim};
use reqflow_core::{BoxFuture, ErrorKind, Limits, Rate, Spawner, Throttle};

use crate::{ms, secs};

fn throttle(sim: &Sim, limits: Limits) -> Throttle {
    sim.client(&Mock::new()).throttle(limits).unwrap()
}

fn per_second(quota: u64) -> Limits {
    Limits::new().rate(Rate::per_second(quota))
}

fn assert_never_more_than(quota: usize, period: Duration, times: &[Duration]) {
    for window in times.windows(quota + 1) {
        assert!(window[quota] - window[0] >= period, "at {:?}", window[0]);
    }
}

/// A runtime whose timers all fire 2 ms late.
struct Late(Sim);

impl Spawner for Late {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.0.spawn(task);
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.0.spawn_blocking(job);
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        self.0.sleep_until(deadline + ms(2))
    }

    fn now(&self) -> Instant {
        self.0.now()
    }
}

#[test]
fn a_plain_loop_uses_the_rate_and_never_exceeds_it_though_timers_are_late() {
    for quota in [1, 7, 500, 20_000] {
        let sim = Sim::new();
        let throttle = Throttle::with_spawner(per_second(quota), Late(sim.clone())).unwrap();

        let times: Vec<_> = (0..=3 * quota)
            .map(|_| sim.run(throttle.call(|| async { sim.elapsed() })))
            .collect();

        assert_never_more_than(quota as usize, secs(1), &times);
        assert!(sim.elapsed() < secs(3).div_f64(0.97), "at {quota} a second");
    }
}

#[test]
fn several_rates_all_hold() {
    let sim = Sim::new();
    let limits = per_second(10).rate(Rate::per_minute(30).burst(30));
    let throttle = throttle(&sim, limits);

    let calls = (0..70).map(|_| throttle.call(|| async { sim.elapsed() }));
    let times = sim.run(join_all(calls));

    assert_never_more_than(10, secs(1), &times);
    assert_never_more_than(30, secs(60), &times);
    assert!(times[29] < secs(3));
}

#[test]
fn a_slot_is_held_until_the_call_ends() {
    let sim = Sim::new();
    let throttle = throttle(&sim, Limits::new().concurrency(3));

    sim.run(join_all(
        (0..9).map(|_| throttle.call(|| sim.sleep(secs(1)))),
    ));

    assert_eq!(sim.elapsed(), secs(3));
}

#[test]
fn a_cheap_call_does_not_overtake_a_dear_one() {
    let sim = Sim::new();
    let throttle = throttle(&sim, Limits::new().rate(Rate::per_second(100).weighted()));
    let order = Mutex::new(Vec::new());

    sim.run(join_all([50, 100, 1, 2].map(async |cost| {
        let _permit = throttle.acquire(cost).await.unwrap();
        order.lock().push((cost, sim.elapsed().as_secs()));
    })));

    assert_eq!(*order.lock(), [(50, 0), (100, 1), (1, 2), (2, 2)]);
}

#[test]
fn a_caller_that_gives_up_takes_nothing_and_the_next_moves_up() {
    let sim = Sim::new();
    let throttle = throttle(&sim, per_second(1).concurrency(1));
    sim.run(throttle.call(|| async {}));

    let impatient = select(throttle.acquire(1).boxed(), sim.sleep(ms(500))).map(drop);
    let patient = throttle.call(|| async { sim.elapsed() });
    let ((), admitted) = sim.run(join(impatient, patient));

    assert_eq!(admitted, ms(1010));
}

#[test]
fn new_limits_reach_those_who_wait() {
    let sim = Sim::new();
    let throttle = throttle(&sim, Limits::new().rate(Rate::per_hour(1)));

    let calls = join_all((0..3).map(|_| throttle.call(|| async {})));
    let lift = sim
        .sleep(secs(5))
        .map(|()| throttle.set_limits(Limits::new().no_rate()).unwrap());
    sim.run(join(calls, lift));

    assert_eq!(sim.elapsed(), secs(5));
}

#[test]
fn what_could_never_pass_is_refused() {
    assert!(Throttle::new(Limits::new().concurrency(0)).is_err());
    let throttle = Throttle::new(Limits::new().rate(Rate::per_second(10).weighted())).unwrap();
    assert!(throttle.set_limits(per_second(0)).is_err());

    let error = throttle.acquire_blocking(11).unwrap_err();

    assert_eq!(error.kind(), ErrorKind::InvalidRequest);
    assert!(throttle.acquire_blocking(10).is_ok());
}

#[test]
fn a_call_that_panics_gives_its_slot_back() {
    let throttle = Throttle::new(Limits::new().concurrency(1)).unwrap();

    let clone = throttle.clone();
    let doomed = thread::spawn(move || clone.call_blocking(|| panic!("on purpose")));

    assert!(doomed.join().is_err());
    assert!(throttle.acquire(1).now_or_never().is_some());
}

#[test]
fn threads_and_tasks_share_the_limits() {
    let started = Instant::now();
    let limits = Limits::new().concurrency(2).rate(Rate::new(20, ms(50)));
    let throttle = Throttle::new(limits).unwrap();
    let (running, times) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let work = || {
        assert!(running.fetch_add(1, SeqCst) < 2);
        times.lock().push(started.elapsed());
        thread::sleep(ms(4));
        running.fetch_sub(1, SeqCst);
    };

    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..15).for_each(|_| throttle.call_blocking(work)));
            scope.spawn(|| {
                let calls = (0..15).map(|_| throttle.call(|| async { work() }));
                futures_executor::block_on(join_all(calls));
            });
        }
    });

    // A thread can be held up after its turn, so only lower bounds are certain.
    let mut times = times.into_inner();
    times.sort();
    assert_eq!(times.len(), 90);
    assert!((0..90).all(|call| times[call] >= ms(50) * call as u32 / 20));
}
