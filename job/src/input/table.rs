//! A table's records, each as a JSON object of strings.

use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::mem;

use serde::Serializer;

use super::cells::{Cells, continues_cell, has_loose_quote, width};
use super::header::{Header, Quotes};
use super::lines::{Lines, MAX_ROW, is_fence, trim};
use super::margins::Margins;
use super::rows::{Flaw, Found, read};

pub(super) struct TableReader<'a> {
    header: &'a Header,
    cells: Cells,
    /// The lines that an open quote swallowed, to be read again as rows of their own.
    swallowed: VecDeque<u8>,
    /// The line on which the last record began.
    line: u32,
    margins: Margins,
    /// A row that was read early, to learn that the one before it is data.
    ahead: Option<(Found, String)>,
}

/// How a quote that was open at the end of its line ends.
enum Closing {
    /// It encloses a cell, and the record is whole.
    Cell,
    /// It encloses nothing, and the lines below it are rows.
    Never,
    Flawed(Flaw),
}

impl<'a> TableReader<'a> {
    pub(super) fn new(header: &'a Header) -> Self {
        Self {
            header,
            cells: Cells::new(header.separator),
            swallowed: VecDeque::new(),
            line: 0,
            margins: Margins::new(&header.used),
            ahead: None,
        }
    }

    /// Replaces `row` with the next row. Only one that may be no data waits for what follows it.
    pub(super) fn next(
        &mut self,
        lines: &mut Lines<'_>,
        garbled: &[char],
        row: &mut String,
    ) -> io::Result<Found> {
        let found = match self.ahead.take() {
            Some((found, text)) => {
                *row = text;
                found
            }
            None => self.read(lines, garbled, row)?,
        };
        if let Some((line, None)) = found
            && let Some(flaw) = self.margins.suspicion()
        {
            let mut text = String::new();
            let next = self.read(lines, garbled, &mut text)?;
            self.ahead = Some((next, text));
            let is_confirmed = self.margins.confirms(flaw, next.is_some());
            return Ok(Some((line, is_confirmed.then_some(flaw))));
        }
        Ok(found)
    }

    fn read(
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
            let Header {
                columns, written, ..
            } = self.header;
            let mut cells = self.cells.iter().map(|cell| {
                let (text, cell_flaw) = read(cell, garbled);
                flaw = flaw.or(cell_flaw);
                text
            });
            let named: Vec<_> = cells.by_ref().take(columns.len()).collect();
            let has_extra = cells.any(|cell| !trim(&cell).is_empty());
            drop(cells);
            let cells = || named.iter().map(|cell| trim(cell));
            if has_extra {
                flaw = Some(Flaw::ExtraCells);
            } else if cells().all(|cell| cell.is_empty() || is_fence(cell)) || cells().eq(written) {
                // Joining files leaves their headers among the rows.
                continue;
            }
            self.margins.add(cells());
            let fields = (columns.iter().zip(cells()).zip(written))
                .filter(|((_, cell), name)| !cell.is_empty() || !name.is_empty());
            let mut json = mem::take(row).into_bytes();
            serde_json::Serializer::new(&mut json).collect_map(fields.map(|(field, _)| field))?;
            *row = String::from_utf8(json).map_err(io::Error::other)?;
            return Ok(Some((line, flaw)));
        }
        Ok(None)
    }

    /// Puts the next record in `self.cells`.
    fn split(&mut self, lines: &mut Lines<'_>) -> io::Result<Found> {
        if !self.swallowed.is_empty() {
            let mut text = Vec::new();
            self.swallowed.read_until(b'\n', &mut text)?;
            text.pop();
            self.line += 1;
            let is_whole = self.start(&text);
            let flaw = if is_whole { None } else { self.stray(&text) };
            return Ok(Some((self.line, flaw)));
        }
        while lines.number < self.header.line && lines.advance()? {}
        if !lines.advance()? {
            return Ok(None);
        }
        self.line = lines.number;
        let flaw = if lines.text.len() > MAX_ROW {
            Some(Flaw::TooLong)
        } else if self.start(&lines.text) {
            None
        } else {
            let opening = lines.text.clone();
            match self.close_quote(&opening, lines)? {
                Closing::Cell => None,
                Closing::Never => self.stray(&opening),
                Closing::Flawed(flaw) => Some(flaw),
            }
        };
        Ok(Some((self.line, flaw)))
    }

    /// Starts a record with `line`, and returns whether that is all of it.
    fn start(&mut self, line: &[u8]) -> bool {
        let Header {
            separator, quotes, ..
        } = *self.header;
        if quotes != Quotes::AreText {
            let is_whole = self.cells.start(line);
            let is_text = || {
                has_loose_quote(line, separator)
                    && width(line, separator) <= self.header.columns.len()
            };
            if !(is_whole && quotes == Quotes::Either && is_text()) {
                return is_whole;
            }
        }
        self.cells.take_literally(line);
        true
    }

    /// Deals with a line whose quote encloses nothing.
    fn stray(&mut self, line: &[u8]) -> Option<Flaw> {
        self.cells.take_literally(line);
        (self.header.quotes == Quotes::Enclose).then_some(Flaw::OpenQuote)
    }

    /// Reads on to the end of a record that has a line break in a quoted cell.
    fn close_quote(&mut self, opening: &[u8], lines: &mut Lines<'_>) -> io::Result<Closing> {
        let Header {
            separator, quotes, ..
        } = *self.header;
        let columns = self.header.columns.len();
        let is_row = |line: &[u8]| quotes == Quotes::Either && width(line, separator) == columns;
        let (mut size, mut has_rows) = (opening.len(), false);
        while lines.advance()? {
            size += 1 + lines.text.len();
            if size > MAX_ROW {
                lines.put_back();
                return Ok(Closing::Flawed(Flaw::LongQuote));
            }
            if !continues_cell(&lines.text, separator) {
                lines.put_back();
                break;
            }
            if !self.cells.extend(lines.after, &lines.text) {
                has_rows |= is_row(&lines.text);
                self.swallowed.extend(lines.text.iter().chain(b"\n"));
                continue;
            }
            // A cell with line breaks shares one row's separators out between its first line and
            // its last. Only if there are none can each of those be as wide as a row.
            let ends_are_rows = is_row(opening) && is_row(&lines.text);
            if ends_are_rows && columns > 1 {
                lines.put_back();
                break;
            }
            self.swallowed.clear();
            return Ok(match ends_are_rows || has_rows {
                true => Closing::Flawed(Flaw::DoubtfulQuote(lines.number)),
                false => Closing::Cell,
            });
        }
        Ok(Closing::Never)
    }
}
