//! Reading the input: from bytes to lines, and from lines to rows.

mod array;
mod cells;
mod foreign;
mod header;
mod layers;
mod lines;
mod margins;
mod rows;
mod shuffle;
mod source;
mod table;
mod values;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;

use crate::json::Fields;
use crate::settings::{InputFormat, Settings};
use crate::text::same_name;
use crate::warning::Warnings;
use foreign::Foreign;
pub(crate) use foreign::is_aria2_option;
use header::{Dialect, Header, MAX_COLUMNS, Quotes};
use layers::Layers;
pub(crate) use lines::MAX_ROW;
use lines::{Lines, trim};
pub(crate) use rows::{Flaw, RawRow, Rows};
pub(crate) use shuffle::Shuffler;
use source::Bytes;
pub use source::Source;
pub(crate) use source::{Pass, looks_like_url};

/// How many rows of a pipe may lack a field before it counts as missing from all.
const PIPE_SAMPLE: usize = 1000;

/// How many rows of a file are looked at for signs that it is not what it is taken for.
const OPENING: usize = 30;

/// An open input of a known format.
pub(crate) struct Input {
    source: Bytes,
    path: Option<PathBuf>,
    /// Any table is `Csv` here, and `dialect` says what kind.
    format: InputFormat,
    dialect: Dialect,
    layers: Layers,
    header: Option<Header>,
    pub warnings: Warnings,
}

impl Input {
    pub(crate) fn open(source: Source, settings: &Settings, warnings: Warnings) -> Result<Self> {
        let stated = settings.input_format;
        let known = stated.or(settings.no_header.then_some(InputFormat::Csv));
        let mut input = Self {
            source: source.bytes,
            path: source.path,
            format: InputFormat::Urls,
            dialect: Dialect {
                quotes: match stated {
                    Some(InputFormat::Csv) => Some(Quotes::Enclose),
                    Some(InputFormat::Tsv) => Some(Quotes::AreText),
                    _ => None,
                },
                is_named_tsv: source.format == Some(InputFormat::Tsv),
                is_headerless: settings.no_header,
            },
            layers: Layers::default(),
            header: None,
            warnings,
        };
        let format = match source.is_values {
            true => Ok(InputFormat::Jsonl),
            false => input.sniff(known.or(source.format)),
        };
        input.format = format.with_context(|| format!("cannot read {}", input.name()))?;
        Ok(input)
    }

    /// Works out the layers between the bytes and the rows, from the outside in.
    fn sniff(&mut self, known: Option<InputFormat>) -> Result<InputFormat> {
        self.layers.is_gzip = self.first_bytes()?.starts_with(b"\x1f\x8b");
        self.layers.mark = Encoding::for_bom(&self.first_bytes()?).map(|(encoding, _)| encoding);
        let mut lines = self.lines()?;
        lines.advance()?;
        if let Some(foreign) = Foreign::binary(&lines.text) {
            bail!("{foreign}");
        }
        drop(lines);
        match known {
            Some(InputFormat::Urls) => return Ok(InputFormat::Urls),
            Some(InputFormat::Csv | InputFormat::Tsv) => return Ok(InputFormat::Csv),
            _ => {}
        }
        let mut rows = self.rows(Pass::Preview)?;
        rows.next()?;
        let first = trim(&rows.last_line()).to_owned();
        drop(rows);
        // `[::1]` is a host.
        let in_array = first.strip_prefix('[').map(str::trim_start);
        self.layers.is_array =
            in_array.is_some_and(|rest| rest.is_empty() || rest.starts_with(['{', '"', ']']));
        if first == "{" {
            bail!("{}", Foreign::IndentedJson);
        }
        if self.layers.is_array || first.starts_with('{') || known.is_some() {
            return Ok(InputFormat::Jsonl);
        }
        match Foreign::among(&self.opening()?) {
            Some(foreign) => bail!("{foreign}"),
            None => Ok(InputFormat::Urls),
        }
    }

    fn first_bytes(&mut self) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        let bytes = self.layers.bytes(&mut self.source, Pass::Preview)?;
        bytes.take(3).read_to_end(&mut start)?;
        Ok(start)
    }

    fn lines(&mut self) -> io::Result<Lines<'_>> {
        self.layers.lines(&mut self.source, Pass::Preview)
    }

    /// The texts of the first rows. Of a pipe it is one, since the next may be long in coming.
    pub(crate) fn opening(&mut self) -> io::Result<Vec<String>> {
        let count = if self.can_stall() { 1 } else { OPENING };
        self.first_rows(count)
    }

    /// The texts of the first `count` rows, or of fewer if they are very long.
    pub(crate) fn first_rows(&mut self, count: usize) -> io::Result<Vec<String>> {
        let (mut rows, mut texts, mut size) = (self.rows(Pass::Preview)?, Vec::new(), 0);
        while texts.len() < count
            && size <= MAX_ROW
            && let Some(row) = rows.next()?
        {
            size += row.text.len();
            texts.push(row.text.into());
        }
        Ok(texts)
    }

    /// Finds a table's header, which is the first line that names every `wanted` column.
    pub(crate) fn find_header(&mut self, wanted: &[&str]) -> Result<()> {
        if self.format == InputFormat::Csv {
            let (dialect, warnings) = (self.dialect, self.warnings.clone());
            let header = Header::find(self.lines()?, wanted, dialect, &warnings);
            self.header = header.with_context(|| format!("cannot read {}", self.name()))?;
        }
        Ok(())
    }

    /// Notes which of a table's columns requests use. A row of totals lacks one of those.
    pub(crate) fn note_used(&mut self, is_used: impl Fn(&str) -> bool) {
        if let Some(header) = &mut self.header {
            header.used = header.columns.iter().map(|name| is_used(name)).collect();
        }
    }

    /// Whether it is a table that came with a byte-order mark, as spreadsheets need one.
    pub(crate) fn is_marked_table(&self) -> bool {
        self.format == InputFormat::Csv && self.layers.mark.is_some()
    }

    /// The names of the first row's fields, unless the input is empty.
    pub(crate) fn columns(&mut self) -> io::Result<Option<Vec<String>>> {
        match self.format {
            InputFormat::Urls => Ok(Some(vec!["url".into()])),
            InputFormat::Csv | InputFormat::Tsv => {
                Ok(self.header.as_ref().map(|header| header.columns.clone()))
            }
            InputFormat::Jsonl => self.search(|fields| {
                Some(fields.names().take(MAX_COLUMNS).map(String::from).collect())
            }),
        }
    }

    /// Whether any row has this field.
    pub(crate) fn has_field(&mut self, name: &str) -> io::Result<bool> {
        Ok(match self.format {
            InputFormat::Jsonl => self.search(|fields| fields.get(name).map(drop))?.is_some(),
            _ => self
                .columns()?
                .iter()
                .flatten()
                .any(|column| same_name(column, name)),
        })
    }

    fn search<T>(&mut self, find: impl Fn(Fields<'_>) -> Option<T>) -> io::Result<Option<T>> {
        let sample = if self.can_stall() {
            PIPE_SAMPLE
        } else {
            usize::MAX
        };
        let mut rows = self.rows(Pass::Preview)?;
        for _ in 0..sample {
            let Some(row) = rows.next()? else { break };
            if let Some(found) = Fields::parse(row.text).ok().and_then(&find) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The rows, from the first.
    pub(crate) fn rows(&mut self, pass: Pass) -> io::Result<Rows<'_>> {
        let lines = match (self.format, &self.header) {
            (InputFormat::Csv, None) => Lines::new(Box::new(io::empty())),
            _ => self.layers.lines(&mut self.source, pass)?,
        };
        Ok(Rows::new(
            lines,
            self.header.as_ref(),
            self.layers.is_utf16(),
        ))
    }

    /// A second reader of the same input, if it is a file.
    pub(crate) fn reopen(&self) -> Option<Self> {
        let path = self.path.as_deref().filter(|_| !self.can_stall())?;
        Some(Self {
            source: Bytes::file(path).ok()?,
            path: self.path.clone(),
            header: self.header.clone(),
            warnings: Warnings::default(),
            ..*self
        })
    }

    /// How many rows it has.
    pub(crate) fn count(mut self) -> io::Result<u64> {
        let (mut rows, mut count) = (self.rows(Pass::Last)?, 0);
        while rows.next()?.is_some() {
            count += 1;
        }
        Ok(count)
    }

    pub(crate) fn format(&self) -> InputFormat {
        self.format
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub(crate) fn name(&self) -> String {
        self.path()
            .map_or("the input".into(), |path| path.display().to_string())
    }

    /// Whether a read may wait for another program.
    pub(crate) fn can_stall(&self) -> bool {
        matches!(self.source, Bytes::Pipe(_))
    }
}

/// The format that a file's extension names, or the one before `.gz`.
fn format_of(path: &Path) -> Option<InputFormat> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "jsonl" | "jl" | "ndjson" => Some(InputFormat::Jsonl),
        "csv" => Some(InputFormat::Csv),
        "tsv" => Some(InputFormat::Tsv),
        "gz" => format_of(path.file_stem()?.as_ref()),
        _ => None,
    }
}
