//! The input's rows, one at a time.

use std::borrow::Cow;
use std::{fmt, io};

use super::header::Header;
use super::lines::{Lines, MAX_ROW, is_fence, trim};
use super::table::TableReader;
use crate::row::RowId;

/// One row of the input.
#[derive(Clone, Copy)]
pub(crate) struct RawRow<'a> {
    pub line: u32,
    /// A line without its padding. A CSV record comes as a JSON object of strings.
    pub text: &'a str,
    pub flaw: Option<Flaw>,
}

impl RawRow<'_> {
    pub(crate) fn id(&self) -> RowId {
        RowId::new(self.line, self.text.as_bytes())
    }

    /// Whether this is the row that a journal knows as `id`. The first format of journal knew a
    /// table's row with each line break in its cells as a line feed.
    pub(crate) fn is(&self, id: RowId) -> bool {
        let with_line_feeds = || {
            let parts = self.text.split(r"\\");
            let parts = parts.map(|part| part.replace(r"\r\n", r"\n").replace(r"\r", r"\n"));
            parts.collect::<Vec<_>>().join(r"\\")
        };
        self.id() == id || RowId::new(self.line, with_line_feeds().as_bytes()) == id
    }
}

/// Why a row cannot be read.
#[derive(Clone, Copy)]
pub(crate) enum Flaw {
    TooLong,
    NotText,
    OpenQuote,
    /// A quote is still open when the row reaches its limit.
    LongQuote,
    ExtraCells,
    /// A quote runs to this line, over others that could be rows.
    DoubtfulQuote(u32),
    Units,
    Totals,
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooLong => "the row is longer than 16 MiB",
            Self::NotText => "the row is not valid text; save the file as UTF-8",
            Self::OpenQuote => "a quote is never closed",
            Self::LongQuote => "a quote is never closed, or the row is longer than 16 MiB",
            Self::ExtraCells => {
                "the row has more cells than the header; quote any cell that holds the separator"
            }
            Self::DoubtfulQuote(last) => {
                return write!(
                    f,
                    "a quote runs from here to line {last}, and these lines could be one row or several; give the input's format as tsv if quotes are text, or as csv if they enclose cells"
                );
            }
            Self::Units => "this first row looks like a row of units; delete it, or fill in its empty cells",
            Self::Totals => {
                "this last row looks like a row of totals; delete it, or fill in its empty cells"
            }
        })
    }
}

/// Reads rows, skipping what is blank.
pub(crate) struct Rows<'a> {
    lines: Lines<'a>,
    table: Option<TableReader<'a>>,
    /// What stands for undecodable input: NUL, and U+FFFD too if the input was UTF-16.
    garbled: &'static [char],
    text: String,
}

impl<'a> Rows<'a> {
    pub(super) fn new(lines: Lines<'a>, header: Option<&'a Header>, is_utf16: bool) -> Self {
        Self {
            lines,
            table: header.map(TableReader::new),
            garbled: if is_utf16 {
                &['\0', char::REPLACEMENT_CHARACTER]
            } else {
                &['\0']
            },
            text: String::new(),
        }
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<RawRow<'_>>> {
        self.next_from(0)
    }

    /// The next row that begins on line `first` or later.
    pub(crate) fn next_from(&mut self, first: u32) -> io::Result<Option<RawRow<'_>>> {
        let found = loop {
            let found = match &mut self.table {
                Some(table) => table.next(&mut self.lines, self.garbled, &mut self.text)?,
                None => next_line(&mut self.lines, self.garbled, &mut self.text)?,
            };
            if found.as_ref().is_none_or(|&(line, _)| line >= first) {
                break found;
            }
        };
        let text = &self.text;
        Ok(found.map(|(line, flaw)| RawRow { line, text, flaw }))
    }

    /// The last line that was read, or its start if it is too long.
    pub(super) fn last_line(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.lines.text)
    }
}

/// A row's line number, and its flaw if it has one.
pub(super) type Found = Option<(u32, Option<Flaw>)>;

/// The bytes as text, and whether that is what they really say.
pub(super) fn read<'a>(bytes: &'a [u8], garbled: &[char]) -> (Cow<'a, str>, Option<Flaw>) {
    match str::from_utf8(bytes) {
        Ok(text) if !garbled.iter().any(|&c| text.contains(c)) => (text.into(), None),
        _ => (String::from_utf8_lossy(bytes), Some(Flaw::NotText)),
    }
}

fn next_line(lines: &mut Lines<'_>, garbled: &[char], row: &mut String) -> io::Result<Found> {
    row.clear();
    while lines.advance()? {
        if lines.text.len() > MAX_ROW {
            return Ok(Some((lines.number, Some(Flaw::TooLong))));
        }
        let (text, flaw) = read(&lines.text, garbled);
        let text = trim(&text);
        if !text.is_empty() && !text.starts_with('#') && !is_fence(text) {
            row.push_str(text);
            return Ok(Some((lines.number, flaw)));
        }
    }
    Ok(None)
}
