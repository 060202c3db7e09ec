//! Handing a reply to its caller as it arrives: the head, then one chunk at a time.

use std::future::poll_fn;

use bytes::Bytes;
use futures_channel::mpsc;

use super::receive::{NO_END, open};
use super::{Failure, Remedy, Runner};
use crate::engine::call::Call;
use crate::seams::Body;
use crate::values::{Error, Response};

/// A piece of a streamed reply.
pub(crate) enum Piece {
    Head(Response),
    Chunk(Bytes),
}

impl Runner {
    /// Rules on `head` alone and, if it is accepted, passes it and `body` to `caller`.
    pub(super) async fn forward(
        &mut self,
        call: &Call,
        mut head: Response,
        body: Body,
        mut caller: mpsc::Sender<Piece>,
    ) -> Result<Response, Failure> {
        let decodes = self.decodes(call, &head);
        let (mut body, _) = open(call, &mut head, body, u64::MAX, decodes)?;
        let head = self.rule(call, head)?;
        let forwarding = async {
            self.hand_over(call, Piece::Head(head.clone()), &mut caller)
                .await?;
            while let Some(chunk) = self.next_chunk(call, &mut body, u64::MAX).await? {
                if !chunk.is_empty() {
                    self.hand_over(call, Piece::Chunk(chunk), &mut caller)
                        .await?;
                }
            }
            Ok(())
        };
        // The caller may have acted on what it has, so no other reply can take this one's place.
        let stop = |failure: Failure| Failure::new(failure.error, Remedy::Stop);
        forwarding.await.map_err(stop)?;
        Ok(head)
    }

    /// Waits until the caller has taken `piece`, so that nothing piles up and the outcome is last.
    /// The timeout then starts again.
    async fn hand_over(
        &mut self,
        call: &Call,
        piece: Piece,
        caller: &mut mpsc::Sender<Piece>,
    ) -> Result<(), Failure> {
        let taken = async {
            caller.start_send(piece)?;
            poll_fn(|cx| caller.poll_ready(cx)).await
        };
        let taken = self.watch.guard_untimed(call, taken).await;
        self.watch.restart();
        let taken = taken.map_err(|interrupt| interrupt.failure(NO_END))?;
        taken.map_err(|_| Failure::new(Error::stopped(), Remedy::Stop))
    }
}
