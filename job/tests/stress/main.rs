//! Jobs on input that is made up at random, damaged or huge, with a small heap.

mod journal;
mod memory;
mod pointers;

use std::alloc::System;
use std::time::Duration;

use cap::Cap;
use proptest::test_runner::{Config, RngSeed};
use reqflow_core::Client;
use reqflow_core::testing::Mock;
use reqflow_job::{Error, Job, Report};
use reqflow_runtime_smol::Smol;

/// The tests abort if they need more, all together.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, 64 << 20);

const API: &str = "https://api.test/";

/// Runs `job` to its end, and panics if it has none.
fn run(job: Job, mock: &Mock) -> Result<Report, Error> {
    let client = Client::builder(mock.clone(), Smol::new()).build().unwrap();
    smol::block_on(smol::future::or(job.run(&client), async {
        smol::Timer::after(Duration::from_secs(120)).await;
        panic!("the job hangs")
    }))
}

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
