//! Handing a body to a blocking sink in large pieces, off the runtime's threads.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::{Failure, Remedy};
use crate::seams::{Spawner, unblock};
use crate::values::{Error, ErrorKind, Sink, SinkWriter};

/// Enough that the trip to another thread is a small part of the cost.
const PIECE: usize = 256 << 10;

pub(super) struct Spool {
    sink: Arc<dyn Sink>,
    /// Opened with the first piece, so that a small body takes a single trip.
    writer: Option<Box<dyn SinkWriter>>,
    piece: Vec<u8>,
}

impl Spool {
    pub(super) fn new(sink: Arc<dyn Sink>) -> Self {
        Self {
            sink,
            writer: None,
            piece: Vec::new(),
        }
    }

    /// Returns whether it is time to [`flush`](Self::flush).
    pub(super) fn push(&mut self, chunk: Bytes) -> bool {
        self.piece.extend_from_slice(&chunk);
        self.piece.len() >= PIECE
    }

    pub(super) async fn flush(&mut self, spawner: &dyn Spawner) -> Result<(), Failure> {
        let mut spool = std::mem::replace(self, Self::new(self.sink.clone()));
        *self = off_thread(spawner, move || {
            spool.writer = Some(spool.write()?);
            Ok(spool)
        })
        .await?;
        Ok(())
    }

    pub(super) async fn finish(mut self, spawner: &dyn Spawner) -> Result<(), Failure> {
        off_thread(spawner, move || self.write()?.finish()).await
    }

    fn write(&mut self) -> io::Result<Box<dyn SinkWriter>> {
        let mut writer = self.writer.take().map_or_else(|| self.sink.open(), Ok)?;
        writer.write_all(&self.piece)?;
        self.piece.clear();
        Ok(writer)
    }
}

async fn off_thread<T: Send + 'static>(
    spawner: &dyn Spawner,
    job: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let unwritable = |error: io::Error| {
        Error::new(ErrorKind::Sink, format!("cannot write the body: {error}")).with_source(error)
    };
    let result = unblock(spawner, job)
        .await
        .and_then(|written| written.map_err(unwritable));
    result.map_err(|error| Failure::new(error, Remedy::Stop))
}
