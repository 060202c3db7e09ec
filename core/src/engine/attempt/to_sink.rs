//! Streaming a reply's body to a sink: as it was published, and not for ever.

use std::time::Duration;

use super::download::start_afresh;
use super::receive::{NO_END, open, stated_length};
use super::spool::Spool;
use super::{Failure, Remedy, Runner};
use crate::engine::call::Call;
use crate::seams::Body;
use crate::values::{Error, ErrorKind, Response};

/// A download can take any time, so the default timeout starts again after each this many bytes.
pub(super) const PROGRESS: u64 = 16 << 10;

/// By default, a body of no stated length that lasts longer than this is taken for a live stream.
const MAX_OPEN_ENDED: Duration = Duration::from_secs(3600);

impl Runner {
    /// `end` is where the reply's range ends in the file.
    pub(super) async fn read_to_sink(
        &mut self,
        call: &Call,
        head: &mut Response,
        body: Body,
        spool: &mut Spool,
        end: u64,
    ) -> Result<(), Failure> {
        let engine = self.engine.clone();
        let (settings, clock) = (&engine.settings, &*engine.spawner);
        let has_own_timeout = call
            .request
            .details()
            .timeout
            .or(settings.timeout)
            .is_some();
        let is_open_ended = !has_own_timeout && stated_length(call, head).is_none();
        let cutoff = is_open_ended.then(|| clock.now() + MAX_OPEN_ENDED);

        let decodes = self.decodes(call, head);
        #[cfg(feature = "gzip")]
        let (body, decodes) = match decodes {
            true => self.keep_archive_packed(call, head, body).await?,
            false => (body, false),
        };
        let (mut body, _) = open(call, head, body, settings.max_sink_body, decodes)?;

        let mut next_milestone = 0;
        loop {
            if !has_own_timeout && self.seen.bytes_received >= next_milestone {
                next_milestone = self.seen.bytes_received + PROGRESS;
                self.watch.restart();
            }
            let Some(chunk) = self
                .next_chunk(call, &mut body, settings.max_sink_body)
                .await?
            else {
                return Ok(());
            };
            if cutoff.is_some_and(|cutoff| clock.now() > cutoff) {
                let why = "the body states no length and has not ended in an hour; a timeout of its own would let it go on";
                return Err(Failure::new(
                    Error::new(ErrorKind::Timeout, why),
                    Remedy::Stop,
                ));
            }
            if spool.length() + chunk.len() as u64 > end {
                return Err(start_afresh("the server sent more than its range"));
            }
            if spool.push(chunk) {
                let flushed = self.watch.guard_untimed(call, spool.flush(clock)).await;
                flushed.map_err(|interrupt| interrupt.failure(NO_END))??;
            }
        }
    }
}
