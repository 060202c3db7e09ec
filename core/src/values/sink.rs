//! Where a body goes when it should not be held in memory.

use std::io::{self, Write};

/// Takes the body of a successful reply as it arrives.
///
/// Its methods, and its writers', may block: they run on the spawner's thread pool. Only
/// [`partial`](Self::partial) may not.
///
/// A download that is cut starts afresh, unless its writer can [`keep`](SinkWriter::keep) what it
/// has. To go on in another process, the sink needs `partial` and `reopen` as well.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use std::io::{self, Write};
/// use std::sync::mpsc;
/// use reqflow_core::{Request, Sink, SinkWriter};
///
/// /// Keeps nothing of a body but its length.
/// #[derive(Clone)]
/// struct Length(usize, mpsc::Sender<usize>);
///
/// impl Sink for Length {
///     fn open(&self) -> io::Result<Box<dyn SinkWriter>> {
///         Ok(Box::new(self.clone()))
///     }
/// }
///
/// impl Write for Length {
///     fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
///         self.0 += bytes.len();
///         Ok(bytes.len())
///     }
///
///     fn flush(&mut self) -> io::Result<()> {
///         Ok(())
///     }
/// }
///
/// impl SinkWriter for Length {
///     fn finish(self: Box<Self>) -> io::Result<()> {
///         self.1.send(self.0).map_err(io::Error::other)
///     }
/// }
///
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// let (sender, lengths) = mpsc::channel();
/// client.send(Request::get("https://example.com/hello").sink(Length(0, sender))).await?;
/// assert_eq!(lengths.try_recv()?, "hello".len());
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
pub trait Sink: Send + Sync + 'static {
    /// Starts the body from its first byte, in place of anything that was kept.
    fn open(&self) -> io::Result<Box<dyn SinkWriter>>;

    /// What was kept for an earlier request, if anything. Only the rest is then asked for.
    fn partial(&self) -> Option<Partial> {
        None
    }

    /// A writer that adds to `partial`. It must fail unless the sink still holds exactly that, and
    /// the download then starts afresh.
    fn reopen(&self, _partial: &Partial) -> io::Result<Box<dyn SinkWriter>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// One body. If it does not become whole, the writer is dropped without being finished.
pub trait SinkWriter: Write + Send {
    /// The body is whole, and the reply was accepted.
    fn finish(self: Box<Self>) -> io::Result<()>;

    /// Says that the bytes so far are the start of `version`, and asks whether this writer can wait
    /// for the rest, over any number of attempts.
    ///
    /// It is called early in a large body, and after each cut. `version` is one line of ASCII that
    /// holds no secret, to store for [`Sink::partial`].
    fn keep(&mut self, _version: &str) -> io::Result<bool> {
        Ok(false)
    }
}

/// The start of a body, which a [`Sink`] has kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partial {
    /// What [`SinkWriter::keep`] was told.
    pub version: String,
    /// How many bytes it has.
    pub length: u64,
}
