//! A request that is sent on its own, outside any batch.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::Client;
use crate::engine::{CallId, Mailbox};
use crate::values::{Error, Request, Response};

/// A request that the engine has taken on. Dropping this cancels it, unless it has ended.
pub(super) struct Single {
    client: Client,
    mailbox: Arc<Mailbox>,
    call: Option<CallId>,
}

impl Single {
    pub(super) fn submit(client: &Client, mailbox: Arc<Mailbox>, request: Request) -> Self {
        Self {
            call: client.submit(&mailbox, 0, request),
            client: client.clone(),
            mailbox,
        }
    }

    pub(super) fn poll_result(&mut self, cx: &Context<'_>) -> Poll<Result<Response, Error>> {
        self.mailbox.consumer.register(cx.waker());
        let outcome = ready!(self.mailbox.take().map_or(Poll::Pending, Poll::Ready));
        self.call = None;
        Poll::Ready(outcome.result)
    }
}

impl Drop for Single {
    fn drop(&mut self) {
        if let Some(call) = self.call {
            self.client.engine().abandon_single(&self.mailbox, call);
        }
    }
}
