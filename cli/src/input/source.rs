//! Where the input's bytes come from.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::SpooledTempFile;

/// Bytes that can be read from the start several times, even if they come from a pipe.
pub(super) enum Source {
    File(File),
    Arguments(Cursor<Vec<u8>>),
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

impl Source {
    /// Opens what the arguments name, and returns its path if it has one.
    pub(super) fn open(arguments: &[OsString]) -> Result<(Self, Option<PathBuf>)> {
        match arguments {
            [] => Ok((Self::pipe(io::stdin()), None)),
            [only] if only == "-" => Ok((Self::pipe(io::stdin()), None)),
            [only] if is_path(only.as_ref()) => {
                let path = PathBuf::from(only);
                let source = Self::file(&path);
                Ok((
                    source.with_context(|| format!("cannot read {}", path.display()))?,
                    Some(path),
                ))
            }
            urls => {
                if let Some(file) = urls.iter().find(|url| is_path(url.as_ref())) {
                    bail!(
                        "{} is not a URL; give one file, or only URLs",
                        file.display()
                    );
                }
                let urls: Vec<_> = urls.iter().map(|url| url.as_encoded_bytes()).collect();
                Ok((Self::Arguments(Cursor::new(urls.join(&b'\n'))), None))
            }
        }
    }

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
            Self::Arguments(text) => text.rewind(),
            Self::Pipe(pipe) => {
                pipe.remember = pass == Pass::Preview;
                pipe.seen.rewind()
            }
        }
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read(buffer),
            Self::Arguments(text) => text.read(buffer),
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
            || text.ends_with(".txt")
            || text.ends_with(".json"));
    !text.contains("://") && (argument.exists() || is_list || !looks_like_url(&text))
}
