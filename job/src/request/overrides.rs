//! What a row of JSON Lines says about its own request.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use reqflow_core::http::HeaderMap;
use reqflow_core::{Bytes, Method};
use serde_json::value::RawValue;

use super::{FORM, JSON, add_header};
use crate::cost::Cost;
use crate::input::MAX_ROW;
use crate::json::{Fields, is_null, text_of};
use crate::pages::Bookmark;
use crate::settings::parse;
use crate::text::same_name;

const FIELDS: [&str; 12] = [
    "method",
    "headers",
    "query",
    "body",
    "json",
    "form",
    "timeout",
    "tag",
    "limit_key",
    "cost",
    "idempotent",
    "meta",
];

/// The values that beat the settings'. A null counts as absent.
#[derive(Default)]
pub(super) struct Overrides<'a> {
    pub method: Option<Method>,
    pub headers: HeaderMap,
    pub query: Vec<(String, String)>,
    /// The body, and its type if that follows from the field.
    pub body: Option<(Bytes, Option<&'static str>)>,
    pub timeout: Option<Duration>,
    pub tag: Option<Cow<'a, str>>,
    pub key: Option<Cow<'a, str>>,
    pub cost: Option<Cost>,
    pub idempotent: Option<bool>,
    /// With the first page's `Idempotency-Key`, a later one would get the first's reply.
    pub is_later_page: bool,
}

/// The field of a request that `name` means, if any.
pub(super) fn request_field(name: &str) -> Option<&'static str> {
    FIELDS
        .into_iter()
        .find(|known| known.len() == name.len() && same_name(known, name))
}

impl<'a> Overrides<'a> {
    pub(super) fn read(fields: &Fields<'a>) -> Result<Self> {
        let mut overrides = Self::default();
        for (name, value) in fields.iter().filter(|(_, value)| !is_null(value)) {
            if let Some(field) = request_field(name) {
                overrides
                    .set(field, value)
                    .with_context(|| format!("bad {field:?} field"))?;
            }
        }
        Ok(overrides)
    }

    /// With what a later page changes, if there is a `bookmark`.
    pub(super) fn on_page(mut self, bookmark: Option<&Bookmark>) -> Self {
        self.is_later_page = bookmark.is_some();
        if bookmark.is_some_and(|bookmark| bookmark.is_get) {
            (self.method, self.body) = (Some(Method::GET), Some((Bytes::new(), None)));
        }
        self
    }

    fn set(&mut self, field: &str, value: &'a RawValue) -> Result<()> {
        let text = || text_of(value);
        match field {
            "method" => self.method = Some(parse::method(&text()?).map_err(Error::msg)?),
            "timeout" => self.timeout = Some(parse::timeout(&text()?).map_err(Error::msg)?),
            "tag" => self.tag = Some(text()?),
            "limit_key" => self.key = Some(text()?),
            "cost" => self.cost = Some(Cost::parse(&text()?)?),
            "idempotent" => self.idempotent = Some(text()?.parse()?),
            "query" => self.query = pairs(value)?,
            "headers" => {
                for (name, value) in pairs(value)? {
                    add_header(&mut self.headers, name.parse()?, value)?;
                }
            }
            "body" if value.get().starts_with('"') => {
                self.set_body(text()?.into_owned().into(), None)?;
            }
            "body" if !value.get().starts_with(['{', '[']) => {
                bail!("it must be a string, an object or an array; \"json\" takes any JSON")
            }
            "body" | "json" => self.set_body(value.get().to_owned().into(), Some(JSON))?,
            "form" => {
                let encoded = serde_urlencoded::to_string(pairs(value)?)?;
                self.set_body(encoded.into(), Some(FORM))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn set_body(&mut self, body: Bytes, kind: Option<&'static str>) -> Result<()> {
        let earlier = self.body.replace((body, kind));
        ensure!(
            earlier.is_none(),
            "a row can have only one of \"body\", \"json\" and \"form\""
        );
        Ok(())
    }
}

/// An object's members as text. An array repeats its name, and a null leaves it out.
fn pairs(object: &RawValue) -> Result<Vec<(String, String)>> {
    let members = Fields::parse(object.get()).map_err(|_| anyhow!("it must be an object"))?;
    let (mut pairs, mut size) = (Vec::new(), 0);
    for (name, value) in members.iter() {
        let values = serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]);
        for value in values.into_iter().filter(|value| !is_null(value)) {
            size += name.len() + value.get().len();
            ensure!(
                size <= MAX_ROW,
                "with its names repeated, it is longer than 16 MiB"
            );
            pairs.push((name.into(), text_of(value)?.into()));
        }
    }
    Ok(pairs)
}
