//! Sends millions of requests to failing servers, on every pair, and checks that nothing was lost,
//! doubled or leaked. Then it plays the [`scenes`]. It runs on Linux.

mod chaos;
mod ledger;
mod scenes;
mod traffic;

use std::alloc::System;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use cap::Cap;
use reqflow::Retry;
use reqflow_tests::{Pair, Rig, Usage, wait_until};

use crate::chaos::Chaos;
use crate::ledger::Ledger;

/// Counts Rust's heap exactly. Only resident memory, which is noisier, also shows libcurl's.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const USAGE: &str = "usage: soak [REQUESTS | chaos REQUESTS | scenes [PART OF A NAME]]";
const MIB: f64 = (1 << 20) as f64;
/// What may stay on the heap once a pair is gone: the runtimes' global tables never shrink.
const HEAP_SLACK: usize = 1 << 20;
/// How far resident memory may rise after the first fifth of a pair's requests.
const MEMORY_SLACK: usize = 24 << 20;

fn main() -> Result<()> {
    let pairs = [
        Pair::hyper_tokio_threads(),
        Pair::hyper_smol(),
        Pair::isahc_tokio(),
        Pair::isahc_smol(),
    ];
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let (requests, filter) = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [] => (Some("5000000"), Some("")),
        ["scenes"] => (None, Some("")),
        ["scenes", filter] => (None, Some(filter)),
        ["chaos", count] => (Some(count), None),
        [count] => (Some(count), Some("")),
        _ => bail!(USAGE),
    };
    if let Some(requests) = requests {
        soak_each(pairs, requests.parse().context(USAGE)?)?;
    }
    if let Some(filter) = filter {
        play_each(pairs, filter)?;
    }
    println!("passed");
    Ok(())
}

/// Has each pair play the scenes whose names contain `filter`.
fn play_each(pairs: [Pair; 4], filter: &str) -> Result<()> {
    let mut failures = 0;
    for pair in pairs {
        println!("scenes for {:?} on {:?}", pair.transport, pair.runtime);
        failures += scenes::play(pair, filter)?;
    }
    ensure!(failures == 0, "{failures} of the scenes failed");
    Ok(())
}

/// Splits `requests` over the pairs, and checks that each leaves nothing behind.
fn soak_each(pairs: [Pair; 4], requests: usize) -> Result<()> {
    let share = requests.div_ceil(pairs.len());
    ensure!(share >= 5000, "a soak needs at least 20000 requests");

    // Some threads, files and tables are made once for each process, on first use.
    for pair in pairs {
        soak(pair, 500)?;
    }
    // Idle blocking threads leave after half a second.
    thread::sleep(Duration::from_secs(2));
    let (before, heap_before) = (Usage::now(), HEAP.allocated());
    println!("before: {}", holdings());

    let mut failures = 0;
    for pair in pairs {
        println!("{:?} on {:?}", pair.transport, pair.runtime);
        match soak(pair, share) {
            Ok(report) => println!("{report}"),
            Err(error) => {
                println!("{error:#}\n  FAILED");
                failures += 1;
            }
        }
        wait_until("the files are closed", || {
            Usage::now().files <= before.files
        });
        wait_until("the threads end", || Usage::now().threads <= before.threads);
        println!("  after: {}", holdings());
        ensure!(
            HEAP.allocated() <= heap_before + HEAP_SLACK,
            "the heap did not come back"
        );
    }
    ensure!(failures == 0, "{failures} of the pairs failed");
    Ok(())
}

/// Runs `requests` through one client, drops it, and reports what happened.
fn soak(pair: Pair, requests: usize) -> Result<String> {
    let ledger = Arc::new(Ledger::new(requests));
    let mut chaos = Chaos::start(&ledger);
    let urls = chaos.urls();
    let rig = Rig::start(pair);
    let client = scenes::builder(&rig)
        .timeout(Duration::from_secs(1))
        .retry(Retry::default().backoff(Duration::from_millis(20), Duration::from_secs(1)))
        .observe(ledger.clone())
        .build()?;

    let started = Instant::now();
    let (mut memory, mut heap) = (Vec::new(), Vec::new());
    for fifth in 1..=5 {
        chaos.while_restarting(|| traffic::run(&client, &urls, &ledger, requests * fifth / 5))?;
        memory.push(Usage::now().memory);
        heap.push(HEAP.allocated());
    }
    let seconds = started.elapsed().as_secs_f64();

    wait_until("the client is idle", || {
        let stats = client.stats();
        stats.in_flight == 0 && stats.waiting == 0
    });
    let stats = client.stats();
    drop(client);
    wait_until("the client's tasks end", || rig.tasks() == 0);
    wait_until("its connections close", || chaos.open_connections() == 0);

    let mebibytes = |samples: &[usize]| Vec::from_iter(samples.iter().map(|bytes| bytes >> 20));
    let report = format!(
        "  {requests} requests in {seconds:.0} s: {} succeeded, {} attempts, errors {:?}\n  \
         faults: {chaos}\n  MiB after each fifth: heap {:?}, resident {:?}",
        stats.succeeded,
        stats.attempts,
        stats.errors,
        mebibytes(&heap),
        mebibytes(&memory),
    );
    ledger.audit().with_context(|| report.clone())?;
    ensure!(
        memory[4] <= memory[0] + MEMORY_SLACK,
        "memory grew:\n{report}"
    );
    Ok(report)
}

fn holdings() -> String {
    let usage = Usage::now();
    format!(
        "{:.2} MiB of heap, {:.0} MiB resident, {} files, {} threads",
        HEAP.allocated() as f64 / MIB,
        usage.memory as f64 / MIB,
        usage.files,
        usage.threads,
    )
}
