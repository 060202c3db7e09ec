//! Handing a body to a blocking sink in large pieces, off the runtime's threads.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::version::Version;
use super::{Failure, Remedy};
use crate::seams::{Spawner, unblock};
use crate::values::{Error, ErrorKind, Partial, Sink, SinkWriter};

/// Enough that the trip to another thread is a small part of the cost.
const PIECE: usize = 256 << 10;

/// One body on its way to a sink, over any number of attempts.
pub(super) struct Spool {
    sink: Arc<dyn Sink>,
    /// Opened with the first piece, so that a small body takes a single trip.
    writer: Option<Box<dyn SinkWriter>>,
    piece: Vec<u8>,
    /// The chunk that made the piece full. On a fast link it is most of it, so it is not copied.
    tail: Bytes,
    /// Of the body so far, over all its attempts.
    length: u64,
    /// What the body is, if the server can send the rest of it after a cut.
    version: Option<Version>,
    /// Whether the writer has agreed to keep it.
    is_kept: bool,
}

impl Spool {
    pub(super) fn new(sink: Arc<dyn Sink>, version: Option<Version>) -> Self {
        Self {
            sink,
            writer: None,
            piece: Vec::new(),
            tail: Bytes::new(),
            length: 0,
            version,
            is_kept: false,
        }
    }

    pub(super) async fn reopen(
        sink: Arc<dyn Sink>,
        partial: Partial,
        spawner: &dyn Spawner,
    ) -> Result<Self, Failure> {
        off_thread(spawner, move || {
            Ok(Self {
                writer: Some(sink.reopen(&partial)?),
                length: partial.length,
                is_kept: true,
                ..Self::new(sink, None)
            })
        })
        .await
    }

    /// Makes `sink` forget what it has kept.
    pub(super) async fn clear(sink: Arc<dyn Sink>, spawner: &dyn Spawner) -> Result<(), Failure> {
        off_thread(spawner, move || sink.open().map(drop)).await
    }

    /// Says what the body is, as the reply that continues it has confirmed.
    pub(super) fn with_version(self, version: Version) -> Self {
        let version = Some(version);
        Self { version, ..self }
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    /// Returns whether it has to be [flushed](Self::flush) before the next chunk.
    pub(super) fn push(&mut self, chunk: Bytes) -> bool {
        self.length += chunk.len() as u64;
        let is_full = self.piece.len() + chunk.len() >= PIECE;
        match is_full {
            true => self.tail = chunk,
            false => self.piece.extend_from_slice(&chunk),
        }
        is_full
    }

    /// The first piece is kept at once, since a process that is killed has no later chance.
    pub(super) async fn flush(&mut self, spawner: &dyn Spawner) -> Result<(), Failure> {
        self.hand_over(spawner, self.writer.is_none()).await
    }

    /// Hands over what came before a cut. Gives its version, if the rest can be added later.
    pub(super) async fn keep(&mut self, spawner: &dyn Spawner) -> Result<Option<Version>, Failure> {
        if self.version.is_none() || self.length == 0 {
            return Ok(None);
        }
        self.hand_over(spawner, true).await?;
        self.piece = Vec::new();
        Ok(self.version.clone().filter(|_| self.is_kept))
    }

    /// A range may end, in good order, before the file does.
    pub(super) fn check_whole(&self) -> Result<(), Failure> {
        match self.version.as_ref().and_then(Version::length) {
            Some(whole) if self.length < whole => {
                let message = format!("the body ended after {} of {whole} bytes", self.length);
                Err(Failure::new(
                    Error::new(ErrorKind::Connection, message),
                    Remedy::Retry,
                ))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn finish(mut self, spawner: &dyn Spawner) -> Result<(), Failure> {
        off_thread(spawner, move || self.write()?.finish()).await
    }

    /// Gives the body up, with all that was kept of it.
    pub(super) async fn discard(self, spawner: &dyn Spawner) -> Result<(), Failure> {
        drop(self.writer);
        match self.is_kept {
            true => Self::clear(self.sink, spawner).await,
            false => Ok(()),
        }
    }

    async fn hand_over(&mut self, spawner: &dyn Spawner, keeps: bool) -> Result<(), Failure> {
        let mut spool = std::mem::replace(self, Self::new(self.sink.clone(), None));
        *self = off_thread(spawner, move || {
            let mut writer = spool.write()?;
            if keeps && let Some(version) = &spool.version {
                spool.is_kept = writer.keep(&version.to_string())?;
            }
            spool.writer = Some(writer);
            Ok(spool)
        })
        .await?;
        Ok(())
    }

    fn write(&mut self) -> io::Result<Box<dyn SinkWriter>> {
        let mut writer = self.writer.take().map_or_else(|| self.sink.open(), Ok)?;
        writer.write_all(&self.piece)?;
        writer.write_all(&std::mem::take(&mut self.tail))?;
        self.piece.clear();
        Ok(writer)
    }
}

async fn off_thread<T: Send + 'static>(
    spawner: &dyn Spawner,
    call: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let unwritable = |error: io::Error| {
        Error::new(ErrorKind::Sink, format!("cannot write the body: {error}")).with_source(error)
    };
    let result = unblock(spawner, call)
        .await
        .and_then(|written| written.map_err(unwritable));
    result.map_err(|error| Failure::new(error, Remedy::Stop))
}
