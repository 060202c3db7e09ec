//! Saving a body as a file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Partial, Sink, SinkWriter};

/// Saves a body as a file, which gets its name only once it is whole.
///
/// A download that is cut goes on from where it was, if the server allows that. With
/// [`via`](Self::via), so does one whose process was killed.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use reqflow_core::{FileSink, Request};
///
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// # let client = sim.client(&mock);
/// # sim.run(async {
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let sink = FileSink::new(folder.join("hello.txt")).via(folder.join(".hello.txt.part"));
/// client.send(Request::get("https://data.example/hello.txt").sink(sink)).await?;
///
/// assert_eq!(std::fs::read_to_string(folder.join("hello.txt"))?, "hello");
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct FileSink {
    path: PathBuf,
    via: Option<PathBuf>,
    found: Option<Partial>,
}

impl FileSink {
    /// Saves to `path`, making its folder if needed and replacing any file of that name.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            via: None,
            found: None,
        }
    }

    /// Names the file that holds the body until it is whole. It must be on the same file system,
    /// and no other request's. By default the name is random, and nothing outlasts the request.
    ///
    /// If the download can be continued, this file stays when the request fails or its process is
    /// killed, beside a note whose name adds `.version`. This call looks for the two, and the
    /// request goes on from there. Any other file of either name is replaced.
    #[must_use]
    pub fn via(mut self, partial: impl Into<PathBuf>) -> Self {
        let partial = partial.into();
        self.found = find(&partial);
        self.via = Some(partial);
        self
    }

    fn create(&self) -> io::Result<(File, TempPath)> {
        let Some(partial) = &self.via else {
            // Not `tempfile_in`, whose files only their owner may read.
            let file = tempfile::Builder::new()
                .prefix(".reqflow-")
                .suffix(".part")
                .make_in(self.folder(), |path| File::create_new(path))?;
            return Ok(file.into_parts());
        };
        // First, so that no kill can leave a note beside the bytes of another version.
        let _ = fs::remove_file(note_of(partial));
        Ok((
            File::create_new(partial)?,
            TempPath::try_from_path(partial)?,
        ))
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }
}

impl Sink for FileSink {
    fn open(&self) -> io::Result<Box<dyn SinkWriter>> {
        let is_elsewhere = |partial: &PathBuf| partial.parent() != self.path.parent();
        if self.via.as_ref().is_some_and(is_elsewhere) {
            fs::create_dir_all(self.folder())?;
        }
        // Most often the folder is there and the name is free, so neither is seen to beforehand.
        let (file, partial) = self.create().or_else(|_| {
            fs::create_dir_all(self.folder())?;
            // Removed and not truncated, in case it is a link to another file.
            let _ = self.via.as_ref().map(fs::remove_file);
            self.create()
        })?;
        Ok(Box::new(PartialFile {
            file: Some(file),
            partial,
            length: 0,
            note: self.via.as_ref().map_or(Note::Unwanted, |_| Note::Due),
            path: self.path.clone(),
        }))
    }

    fn partial(&self) -> Option<Partial> {
        self.found.clone()
    }

    fn reopen(&self, wanted: &Partial) -> io::Result<Box<dyn SinkWriter>> {
        let via = self
            .via
            .as_ref()
            .filter(|via| find(via).as_ref() == Some(wanted));
        let via = via.ok_or_else(changed)?;
        fs::create_dir_all(self.folder())?;
        let mut partial = TempPath::try_from_path(via)?;
        partial.disable_cleanup(true);
        Ok(Box::new(PartialFile {
            file: Some(append_to(via, wanted.length)?),
            partial,
            length: wanted.length,
            note: Note::Written,
            path: self.path.clone(),
        }))
    }
}

struct PartialFile {
    /// Closed while the request waits, since any number of them may.
    file: Option<File>,
    partial: TempPath,
    length: u64,
    note: Note,
    path: PathBuf,
}

#[derive(PartialEq)]
enum Note {
    Unwanted,
    Due,
    Written,
}

impl Write for PartialFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(append_to(&self.partial, self.length)?),
        };
        let written = file.write(bytes)?;
        self.length += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SinkWriter for PartialFile {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.note == Note::Written {
            let _ = fs::remove_file(note_of(&self.partial));
            self.partial.disable_cleanup(false);
        }
        Ok(self.partial.persist(&self.path)?)
    }

    fn keep(&mut self, version: &str) -> io::Result<bool> {
        self.file = None;
        if self.note == Note::Due {
            // A name may leave no room for a note's, which costs only the chance to outlast a kill.
            let mut note = match File::create_new(note_of(&self.partial)) {
                Err(error) if error.kind() == io::ErrorKind::InvalidFilename => return Ok(true),
                note => note?,
            };
            self.partial.disable_cleanup(true);
            self.note = Note::Written;
            note.write_all(format!("{version}\n").as_bytes())?;
        }
        Ok(true)
    }
}

fn note_of(partial: &Path) -> PathBuf {
    partial.with_added_extension("version")
}

/// What `partial` holds, if it has a whole note.
fn find(partial: &Path) -> Option<Partial> {
    let note = fs::read_to_string(note_of(partial)).ok()?;
    Some(Partial {
        version: note.strip_suffix('\n')?.into(),
        length: fs::symlink_metadata(partial).ok()?.len(),
    })
}

fn append_to(partial: &Path, length: u64) -> io::Result<File> {
    let found = fs::symlink_metadata(partial)?;
    if !found.is_file() || found.len() != length {
        return Err(changed());
    }
    File::options().append(true).open(partial)
}

fn changed() -> io::Error {
    io::Error::other("something else has changed the partial file")
}
