//! The same promises when tasks really run at once. A lost wake-up shows here as a hang.

use std::thread;

use futures_executor::{block_on, block_on_stream};
use futures_util::FutureExt;

use crate::support::*;

/// Gives every task a thread of its own.
struct Threads;

impl Spawner for Threads {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        thread::spawn(|| block_on(task));
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        thread::spawn(job);
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        futures_timer::Delay::new(deadline.saturating_duration_since(Instant::now())).boxed()
    }

    fn now(&self) -> Instant {
        Instant::now()
    }
}

/// Runs a small batch that is finished, stopped or dropped, and some single requests beside it.
fn round(client: &Client, dice: &mut fastrand::Rng) {
    let hosts: Vec<_> = (0..12)
        .map(|_| format!("https://host{}/", dice.u8(..3)))
        .collect();
    let mut taken = 0;
    let batch = client.batch(hosts.iter().inspect(|_| taken += 1));
    let outcomes = batch.concurrency(dice.usize(1..5)).stream_ordered();
    let handle = outcomes.handle();
    let mut indices = block_on_stream(outcomes).map(|outcome| outcome.index);
    let mut seen: Vec<_> = indices.by_ref().take(dice.usize(..12)).collect();

    drop(client.send(API).now_or_never());
    block_on(client.send(API)).unwrap();
    match dice.u8(..3) {
        0 => return,
        1 => handle.stop(),
        _ => {}
    }

    seen.extend(indices);
    assert_eq!(seen, (0..taken).collect::<Vec<_>>());
}

#[test]
fn callers_on_many_threads_get_every_outcome_within_the_limits() {
    let mut dice = fastrand::Rng::with_seed(1);
    let mock = Mock::new().handle("https://", move |_| {
        let reply = Reply::status(if dice.u8(..10) == 0 { 500 } else { 200 });
        reply.delay(Duration::from_micros(dice.u64(..2) * 100))
    });
    let client = Client::builder(mock.clone(), Threads)
        .limits(Limits::new().concurrency(6))
        .per_host(Limits::new().concurrency(2))
        .retry(Retry::custom(|_, _| Some(Duration::from_micros(100))))
        .build()
        .unwrap();

    thread::scope(|scope| {
        for seed in 0..4 {
            let (client, mut dice) = (&client, fastrand::Rng::with_seed(seed));
            scope.spawn(move || (0..50).for_each(|_| round(client, &mut dice)));
        }
    });

    assert!(peak(&mock.sent()) <= 6 && peak(&sent_to(&mock, "https://host0/")) <= 2);
    assert_eq!(client.stats().waiting, 0);
}
