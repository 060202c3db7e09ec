//! Shuffling rows through a temporary file, in eight bytes of memory a row.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

use super::RawRow;

/// Takes rows without flaws, and gives them back in random order.
pub(crate) struct Shuffler {
    /// Each row as its line number, its text and a line feed.
    file: BufWriter<File>,
    length: u64,
    offsets: Vec<u64>,
}

impl Shuffler {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            file: BufWriter::new(tempfile::tempfile()?),
            length: 0,
            offsets: Vec::new(),
        })
    }

    pub(crate) fn push(&mut self, row: RawRow<'_>) -> io::Result<()> {
        self.offsets.push(self.length);
        for part in [&row.line.to_le_bytes()[..], row.text.as_bytes(), b"\n"] {
            self.file.write_all(part)?;
            self.length += part.len() as u64;
        }
        Ok(())
    }

    /// Passes the rows to `take`, for as long as it returns true. Returns whether it always did.
    pub(crate) fn drain(mut self, mut take: impl FnMut(RawRow<'_>) -> bool) -> io::Result<bool> {
        fastrand::shuffle(&mut self.offsets);
        let mut file = BufReader::with_capacity(512, self.file.into_inner()?);
        let (mut line, mut text) = ([0; 4], String::new());
        for offset in self.offsets {
            text.clear();
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut line)?;
            file.read_line(&mut text)?;
            let (line, text) = (u32::from_le_bytes(line), text.trim_end_matches('\n'));
            if !take(RawRow {
                line,
                text,
                flaw: None,
            }) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
