//! Reading the files that settings name.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::error::{Error, ErrorKind};
use crate::text::decoded;

/// What a file holds, which limits its size.
#[derive(Clone, Copy, Debug)]
pub enum FileKind {
    /// Options, headers or certificates.
    Settings,
    /// The body of a request, or its template.
    Body,
}

impl FileKind {
    /// Reads a whole file, unless it is too large. `-` is standard input.
    pub fn read(self, path: impl AsRef<Path>) -> Result<Vec<u8>, Error> {
        let bytes = self.read_bytes(path.as_ref());
        bytes.map_err(|cause| ErrorKind::Settings.because(cause))
    }

    /// Reads a whole file as UTF-8, or as UTF-16 if it has that byte-order mark.
    pub fn read_text(self, path: impl AsRef<Path>) -> Result<String, Error> {
        io::read_to_string(decoded(&self.read(&path)?[..]))
            .with_context(|| format!("cannot read {}", path.as_ref().display()))
            .map_err(|cause| ErrorKind::Settings.because(cause))
    }

    fn read_bytes(self, path: &Path) -> Result<Vec<u8>> {
        let mebibytes: u64 = match self {
            Self::Settings => 4,
            Self::Body => 256,
        };
        let (limit, mut bytes) = (mebibytes << 20, Vec::new());
        let mut read = |file: &mut dyn Read| file.take(limit + 1).read_to_end(&mut bytes);
        let size = match path == Path::new("-") {
            true => read(&mut io::stdin()),
            false => File::open(path).and_then(|mut file| read(&mut file)),
        };
        let size = size.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            size as u64 <= limit,
            "{} is larger than {mebibytes} MiB",
            path.display()
        );
        Ok(bytes)
    }
}
