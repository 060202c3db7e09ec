//! The input's physical lines, as UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use crate::text::decoded;

/// The most bytes in a row.
pub(super) const MAX_ROW: usize = 16 << 20;

/// Splits text at LF, CRLF or CR.
pub(super) struct Lines<'a> {
    reader: BufReader<Box<dyn Read + 'a>>,
    after_cr: bool,
    /// The current line's number, from 1.
    pub number: u32,
    /// The current line, cut off one byte past [`MAX_ROW`].
    pub text: Vec<u8>,
}

impl<'a> Lines<'a> {
    pub(super) fn new(bytes: impl Read + 'a) -> Self {
        Self {
            reader: BufReader::with_capacity(64 << 10, Box::new(decoded(bytes))),
            after_cr: false,
            number: 0,
            text: Vec::new(),
        }
    }

    /// Moves to the next line, if there is one. It never waits for input past that line's end.
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        self.text.clear();
        loop {
            let buffered = self.reader.fill_buf()?;
            if std::mem::take(&mut self.after_cr) && buffered.first() == Some(&b'\n') {
                self.reader.consume(1);
                continue;
            }
            if buffered.is_empty() {
                if self.text.is_empty() {
                    return Ok(false);
                }
                break;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffered);
            let length = end.unwrap_or(buffered.len());
            let room = MAX_ROW + 1 - self.text.len();
            self.text.extend_from_slice(&buffered[..length.min(room)]);
            self.after_cr = buffered.get(length) == Some(&b'\r');
            self.reader.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                break;
            }
        }
        let next = self.number.checked_add(1);
        self.number = next.ok_or_else(|| io::Error::other("it has over 4 billion lines"))?;
        Ok(true)
    }
}

/// Drops padding, including the invisible kinds that copying and joining files leave behind.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

/// Whether this is the edge of a Markdown code block, copied along with the rows inside it.
pub(super) fn is_fence(text: &str) -> bool {
    text.strip_prefix("```")
        .is_some_and(|language| language.bytes().all(|byte| byte.is_ascii_alphabetic()))
}
