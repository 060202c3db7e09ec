//! What a request stands to lose on a connection that turns out to be closed.

use http::Request;
use reqflow_core::{Exchange, RequestBody};

use crate::tcp::MAX_HELD;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stake {
    /// It can always be sent again.
    Repeatable,
    /// It can wait in its socket, and until its first byte leaves it can move to another at no cost.
    Withdrawable,
    /// It stays on the connection that it is given. Its body is too large to wait in a socket or is
    /// a stream, or else a rate would count it twice.
    Committed,
}

impl Stake {
    pub(crate) fn of(request: &Request<RequestBody>, exchange: &Exchange) -> Self {
        match request.body().as_bytes() {
            _ if exchange.is_idempotent() => Self::Repeatable,
            Some(body) if body.len() < MAX_HELD && !exchange.is_rated() => Self::Withdrawable,
            _ => Self::Committed,
        }
    }
}
