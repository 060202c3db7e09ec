//! The threads that read, so that a silent input never blocks the runtime.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{io, thread};

use anyhow::{Result, anyhow};
use reqflow_core::Request;
use reqflow_core::handoff::{self, Receiver};

use super::dispatch::{CHUNK, Dispatcher, Lanes};
use super::feed::Feed;
use super::grouping::Grouper;
use super::handle::Handle;
use crate::error::ErrorKind;
use crate::input::Input;

/// Starts reading, and returns the rows' requests, each with its [`Row`](crate::row::Row) as data.
///
/// Nothing waits for the threads, since one may be stuck in a read when the run ends.
pub(super) fn start(
    feed: Arc<Feed>,
    mut input: Input,
    lanes: Lanes,
    grouper: Option<Grouper>,
    handle: Handle,
) -> io::Result<Receiver<Request>> {
    let (sender, requests) = handoff::channel(CHUNK.0, CHUNK.1);
    // `sender` outlives the work, so that a failure cannot pass for the end of the input.
    thread::Builder::new().name("input".into()).spawn(move || {
        let (dispatcher, drained) = Dispatcher::new(&feed, &sender, lanes, input.can_stall());
        thread::scope(|scope| {
            stop_if_it_fails(&handle, || {
                let refill = || stop_if_it_fails(&handle, || dispatcher.refill(drained));
                thread::Builder::new()
                    .name("refill".into())
                    .spawn_scoped(scope, refill)?;
                if let Some(count) = read(&feed, &mut input, grouper, &dispatcher)? {
                    handle.set_rows_to_do(count);
                }
                Ok(())
            });
            dispatcher.finish();
        });
    })?;
    Ok(requests)
}

/// Offers each row that is to be done. Gives their count, if it got to the end of the input.
fn read(
    feed: &Feed,
    input: &mut Input,
    mut grouper: Option<Grouper>,
    dispatcher: &Dispatcher<'_>,
) -> Result<Option<u64>> {
    let release =
        |grouper: &mut Grouper| grouper.release(|row| dispatcher.offer(feed.plan(row), row));
    let mut count = 0;
    let is_read = feed.run(input, |planned, row| {
        count += 1;
        if let Some(grouper) = &mut grouper
            && grouper.hold(row, &planned.request)
        {
            return !grouper.is_full() || release(grouper);
        }
        dispatcher.offer(planned, row)
    })?;
    let is_offered = grouper.as_mut().is_none_or(release);
    Ok((is_read && is_offered).then_some(count))
}

fn stop_if_it_fails(handle: &Handle, work: impl FnOnce() -> Result<()>) {
    let ended = catch_unwind(AssertUnwindSafe(work));
    if let Err(cause) = ended.unwrap_or_else(|_| Err(anyhow!("reading the input failed"))) {
        handle.fail(ErrorKind::Input.because(cause));
    }
}
