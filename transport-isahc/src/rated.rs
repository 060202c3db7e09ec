//! When a request without a body is written, which a rate must know and isahc does not say.
//!
//! libcurl writes a request as soon as it has a connection, and gives up if it has none within the
//! connect timeout. After that time, the request has been written or never will be. So one that is
//! likely to find an open connection is first tried with next to no time for making another.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use reqflow_core::http::Request;
use reqflow_core::{ErrorKind, RequestBody, TransportError};

use crate::call::{Call, Sent};

/// The least connect timeout that libcurl, which counts whole milliseconds, cannot round away.
const AT_ONCE: Duration = Duration::from_millis(2);

/// Time for libcurl's thread to take a request up, and to tell that it has run out of time.
const SLACK: Duration = Duration::from_millis(8);

/// Sends `request`, and reports its writing no sooner than that has happened.
pub(crate) async fn send(call: &Call<'_>, request: Request<RequestBody>) -> Sent {
    if call.visit.expects_connection {
        match send_within(call, request.clone(), AT_ONCE).await {
            (Err(error), is_counted) if error.kind() == ErrorKind::Connect => {
                if is_counted {
                    // Only the client can give it another place in its rates.
                    let why = "the connection that the request was to use has closed";
                    return Err(TransportError::undelivered(why).unproven());
                }
            }
            (sent, _) => return sent,
        }
    }
    let (sent, _) = send_within(call, request, call.settings.connect_timeout).await;
    sent
}

/// Also says whether the request has been reported as written.
async fn send_within(
    call: &Call<'_>,
    request: Request<RequestBody>,
    connect_timeout: Duration,
) -> (Sent, bool) {
    let clock = call.exchange.spawner();
    let certain = clock.sleep_until(clock.now() + connect_timeout + SLACK);
    match select(pin!(call.send(request, connect_timeout)), certain).await {
        Either::Left((Err(error), _)) => (Err(error), false),
        Either::Left((Ok(reply), _)) => {
            call.exchange.writing();
            (Ok(reply), true)
        }
        Either::Right(((), sending)) => {
            call.exchange.writing();
            (sending.await, true)
        }
    }
}
