//! A request's body that is read as it is sent.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{BoxStream, StreamExt, TryStream, TryStreamExt};
use parking_lot::Mutex;

use super::BoxError;

/// A request's body that is read as it is sent, and read again for a retry or a redirect.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use futures_util::stream;
/// use reqflow_core::{Request, Upload};
///
/// let mock = Mock::new().on("https://", [Reply::status(500), Reply::ok("")]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// let lines = || stream::iter((1..=3).map(|n| std::io::Result::Ok(format!("{n}\n"))));
/// client.send(Request::put("https://store.example/lines").upload(Upload::stream(lines))).await?;
///
/// // The retry has the whole body too.
/// assert_eq!(mock.sent()[1].body, "1\n2\n3\n");
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone)]
#[must_use]
pub struct Upload {
    pub(crate) source: Source,
    pub(crate) length: Option<u64>,
}

#[derive(Clone)]
pub(crate) enum Source {
    Bytes(Bytes),
    File(PathBuf),
    Stream(Arc<dyn Fn() -> Chunks + Send + Sync>),
    Once(Arc<Mutex<Option<Chunks>>>),
}

pub(crate) type Chunks = BoxStream<'static, Result<Bytes, BoxError>>;

impl Upload {
    /// The content of a regular file. The request fails if the file changes while it is sent.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::new(Source::File(path.into()))
    }

    /// The chunks of a stream, which `start` makes afresh for each attempt. Neither may block.
    pub fn stream<S>(start: impl Fn() -> S + Send + Sync + 'static) -> Self
    where
        S: TryStream<Ok: Into<Bytes>, Error: Into<BoxError>> + Send + 'static,
    {
        Self::new(Source::Stream(Arc::new(move || erase(start()))))
    }

    /// The chunks of a stream that cannot be started again. Once any attempt has begun to read
    /// it, the request is not retried, and a redirect that needs the body fails.
    pub fn once<S>(stream: S) -> Self
    where
        S: TryStream<Ok: Into<Bytes>, Error: Into<BoxError>> + Send + 'static,
    {
        Self::new(Source::Once(Arc::new(Mutex::new(Some(erase(stream))))))
    }

    /// States the length, for `Content-Length`. The request fails if the body has any other.
    pub fn length(mut self, bytes: u64) -> Self {
        self.length = Some(bytes);
        self
    }

    fn new(source: Source) -> Self {
        let length = None;
        Self { source, length }
    }

    /// Whether it can be read only once, and that has begun.
    pub(crate) fn is_spent(&self) -> bool {
        matches!(&self.source, Source::Once(stream) if stream.lock().is_none())
    }

    /// The bytes that it is known to hold in memory.
    pub(crate) fn weight(&self) -> usize {
        match &self.source {
            Source::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }
}

fn erase<S>(stream: S) -> Chunks
where
    S: TryStream<Ok: Into<Bytes>, Error: Into<BoxError>> + Send + 'static,
{
    let chunks = stream.into_stream();
    (chunks.map(|chunk| chunk.map(Into::into).map_err(Into::into))).boxed()
}

impl<T: Into<Bytes>> From<T> for Upload {
    fn from(bytes: T) -> Self {
        Self::new(Source::Bytes(bytes.into()))
    }
}

impl fmt::Debug for Upload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upload").finish_non_exhaustive()
    }
}
