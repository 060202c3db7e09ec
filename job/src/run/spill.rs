//! Records that wait on disk, since there may be too many to hold.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::SpooledTempFile;

/// No file is made for less than this many bytes.
const IN_MEMORY: usize = 4 << 20;

/// Bytes that are added at the end, and read from anywhere.
pub(super) struct Spill {
    file: SpooledTempFile,
    folder: PathBuf,
    length: u64,
}

impl Spill {
    /// Its file goes beside a journalled `output`, since the system's temporary folder may be in memory.
    pub(super) fn new(output: Option<&Path>) -> Self {
        // The output may go by a name such as `/dev/stdout`.
        let output = output.and_then(|file| file.canonicalize().ok());
        let folder = output.map_or_else(std::env::temp_dir, |file| file.with_file_name("."));
        Self {
            file: tempfile::spooled_tempfile_in(IN_MEMORY, &folder),
            folder,
            length: 0,
        }
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    pub(super) fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.length))?;
        self.file.write_all(bytes).map_err(|error| {
            let message = format!("cannot keep records in {}: {error}", self.folder.display());
            io::Error::new(error.kind(), message)
        })?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Up to `most` bytes from `offset` on.
    pub(super) fn read(&mut self, offset: u64, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (self.length - offset).min(most as u64) as usize];
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Lets new bytes take the place of the old.
    pub(super) fn clear(&mut self) {
        self.length = 0;
    }
}
