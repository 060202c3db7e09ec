//! The thread that reads, so that a silent input never blocks the runtime.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use reqflow::{Client, Limits, Request, Scope};

use super::feed::Feed;
use super::handoff::{Requests, handoff};
use super::stop::{Cause, Stop};
use crate::console::say;
use crate::input::Input;
use crate::report::Tally;
use crate::settings::{PER_HOST, Pace};

/// Starts the thread. Nothing waits for it, since it may be stuck in a read when the run ends.
pub(super) fn start(
    feed: Feed,
    mut input: Input,
    client: &Client,
    pace: &Pace,
    tally: &Tally,
    stop: &Arc<Stop>,
) -> io::Result<Requests> {
    let (sender, requests) = handoff(input.can_stall());
    let mut lone_host = pace.per_host.is_none().then(LoneHost::default);
    let mut rest = feed
        .since_earlier_run()
        .map(|since| pace.rest.saturating_sub(since));
    let (client, counters, stop) = (client.clone(), tally.counters(), stop.clone());
    std::thread::Builder::new()
        .name("input".into())
        .spawn(move || {
            let (mut count, mut is_wanted) = (0, true);
            let read = catch_unwind(AssertUnwindSafe(|| {
                feed.run(&mut input, |request, row, _| {
                    if lone_host
                        .take_if(|lone| lone.is_joined_by(&request))
                        .is_some()
                    {
                        let capped =
                            client.set_limits(Scope::EachHost, Limits::new().concurrency(PER_HOST));
                        capped.expect("the default cap is a valid limit");
                    }
                    if let Some(rest) = rest.take() {
                        wait_for_rates(rest);
                    }
                    count += 1;
                    let bytes = row.text.len() + request.get_body().len();
                    is_wanted = sender.send(request, bytes);
                    is_wanted
                })
            }));
            // `sender` outlives this, so that a failure cannot pass for the end of the input.
            match read.unwrap_or_else(|_| Err(anyhow!("reading the input failed"))) {
                Ok(()) if is_wanted => counters.set_total(count),
                Ok(()) => {}
                Err(error) => stop.because(Cause::Error(error)),
            }
        })?;
    Ok(requests)
}

/// Keeps a restart from spending what the earlier run has just spent.
fn wait_for_rates(rest: Duration) {
    if let seconds @ 2.. = rest.as_secs() {
        say(format_args!(
            "waiting {seconds}s, so that the rates hold across the restart"
        ));
    }
    std::thread::sleep(rest);
}

/// The only host so far, which may have every slot until another appears.
#[derive(Default)]
struct LoneHost(Option<(String, u16)>);

impl LoneHost {
    fn is_joined_by(&mut self, request: &Request) -> bool {
        request.host().is_some_and(|host| {
            let (name, port) = self.0.get_or_insert_with(|| (host.name.into(), host.port));
            (name.as_str(), *port) != (host.name, host.port)
        })
    }
}
