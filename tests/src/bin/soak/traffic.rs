//! Batches side by side, some of which are stopped or dropped midway.

use std::collections::HashSet;
use std::time::Duration;
use std::{iter, thread};

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use reqflow::{Client, Request};
use smol::future::FutureExt;
use smol::stream::StreamExt;

use crate::ledger::{Ledger, is_post, number_of};

const LANES: usize = 4;
const BATCH: usize = 4000;

/// Sends batches until the ledger has issued `end` requests.
pub(crate) fn run(client: &Client, urls: &[String], ledger: &Ledger, end: usize) -> Result<()> {
    let lane = || {
        while ledger.issued() < end {
            let numbers = iter::from_fn(|| ledger.issue(end)).take(BATCH);
            smol::block_on(batch(client, urls, numbers).or(async {
                smol::Timer::after(Duration::from_secs(90)).await;
                Err(anyhow!("a batch hung: {:?}", client.stats()))
            }))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let lanes = [(); LANES].map(|()| scope.spawn(lane));
        let mut results = lanes.into_iter().map(|lane| lane.join());
        results.try_for_each(|result| result.map_err(|_| anyhow!("a batch panicked"))?)
    })
}

async fn batch(
    client: &Client,
    urls: &[String],
    numbers: impl Iterator<Item = usize> + Send,
) -> Result<()> {
    let owed = Mutex::new(HashSet::new());
    let batch = client.batch(numbers.map(|number| {
        owed.lock().insert(number);
        request(&urls[number % urls.len()], number)
    }));
    let mut outcomes = if fastrand::u8(..4) == 0 {
        batch.stream_ordered()
    } else {
        batch.stream()
    };
    // One batch in five is cut short.
    let cut_at = fastrand::usize(..BATCH * 5);
    let mut seen = 0;
    while let Some(outcome) = outcomes.next().await {
        let number = number_of(&outcome);
        ensure!(
            owed.lock().remove(&number),
            "request {number} came back twice"
        );
        seen += 1;
        if seen == cut_at {
            if fastrand::bool() {
                return Ok(());
            }
            outcomes.stop();
        }
    }
    let owed = owed.lock();
    ensure!(owed.is_empty(), "these requests never came back: {owed:?}");
    Ok(())
}

fn request(server: &str, number: usize) -> Request {
    let url = format!("{server}/{number}");
    let request = match (is_post(number), number.is_multiple_of(5)) {
        (false, _) => Request::get(url),
        (true, false) => Request::post(url).body("pay"),
        (true, true) => Request::post(url),
    };
    request.data(number)
}
