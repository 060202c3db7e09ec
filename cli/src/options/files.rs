//! Reading the files that options name.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::text::decoded;

/// What a file holds, which limits its size.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    /// Options, headers or certificates.
    Settings,
    Body,
}

impl Content {
    pub(crate) fn read(self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let mebibytes: u64 = match self {
            Self::Settings => 4,
            Self::Body => 256,
        };
        let (path, limit, mut bytes) = (path.as_ref(), mebibytes << 20, Vec::new());
        let size = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
        let size = size.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            size as u64 <= limit,
            "{} is larger than {mebibytes} MiB",
            path.display()
        );
        Ok(bytes)
    }

    pub(crate) fn read_text(self, path: impl AsRef<Path>) -> Result<String> {
        io::read_to_string(decoded(&self.read(&path)?[..]))
            .with_context(|| format!("cannot read {}", path.as_ref().display()))
    }
}
