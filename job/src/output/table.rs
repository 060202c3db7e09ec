//! Records as CSV: the input's columns, then the extracted values, then the record's.

use std::collections::HashMap;
use std::io::{self, Write};

use super::merge::OWN;
use super::record::Content;
use super::{Layout, Record};
use crate::json::{Fields, is_null, text_of};
use crate::text::{escape_if, same_name};

const COLUMNS: [&str; 10] = [
    "line",
    "url",
    "ok",
    "status",
    "attempts",
    "ms",
    "final_url",
    "error",
    "message",
    "may_have_run",
];

/// The columns of a CSV output.
#[derive(Default)]
pub(crate) struct Table {
    input: Vec<String>,
    /// The index in `input` of each name, as it is written and in lower case.
    places: HashMap<String, usize>,
    extracted: Vec<String>,
    record: Vec<&'static str>,
    /// Whether it opens with a byte-order mark, without which a spreadsheet misreads UTF-8.
    pub is_marked: bool,
}

impl Table {
    /// `optional` names the record's columns that only some jobs have.
    pub(crate) fn new(
        input: Vec<String>,
        extracted: Vec<String>,
        optional: impl IntoIterator<Item = &'static str>,
    ) -> Self {
        let record = COLUMNS.into_iter().chain(optional).collect();
        let lower = input.iter().map(|name| name.to_lowercase()).zip(0..);
        let places = lower.chain(input.iter().cloned().zip(0..)).collect();
        Self {
            input,
            places,
            extracted,
            record,
            is_marked: false,
        }
    }

    pub(crate) fn header(&self) -> io::Result<Vec<u8>> {
        let mut names = self.input.clone();
        let extracted = self.extracted.iter().map(String::as_str);
        for mut name in extracted
            .chain(self.record.iter().copied())
            .map(String::from)
        {
            while names.iter().any(|column| same_name(column, &name)) {
                name.insert_str(0, "result_");
            }
            names.push(name);
        }
        let mut header = Vec::from(if self.is_marked { "\u{feff}" } else { "" });
        let names = names.iter().map(|name| from_user(name));
        // A journal holds the header as it is written, so its quoting must never change.
        write_cells(names, &[',', '"', '\r', '\n'], &mut header)?;
        Ok(header)
    }

    pub(super) fn write(
        &self,
        record: Record<'_>,
        layout: &Layout,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let (secrets, details) = (&*layout.secrets.with(record.request), record.details());
        let data = details.and_then(|details| Fields::parse(details.input.as_ref()?.get()).ok());
        let data = data.unwrap_or_default();
        let mut input = vec![None; self.input.len()];
        let left_over = data.select(|name, value| {
            let place = self
                .places
                .get(name)
                .or_else(|| self.places.get(&name.to_lowercase()));
            match place.map(|&place| &mut input[place]) {
                Some(cell @ None) => *cell = Some(value),
                _ => return true,
            }
            false
        });
        let input = input.into_iter().map(|value| {
            let value = value.filter(|value| !is_null(value));
            Some(from_user(&text_of(value?).ok()?))
        });

        let failure = record.failure(secrets);
        let Content { fields, body } = record.content(layout, secrets);
        let extracted = (0..self.extracted.len()).map(|index| {
            let value = fields
                .get(index)?
                .as_deref()
                .filter(|value| !is_null(value))?;
            // Of JSON, only a negative number starts so, and that is no formula.
            Some(match value.get().starts_with('-') {
                true => value.get().into(),
                false => from_server(&text_of(value).unwrap_or(value.get().into())),
            })
        });
        let body_as = |fields: &[&str]| {
            let body = body.as_ref().filter(|body| fields.contains(&body.field()));
            body.map(|body| body.as_str())
        };
        let cell = |column: &&str| {
            Some(match *column {
                "line" => record.row.line.to_string(),
                "id" => from_user(details?.id.as_ref()?),
                "page" => record.page()?.to_string(),
                "url" => from_user(&record.url(&layout.secrets)),
                "ok" => record.is_ok().to_string(),
                "status" => record.status()?.to_string(),
                "attempts" => record.attempts.to_string(),
                "ms" => record.milliseconds()?.to_string(),
                "cost" => record.cost?.amount().to_string(),
                "final_url" => from_server(&record.final_url(secrets)?),
                "error" => failure.as_ref()?.kind.into(),
                "message" => from_server(&failure.as_ref()?.message),
                "may_have_run" => failure.as_ref()?.may_have_run.to_string(),
                "tag" => from_user(record.request.tag_str()?),
                "meta" => from_user(&text_of(details?.meta.as_ref()?).ok()?),
                "input" => from_user(left_over.to_json()?.get()),
                "headers" => from_server(&record.headers(secrets)?.to_string()),
                "body" => from_server(body_as(&["body", "json"])?),
                field => from_server(body_as(&[field])?),
            })
        };
        write_cells(
            input
                .chain(extracted)
                .chain(self.record.iter().map(cell))
                .map(Option::unwrap_or_default),
            &[',', '"', '\r', '\n', ';', '\t'],
            out,
        )
    }

    /// As [`Layout::merge`].
    pub(super) fn merge(&self, original: &[u8], own: &[u8], out: &mut Vec<u8>) {
        let are_own = (self.input.iter().map(|_| true))
            .chain(self.extracted.iter().map(|_| false))
            .chain(self.record.iter().map(|name| OWN.contains(name)));
        let cells = written_cells(original).zip(written_cells(own)).zip(are_own);
        let cells = cells.map(|((original, own), is_own)| if is_own { own } else { original });
        out.extend(Vec::from_iter(cells).join(&b','));
        out.push(b'\n');
    }
}

/// The cells of a line that [`write_cells`] wrote, with their quotes.
fn written_cells(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    line.strip_suffix(b"\n")
        .unwrap_or(line)
        .split(move |&byte| {
            is_quoted ^= byte == b'"';
            byte == b',' && !is_quoted
        })
}

/// Writes a line, with quotes around each cell that has a `special` character.
fn write_cells(
    cells: impl Iterator<Item = String>,
    special: &[char],
    out: &mut Vec<u8>,
) -> io::Result<()> {
    for (index, cell) in cells.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        if cell.contains(special) {
            write!(out, "\"{}\"", cell.replace('"', "\"\""))?;
        } else {
            out.extend_from_slice(cell.as_bytes());
        }
    }
    writeln!(out)
}

/// Puts an apostrophe before whatever a spreadsheet could take for a formula.
///
/// Where the locale's separator is not a comma, a spreadsheet ignores the quotes of a cell in the
/// middle of a line, and starts a cell at each semicolon, tab or line break inside it.
fn from_server(text: &str) -> String {
    const BREAKS: [char; 4] = [';', '\t', '\n', '\r'];
    let text = escape_if(text, |c| !BREAKS.contains(&c));
    let mut safe = String::with_capacity(text.len());
    for (index, piece) in text.split_inclusive(BREAKS).enumerate() {
        let could_run = match index {
            0 => {
                text.starts_with(['\t', '\r'])
                    || text.trim_start().starts_with(['=', '+', '-', '@'])
            }
            _ => is_formula(piece.trim_start_matches([' ', '"'])),
        };
        safe.extend(could_run.then_some('\''));
        safe.push_str(piece);
    }
    safe
}

/// Prose is full of lines such as `- item` and `@name`. Those can do nothing unless they call a
/// function or a program, and so are left as they are.
fn is_formula(text: &str) -> bool {
    let calls = || {
        let mut pairs = text.as_bytes().array_windows();
        text.contains('|') && text.contains('!')
            || pairs.any(|&[name, next]| name.is_ascii_alphanumeric() && next == b'(')
    };
    text.starts_with('=') && text.contains(char::is_alphanumeric)
        || text.starts_with(['+', '-', '@']) && calls()
}

/// Like [`from_server`], except that phone numbers and negative numbers come back unchanged.
fn from_user(text: &str) -> String {
    let is_numeric = text
        .chars()
        .all(|c| c.is_ascii_digit() || "+-., ()".contains(c));
    if is_numeric {
        text.into()
    } else {
        from_server(text)
    }
}
