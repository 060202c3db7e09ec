//! Witnesses: requests that were once answered. If one fails when it is sent again, the trouble is
//! the server's, and not that of the request that has just failed.

use std::sync::{Arc, Weak};
use std::time::Instant;

use http::{HeaderMap, Method};

use super::Call;
use crate::engine::Mailbox;
use crate::engine::scheduler::BatchId;
use crate::values::{Request, Url};

/// A hop that was answered, kept to probe with.
#[derive(Clone)]
pub(in crate::engine) struct Witness {
    request: Request,
    url: Url,
    left_origin: bool,
    /// Its batch's, whose limits and observers it is for.
    mailbox: Weak<Mailbox>,
    is_single: bool,
    is_anonymous: bool,
    pub(in crate::engine) answered: Instant,
}

impl Call {
    /// The current hop as a witness, if sending it again is harmless and costs nothing.
    pub(in crate::engine) fn witness(
        &self,
        keeps_body: bool,
        now: Instant,
    ) -> Option<Box<Witness>> {
        let (request, details) = (&self.request, self.request.details());
        let is_free = details.cost.is_none() && details.body.is_empty() && details.upload.is_none();
        let is_safe = self.idempotent && matches!(*request.method(), Method::GET | Method::HEAD);
        // A layer may have signed or moved the request, and a probe passes through none. A reply
        // that is streamed may never end.
        let is_plain = self.transport.is_none() && self.pieces().is_none();
        (is_free && is_safe && is_plain).then(|| {
            Box::new(Witness {
                request: request.as_witness(self.hop.url().clone(), keeps_body),
                url: self.hop.url().clone(),
                left_origin: self.hop.left_origin(),
                mailbox: Arc::downgrade(&self.mailbox),
                is_single: self.mailbox.batch == BatchId::SINGLES,
                is_anonymous: details.key.is_none()
                    && self
                        .credentials(&HeaderMap::new())
                        .values()
                        .next()
                        .is_none(),
                answered: now,
            })
        })
    }

    /// Another batch's credentials and key are not this one's to use.
    pub(in crate::engine) fn may_probe_with(&self, witness: &Witness) -> bool {
        witness.is_anonymous
            || witness.mailbox.as_ptr() == Arc::as_ptr(&self.mailbox)
            || (witness.is_single && self.mailbox.batch == BatchId::SINGLES)
    }

    /// A call for a `witness`, in the batch of this one.
    pub(in crate::engine) fn probe_with(&self, witness: Witness, now: Instant) -> Box<Self> {
        let Witness { request, url, .. } = witness;
        let mut call = Self::new(self.mailbox.clone(), usize::MAX, request, url, now);
        call.is_witness = true;
        if witness.left_origin {
            call.hop.leave_origin();
        }
        call
    }
}
