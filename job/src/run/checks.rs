//! What each attempt has to pass before it is sent.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use reqflow_core::{Error, Request};

use super::guard::{Guard, Wait};
use super::handle::Handle;
use super::ledger::Ledger;
use crate::error::ErrorKind;
use crate::lane::Place;
use crate::row::Row;
use crate::secrets::Token;

/// A job has each only if its settings call for it.
pub(super) struct Checks {
    pub token: Option<Arc<Token>>,
    pub ledger: Option<Arc<Ledger>>,
    pub guard: Option<Arc<Guard>>,
    pub handle: Handle,
}

impl Checks {
    /// What the attempt has to wait for: a fresh token, room in the budget, and then the journal.
    pub(super) fn before_send(self: &Arc<Self>, request: &Request) -> Option<Wait> {
        let place = request.data_ref::<Row>().and_then(|row| row.place.as_ref());
        place.into_iter().for_each(Place::leave);
        // Most jobs have neither, and so need no future and no copy of the request.
        if self.token.is_none() && self.ledger.is_none() {
            return self.journal(request);
        }
        Some(self.clone().pass_all(request.clone()).boxed())
    }

    async fn pass_all(self: Arc<Self>, request: Request) -> Result<(), Error> {
        if let Some(token) = &self.token
            && let Err(cause) = token.ready().await
        {
            self.handle.fail(ErrorKind::Token.because(cause));
            let kind = reqflow_core::ErrorKind::Cancelled;
            return Err(Error::new(kind, "there is no token"));
        }
        if let Some(ledger) = &self.ledger {
            ledger.admit(&request).await?;
        }
        let journalled = OptionFuture::from(self.journal(&request)).await;
        journalled.unwrap_or(Ok(()))
    }

    fn journal(&self, request: &Request) -> Option<Wait> {
        self.guard.as_ref()?.before_send(request)
    }
}
