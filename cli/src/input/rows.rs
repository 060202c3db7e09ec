//! The input's rows, one at a time.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::{fmt, io};

use serde::Serializer;

use super::cells::Cells;
use super::header::Header;
use super::lines::{Lines, MAX_ROW, is_fence, trim};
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
}

/// Why a row cannot be read.
#[derive(Clone, Copy)]
pub(crate) enum Flaw {
    TooLong,
    NotText,
    OpenQuote,
    ExtraCells,
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooLong => "the row is longer than 16 MiB",
            Self::NotText => "the row is not valid text; save the file as UTF-8",
            Self::OpenQuote => "a quote is never closed",
            Self::ExtraCells => {
                "the row has more cells than the header; quote any cell that holds the separator"
            }
        })
    }
}

/// Reads rows, skipping what is blank.
pub(crate) struct Rows<'a> {
    lines: Lines<'a>,
    table: Option<Table<'a>>,
    /// What stands for undecodable input: NUL, and U+FFFD too if the input was UTF-16.
    garbled: &'static [char],
    text: String,
}

struct Table<'a> {
    header: &'a Header,
    cells: Cells,
    /// The lines that an open quote swallowed, to be read again as rows of their own.
    swallowed: VecDeque<(u32, Vec<u8>)>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(lines: Lines<'a>, header: Option<&'a Header>, is_utf16: bool) -> Self {
        Self {
            lines,
            table: header.map(|header| Table {
                header,
                cells: Cells::new(header.separator),
                swallowed: VecDeque::new(),
            }),
            garbled: if is_utf16 {
                &['\0', char::REPLACEMENT_CHARACTER]
            } else {
                &['\0']
            },
            text: String::new(),
        }
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<RawRow<'_>>> {
        let found = match &mut self.table {
            Some(table) => table.next(&mut self.lines, self.garbled, &mut self.text)?,
            None => next_line(&mut self.lines, self.garbled, &mut self.text)?,
        };
        let text = &self.text;
        Ok(found.map(|(line, flaw)| RawRow { line, text, flaw }))
    }
}

/// A row's line number, and its flaw if it has one.
type Found = Option<(u32, Option<Flaw>)>;

/// The bytes as text, and whether that is what they really say.
fn read<'a>(bytes: &'a [u8], garbled: &[char]) -> (Cow<'a, str>, Option<Flaw>) {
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

impl Table<'_> {
    fn next(
        &mut self,
        lines: &mut Lines<'_>,
        garbled: &[char],
        row: &mut String,
    ) -> io::Result<Found> {
        row.clear();
        while let Some((line, mut flaw)) = self.split(lines)? {
            if flaw.is_some() {
                return Ok(Some((line, flaw)));
            }
            let cells = self.cells.iter().map(|cell| {
                let (text, cell_flaw) = read(cell, garbled);
                flaw = flaw.or(cell_flaw);
                text
            });
            let cells: Vec<_> = cells.collect();
            let cells = || cells.iter().map(|cell| trim(cell));
            // Joining files leaves their headers among the rows.
            if cells().all(|cell| cell.is_empty() || is_fence(cell))
                || cells().eq(&self.header.written)
            {
                continue;
            }
            let Header {
                columns, written, ..
            } = self.header;
            if cells().skip(columns.len()).any(|cell| !cell.is_empty()) {
                flaw = Some(Flaw::ExtraCells);
            }
            let fields = (columns.iter().zip(cells()).zip(written))
                .filter(|((_, cell), name)| !cell.is_empty() || !name.is_empty());
            let mut json = std::mem::take(row).into_bytes();
            serde_json::Serializer::new(&mut json).collect_map(fields.map(|(field, _)| field))?;
            *row = String::from_utf8(json).map_err(io::Error::other)?;
            return Ok(Some((line, flaw)));
        }
        Ok(None)
    }

    /// Puts the next record in `self.cells`.
    fn split(&mut self, lines: &mut Lines<'_>) -> io::Result<Found> {
        if let Some((line, text)) = self.swallowed.pop_front() {
            let flaw = (!self.cells.start(&text)).then_some(Flaw::OpenQuote);
            return Ok(Some((
                line,
                (text.len() > MAX_ROW).then_some(Flaw::TooLong).or(flaw),
            )));
        }
        while lines.number < self.header.line && lines.advance()? {}
        if !lines.advance()? {
            return Ok(None);
        }
        let (line, mut size) = (lines.number, lines.text.len());
        if size > MAX_ROW {
            return Ok(Some((line, Some(Flaw::TooLong))));
        }
        let mut is_whole = self.cells.start(&lines.text);
        while !is_whole && size <= MAX_ROW && lines.advance()? {
            size += 1 + lines.text.len();
            is_whole = size <= MAX_ROW && self.cells.extend(&lines.text);
            if !lines.text.is_empty() {
                self.swallowed.push_back((lines.number, lines.text.clone()));
            }
        }
        if is_whole {
            self.swallowed.clear();
        }
        Ok(Some((line, (!is_whole).then_some(Flaw::OpenQuote))))
    }
}
