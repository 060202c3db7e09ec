//! Where the input's bytes come from.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde::Serialize;
use tempfile::SpooledTempFile;

use super::values::JsonLines;
use crate::error::{Error, ErrorKind};
use crate::settings::InputFormat;

/// Where a job's rows come from. A row's identity, from one run to the next, is its line and its text.
///
/// ```
/// use reqflow_job::{Job, Settings, Source};
/// use serde_json::json;
///
/// let list = Source::reader(&b"https://a.example/\nhttps://b.example/\n"[..]);
/// let values = Source::values((1..=2).map(|id| json!({ "url": format!("https://a.example/{id}") })));
///
/// for source in [list, values] {
///     assert_eq!(Job::new(source, Settings::default())?.dry_run()?.good, 2);
/// }
/// # Ok::<(), reqflow_job::Error>(())
/// ```
pub struct Source {
    pub(super) bytes: Bytes,
    pub(super) path: Option<PathBuf>,
    pub(super) format: Option<InputFormat>,
    /// Whether it is a program's own values, whose format is beyond doubt.
    pub(super) is_values: bool,
    pub(crate) is_stdin: bool,
}

impl Source {
    /// A file of URLs, JSON Lines, a JSON array, CSV or TSV. It may be gzipped.
    pub fn file(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        let bytes = Bytes::file(&path).with_context(|| format!("cannot read {}", path.display()));
        let bytes = bytes.map_err(|cause| ErrorKind::Input.because(cause))?;
        Ok(Self {
            format: super::format_of(&path),
            path: Some(path),
            ..Self::unnamed(bytes)
        })
    }

    /// The same from a reader, which may block and may be endless.
    pub fn reader(reader: impl Read + Send + 'static) -> Self {
        Self::unnamed(Bytes::pipe(reader))
    }

    /// A row for each value, which is a struct or a map; its line is its position, from 1.
    ///
    /// The iterator is read lazily, on a thread of its own, and may block. To be resumed, it must
    /// give the same values in the same order again; it may give more after them.
    pub fn values<I>(values: I) -> Self
    where
        I: IntoIterator<Item: Serialize, IntoIter: Send + 'static>,
    {
        Self {
            is_values: true,
            ..Self::reader(JsonLines::new(values.into_iter()))
        }
    }

    /// What a person would mean by these words: one file, `-` or none for standard input, or URLs.
    pub fn named(names: &[OsString]) -> Result<Self, Error> {
        match names {
            [] => Ok(Self::stdin()),
            [only] if only == "-" => Ok(Self::stdin()),
            [only] if is_path(only.as_ref()) => Self::file(only),
            urls => {
                if let Some(file) = urls.iter().find(|url| is_path(url.as_ref())) {
                    return Err(ErrorKind::Input.because(anyhow!(
                        "{} is not a URL; give one file, or only URLs",
                        file.display()
                    )));
                }
                let urls: Vec<_> = urls.iter().map(|url| url.as_encoded_bytes()).collect();
                Ok(Self::unnamed(Bytes::Memory(Cursor::new(urls.join(&b'\n')))))
            }
        }
    }

    /// The file that it reads, if it has a name.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    fn stdin() -> Self {
        Self {
            is_stdin: true,
            ..Self::reader(io::stdin())
        }
    }

    fn unnamed(bytes: Bytes) -> Self {
        Self {
            bytes,
            path: None,
            format: None,
            is_values: false,
            is_stdin: false,
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

/// Bytes that can be read from the start several times, even if they come from a pipe.
pub(super) enum Bytes {
    File(File),
    Memory(Cursor<Vec<u8>>),
    Pipe(Pipe),
}

pub(super) struct Pipe {
    /// What earlier passes took from `unread`.
    seen: SpooledTempFile,
    unread: Box<dyn Read + Send>,
    remember: bool,
}

/// Whether the input will be read again afterwards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pass {
    Preview,
    Last,
}

impl Bytes {
    pub(super) fn file(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        match file.metadata()?.file_type() {
            kind if kind.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            kind if kind.is_file() => Ok(Self::File(file)),
            _ => Ok(Self::pipe(file)),
        }
    }

    fn pipe(unread: impl Read + Send + 'static) -> Self {
        Self::Pipe(Pipe {
            seen: SpooledTempFile::new(4 << 20),
            unread: Box::new(unread),
            remember: true,
        })
    }

    pub(super) fn rewind(&mut self, pass: Pass) -> io::Result<()> {
        match self {
            Self::File(file) => file.rewind(),
            Self::Memory(text) => text.rewind(),
            Self::Pipe(pipe) => {
                pipe.remember = pass == Pass::Preview;
                pipe.seen.rewind()
            }
        }
    }
}

impl Read for Bytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read(buffer),
            Self::Memory(text) => text.read(buffer),
            Self::Pipe(pipe) => match pipe.seen.read(buffer)? {
                0 => pipe.read_new(buffer),
                replayed => Ok(replayed),
            },
        }
    }
}

impl Pipe {
    fn read_new(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.unread.read(buffer)?;
        if count == 0 {
            // A terminal would wait for more after its end.
            self.unread = Box::new(io::empty());
        } else if self.remember {
            self.seen.write_all(&buffer[..count])?;
        }
        Ok(count)
    }
}

/// Whether `text` has a scheme, or starts with more of a host's name than a bare word.
pub(crate) fn looks_like_url(text: &str) -> bool {
    let host = text.split('/').next().unwrap_or_default();
    host == "localhost" || host.contains(['.', ':']) && !host.starts_with('.')
}

/// Tells a file from a URL without a scheme, so that a mistyped `urls.txt` is not taken for a host.
fn is_path(argument: &Path) -> bool {
    let text = argument.to_string_lossy();
    let has_port = text
        .split('/')
        .next()
        .is_some_and(|host| host.contains(':'));
    let is_list = !has_port
        && (super::format_of(argument).is_some()
            || [".txt", ".json"]
                .iter()
                .any(|end| text.trim_end_matches(".gz").ends_with(end)));
    !text.contains("://") && (argument.exists() || is_list || !looks_like_url(&text))
}
