//! What a rate of costs lets through, on the virtual clock.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use reqflow_core::testing::{Mock, Reply, Sim};
use reqflow_core::{Limits, Rate, Scope};
use reqflow_job::{Job, Settings, Source};
use serde_json::json;

const CALLS: u64 = 4500;
const TOKENS_A_MINUTE: u64 = 300_000;

/// The share of the quota that calls get which reserve 4,096 tokens and use 200.
fn share_of_quota(cost_from: Option<&str>, latency: Duration) -> f64 {
    let reply = Reply::json(&json!({ "usage": { "total_tokens": 200 } })).delay(latency);
    let (sim, rate) = (Sim::new(), Rate::per_minute(TOKENS_A_MINUTE).weighted());
    let builder = sim.builder(&Mock::new().on("https://", [reply]));
    let client = builder.limits(Limits::new().rate(rate)).build().unwrap();
    let settings = Settings {
        url: Some("https://llm.test/".into()),
        json: Some("{{n}}".into()),
        cost: Some("4096".into()),
        cost_from: cost_from.map(|pointer| pointer.parse().unwrap()),
        rates: vec![(Scope::Client, rate)],
        ..Settings::default()
    };
    let rows = Source::values((0..CALLS).map(|n| json!({ "n": n })));
    let run = Job::new(rows, settings).unwrap().open().unwrap();
    let (handle, mut sending) = (run.handle(), pin!(run.send(&client)));
    let report = sim.run(poll_fn(|cx| {
        let poll = sending.as_mut().poll(cx);
        // The clock must stand still while the job waits for its thread to begin or end the input.
        let progress = handle.progress();
        if progress.total.is_none() || progress.done == CALLS {
            std::thread::yield_now();
            cx.waker().wake_by_ref();
        }
        poll
    }));
    assert_eq!(report.unwrap().done, CALLS);
    (CALLS * 200) as f64 / TOKENS_A_MINUTE as f64 / (sim.elapsed().as_secs_f64() / 60.0)
}

#[test]
fn calls_get_the_throughput_that_their_true_cost_allows() {
    assert!(share_of_quota(None, Duration::from_millis(250)) < 0.05);
    // An estimate counts in full while its call is in flight.
    for (milliseconds, least) in [(250, 0.9), (1000, 0.72), (5000, 0.36)] {
        let latency = Duration::from_millis(milliseconds);
        let share = share_of_quota(Some("/usage/total_tokens"), latency);
        assert!((least..=1.0).contains(&share), "{latency:?}: {share}");
    }
}
