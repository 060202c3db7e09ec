//! JSON that is handled as text, so that no number is rounded and no member moves.

mod fields;
mod object;
mod pointer;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use fields::Fields;
pub(crate) use object::Object;
pub(crate) use pointer::Document;
pub use pointer::Pointer;

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A string's content, or any other value as it is written.
pub(crate) fn text_of(value: &RawValue) -> anyhow::Result<Cow<'_, str>> {
    match value.get() {
        string if string.starts_with('"') => match serde_json::from_str(string) {
            Ok(Text(text)) => Ok(text),
            Err(_) => anyhow::bail!("a string holds half of a surrogate pair"),
        },
        other => Ok(other.into()),
    }
}

pub(crate) fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

/// The ways in which APIs say "no" or "none" without leaving the field out.
pub(crate) fn says_nothing(value: &RawValue) -> bool {
    match value.get() {
        "null" | "false" | "0" | "\"\"" => true,
        text => text.starts_with(['[', '{']) && children(value).next().is_none(),
    }
}

/// An array's elements, or an object's names and values in turn, one at a time. Any other value has none.
pub(crate) fn children(value: &RawValue) -> impl Iterator<Item = &RawValue> {
    let mut rest = value.get();
    std::iter::from_fn(move || {
        rest = rest.strip_prefix(['[', '{', ',', ':'])?.trim_ascii_start();
        // A parser takes long to describe an error.
        if rest.starts_with([']', '}']) {
            return None;
        }
        let child = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()?;
        rest = rest[child.get().len()..].trim_ascii_start();
        Some(child)
    })
}

/// The JSON in `text`. In valid JSON, a line break and the space around it are never in a string.
pub(crate) fn on_one_line(text: &str) -> Option<Box<RawValue>> {
    let json: &RawValue = serde_json::from_str(text).ok()?;
    if memchr::memchr2(b'\n', b'\r', json.get().as_bytes()).is_none() {
        return Some(json.to_owned());
    }
    RawValue::from_string(
        json.get()
            .split(['\n', '\r'])
            .map(str::trim_ascii)
            .collect(),
    )
    .ok()
}

/// A value as it is matched, unless it is null: the same however a server spells it back. A CSV
/// file's `"7"` and a server's `7` are alike.
pub(crate) fn comparable(value: &RawValue) -> Option<String> {
    if value.get().starts_with(['[', '{']) {
        let mut value: Value = value.get().parse().ok()?;
        value.sort_all_objects();
        return Some(value.to_string());
    }
    let text = text_of(value).ok().filter(|_| !is_null(value))?;
    Some(text.into())
}
