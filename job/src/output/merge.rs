//! The record of a row that repeats an id: its own line and data, with another row's result.

use std::io;

use super::Layout;
use crate::json::{Fields, Object};
use crate::settings::OutputFormat;

/// The fields that are the row's own. It has no `cost`, so that the records' costs add up.
pub(super) const OWN: [&str; 5] = ["line", "tag", "meta", "input", "cost"];

impl Layout {
    /// Adds to `text` the record `original`, with the fields that are the row's from its `own`.
    pub(crate) fn merge(&self, original: &[u8], own: &[u8], text: &mut Vec<u8>) -> io::Result<()> {
        match self.format {
            OutputFormat::Text => text.extend(original),
            OutputFormat::Csv => self.table.merge(original, own, text),
            OutputFormat::Jsonl => {
                let original: Fields<'_> = serde_json::from_slice(original)?;
                let own: Fields<'_> = serde_json::from_slice(own)?;
                let mut object = Object::new(text);
                for (name, value) in original.iter() {
                    let is_own = OWN.contains(&name);
                    object.member(name, if is_own { own.get(name) } else { Some(value) })?;
                }
                for name in OWN.into_iter().filter(|name| original.get(name).is_none()) {
                    object.member(name, own.get(name))?;
                }
                object.end()?;
            }
        }
        Ok(())
    }
}
