//! Records, turned into the columns of a frame.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use pyo3::prelude::*;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::convert::invalid;

/// Columns of JSON, which Python parses a column at a time: far quicker than a record at a time.
#[pyclass(module = "reqflow._native")]
#[derive(Default)]
pub(crate) struct Table {
    rows: usize,
    /// The records' own columns, and those of their `fields`.
    own: Columns,
    extracted: Columns,
}

#[derive(Default)]
struct Columns {
    places: HashMap<String, usize>,
    columns: Vec<Column>,
}

struct Column {
    name: String,
    /// Each cell, followed by `,\n`.
    cells: String,
    rows: usize,
}

type Named = Vec<(String, String)>;

#[pymethods]
impl Table {
    /// A table that has these columns first, even if no record does.
    #[new]
    fn new(own: Vec<String>, extracted: Vec<String>) -> Self {
        let mut table = Self::default();
        own.iter().for_each(|name| _ = table.own.named(name));
        extracted
            .iter()
            .for_each(|name| _ = table.extracted.named(name));
        table
    }

    /// Adds the records on these whole lines.
    fn add(&mut self, py: Python<'_>, lines: &[u8]) -> PyResult<()> {
        let add_all = || {
            str::from_utf8(lines)?
                .lines()
                .try_for_each(|line| self.add_record(line))
        };
        py.detach(add_all).map_err(invalid)
    }

    /// Takes the records' own columns, and then the extracted ones. Each is its name, and its
    /// cells, with `,\n` between them. The last cell is one more `null`, for rows with no record.
    fn finish(&mut self) -> (Named, Named) {
        let table = std::mem::take(self);
        (
            table.own.finish(table.rows),
            table.extracted.finish(table.rows),
        )
    }
}

impl Table {
    fn add_record(&mut self, line: &str) -> anyhow::Result<()> {
        for (name, value) in members(line)? {
            match &*name {
                "input" => {}
                "error" => {
                    for (name, value) in members(value.get())? {
                        let name = if name == "kind" { "error" } else { &name };
                        self.own.set(name, self.rows, value);
                    }
                }
                "fields" => {
                    for (name, value) in members(value.get())? {
                        self.extracted.set(&name, self.rows, value);
                    }
                }
                name => self.own.set(name, self.rows, value),
            }
        }
        self.rows += 1;
        Ok(())
    }
}

impl Columns {
    fn named(&mut self, name: &str) -> &mut Column {
        let place = self.places.get(name).copied().unwrap_or_else(|| {
            self.places.insert(name.into(), self.columns.len());
            self.columns.push(Column {
                name: name.into(),
                cells: String::new(),
                rows: 0,
            });
            self.columns.len() - 1
        });
        &mut self.columns[place]
    }

    fn set(&mut self, name: &str, row: usize, value: &RawValue) {
        let column = self.named(name);
        column.fill_to(row);
        column.push(value.get());
    }

    fn finish(self, rows: usize) -> Named {
        let finish = |mut column: Column| {
            column.fill_to(rows);
            (column.name, column.cells + "null")
        };
        self.columns.into_iter().map(finish).collect()
    }
}

impl Column {
    fn fill_to(&mut self, rows: usize) {
        (self.rows..rows).for_each(|_| self.push("null"));
    }

    fn push(&mut self, json: &str) {
        self.cells.extend([json, ",\n"]);
        self.rows += 1;
    }
}

/// The members of a JSON object, with each value as its text.
#[pyfunction]
pub(crate) fn split_object(object: &str) -> PyResult<Vec<(Cow<'_, str>, &str)>> {
    let members = members(object).map_err(invalid)?.into_iter();
    Ok(members.map(|(name, value)| (name, value.get())).collect())
}

/// An object's members in order, with their values as they were written.
fn members(object: &str) -> serde_json::Result<Vec<(Cow<'_, str>, &RawValue)>> {
    #[derive(serde::Deserialize)]
    struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

    struct Members;

    impl<'a> Visitor<'a> for Members {
        type Value = Vec<(Cow<'a, str>, &'a RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a record")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::with_capacity(16);
            while let Some((Name(name), value)) = map.next_entry()? {
                members.push((name, value));
            }
            Ok(members)
        }
    }

    serde_json::Deserializer::from_str(object).deserialize_map(Members)
}
