//! Records as JSON Lines.

use std::io;

use super::{Layout, Record};
use crate::cost::Cost;
use crate::json::{Fields, Object};

pub(super) fn write(record: Record<'_>, layout: &Layout, out: &mut Vec<u8>) -> io::Result<()> {
    let (secrets, details) = (&*layout.secrets.with(record.request), record.details());
    let mut object = Object::new(out);
    object.member("line", Some(record.row.line))?;
    object.member("id", details.and_then(|details| details.id.as_ref()))?;
    object.member("page", record.page())?;
    object.member(
        "url",
        Some(record.url(&layout.secrets)).filter(|url| !url.is_empty()),
    )?;
    object.member("ok", Some(record.is_ok()))?;
    object.member("status", record.status())?;
    object.member("attempts", Some(record.attempts))?;
    object.member("ms", record.milliseconds())?;
    object.member("cost", record.cost.map(Cost::to_json))?;
    object.member("final_url", record.final_url(secrets))?;
    object.member("tag", record.request.tag_str())?;
    object.member("meta", details.and_then(|details| details.meta.as_ref()))?;
    object.member("input", details.and_then(|details| details.input.as_ref()))?;
    object.member("error", record.failure(secrets))?;
    object.member(
        "headers",
        layout.headers.then(|| record.headers(secrets)).flatten(),
    )?;
    let content = record.content(layout, secrets);
    if content.fields.iter().any(Option::is_some) {
        let named = layout.extract.iter().zip(&content.fields);
        let found = named.filter_map(|(field, value)| Some((&*field.name, value.as_deref()?)));
        object.member("fields", Some(Fields::from_iter(found)))?;
    }
    if let Some(body) = content.body {
        object.member(body.field(), Some(&body))?;
    }
    object.end()
}
