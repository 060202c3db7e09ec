//! The values of settings that have a syntax of their own.

use std::path::Path;
use std::str::FromStr;

use serde_json::value::{RawValue, to_raw_value};

use crate::json::Pointer;

/// How an input is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputFormat {
    /// One URL a line.
    Urls,
    /// One JSON object a line, or a JSON array.
    Jsonl,
    /// A table separated by commas, semicolons or tabs, in which quotes enclose cells.
    Csv,
    /// A table separated by tabs, in which quotes are text.
    Tsv,
}

/// A template of one field of a multipart form.
#[derive(Clone, Debug)]
pub enum FormPart {
    /// `NAME=TEXT`, `NAME=@PATH` or `NAME=<PATH`, which `;type=` and `;filename=` may follow.
    Any(String),
    /// `NAME=TEXT`, whatever the text starts with or holds.
    Text(String),
}

/// A template of one part of a form body.
#[derive(Clone, Debug)]
pub enum Data {
    /// Sent as written; `@FILE` reads it.
    Raw(String),
    /// A field to be escaped, as `NAME=TEXT` or `NAME@FILE`.
    UrlEncoded(String),
}

impl Data {
    /// The file that it reads, if any.
    pub(crate) fn file(&self) -> Option<&str> {
        match self {
            Self::Raw(text) => text.strip_prefix('@'),
            Self::UrlEncoded(text) if text.contains('=') => None,
            Self::UrlEncoded(text) => Some(text.split_once('@')?.1),
        }
    }
}

/// How records are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// The status and the URL, a line for each row.
    Text,
    /// One JSON object a line.
    Jsonl,
    /// The input's columns, and then the record's.
    Csv,
}

impl OutputFormat {
    /// The format that a file of this name gets by default.
    pub fn for_file(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase() {
            extension if extension == "txt" => Self::Text,
            extension if extension == "csv" => Self::Csv,
            _ => Self::Jsonl,
        }
    }
}

/// A default for a field: `FIELD=TEXT` or `FIELD:=JSON`.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub(crate) field: String,
    pub(crate) value: Box<RawValue>,
}

impl FromStr for Assignment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (field, value) = text
            .split_once('=')
            .filter(|(field, _)| !field.trim_end_matches(':').trim().is_empty())
            .ok_or("write FIELD=TEXT or FIELD:=JSON")?;
        let (field, value) = match field.strip_suffix(':') {
            Some(field) => (field, serde_json::from_str(value)),
            None => (field, to_raw_value(value)),
        };
        Ok(Self {
            field: field.trim().into(),
            value: value.map_err(|error| format!("what follows := is not JSON: {error}"))?,
        })
    }
}

/// A field of an item, and where an element of the reply repeats it: `FIELD=POINTER`.
#[derive(Clone, Debug)]
pub struct Match {
    pub(crate) field: String,
    pub(crate) pointer: Pointer,
}

impl FromStr for Match {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (field, pointer) = named_pointer(text, "a field and a JSON pointer, as in id=/id")?;
        Ok(Self { field, pointer })
    }
}

/// A value of the reply that gets a name in the record: `NAME=POINTER`.
#[derive(Clone, Debug)]
pub struct Extraction {
    pub(crate) name: String,
    pub(crate) pointer: Pointer,
}

impl Extraction {
    /// The name of its column or member.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for Extraction {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, pointer) = named_pointer(text, "a name and a pointer, as in answer=/text")?;
        Ok(Self { name, pointer })
    }
}

/// Reads `NAME=POINTER`. The error says to write what is `expected`.
pub(super) fn named_pointer(text: &str, expected: &str) -> Result<(String, Pointer), String> {
    let is_name = |name: &str| !name.trim().is_empty() && !name.contains(char::is_control);
    let pair = text.split_once('=').filter(|(name, _)| is_name(name));
    let (name, pointer) = pair.ok_or_else(|| format!("write {expected}"))?;
    Ok((name.trim().into(), pointer.trim().parse()?))
}
