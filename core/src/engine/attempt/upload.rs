//! What an attempt does differently when its request's body is streamed.

use super::{Ending, Failure, Remedy, Runner};
use crate::engine::call::Call;
use crate::seams::Outgoing;
use crate::values::Upload;

impl Runner {
    /// Readies the body, so that one that cannot be read fails its request unsent.
    pub(super) async fn open_upload(
        &mut self,
        call: &Call,
        pieces: &[Upload],
    ) -> Result<(), Failure> {
        self.mark_unsent(call);
        let spawner = self.engine.spawner.clone();
        let outgoing = self.before_sending(call, Outgoing::open(pieces, &spawner));
        self.watch.upload = Some(outgoing.await?);
        Ok(())
    }

    /// Corrects `ending` by what became of the upload, which the transport cannot know.
    pub(super) fn close_upload(&mut self, upload: &Outgoing, ending: Ending) -> Ending {
        let progress = upload.progress();
        self.seen.bytes_sent = progress.bytes;
        match (progress.error, ending) {
            (Some(error), _) => {
                // Whatever the server made of half a body says nothing about the server.
                self.seen.reading = None;
                self.failed(Failure::new(error, Remedy::Stop))
            }
            (None, Ending::Failed(failure)) if upload.is_spent() => {
                Ending::Failed(Failure::new(failure.error, Remedy::Stop))
            }
            (None, ending) => ending,
        }
    }
}
