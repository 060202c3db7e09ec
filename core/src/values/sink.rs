//! Where a body goes when it should not be held in memory.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Takes the body of a successful reply as it arrives.
///
/// Its methods, and its writers', may block: they run on the spawner's thread pool.
pub trait Sink: Send + Sync + 'static {
    /// Starts the body from its first byte. Every retry opens the sink afresh.
    fn open(&self) -> io::Result<Box<dyn SinkWriter>>;
}

/// One attempt's body. If the attempt fails, the writer is dropped without being finished.
pub trait SinkWriter: Write + Send {
    /// The body is whole, and the reply was accepted.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// Saves a body as a file, which gets its name only once it is whole.
#[derive(Clone, Debug)]
pub struct FileSink(PathBuf);

impl FileSink {
    /// Saves to `path`, making its folder if needed and replacing any file of that name.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }
}

impl Sink for FileSink {
    fn open(&self) -> io::Result<Box<dyn SinkWriter>> {
        let folder = self.0.parent().unwrap_or(Path::new(""));
        std::fs::create_dir_all(folder)?;
        // Not `tempfile_in`, whose files only their owner may read.
        let file = tempfile::Builder::new()
            .prefix(".reqflow-")
            .suffix(".part")
            .make_in(folder, |path| std::fs::File::create_new(path))?;
        Ok(Box::new(PartialFile {
            file,
            path: self.0.clone(),
        }))
    }
}

struct PartialFile {
    file: NamedTempFile,
    path: PathBuf,
}

impl Write for PartialFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl SinkWriter for PartialFile {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.file.persist(&self.path)?;
        Ok(())
    }
}
