//! Places in a reply: JSON pointers, and headers.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;
use std::str::FromStr;

use reqflow_core::Response;
use reqflow_core::http::HeaderName;
use serde_json::value::{RawValue, to_raw_value};

use super::{children, on_one_line, text_of};

/// A place in a reply: `header:NAME`, or a path into its JSON as RFC 6901 writes it, in which `-1`
/// is an array's last element.
#[derive(Clone, Debug)]
pub struct Pointer(Target);

#[derive(Clone, Debug)]
enum Target {
    Json(Vec<String>),
    Header(HeaderName),
}

impl FromStr for Pointer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(name) = text.strip_prefix("header:") {
            let name = name.trim().parse();
            let name = name.or(Err("write a header's name, as in header:X-Total"))?;
            return Ok(Self(Target::Header(name)));
        }
        if !text.is_empty() && !text.starts_with('/') {
            let steps = text.trim_start_matches('$').split(['.', '[', ']']);
            let meant = Vec::from_iter(steps.filter(|step| !step.is_empty())).join("/");
            return Err(format!(
                "a JSON pointer starts with a slash, as in /{meant}"
            ));
        }
        let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
        let steps = text.split('/').skip(1).map(unescape);
        Ok(Self(Target::Json(steps.collect())))
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |step: &String| step.replace('~', "~0").replace('/', "~1");
        match &self.0 {
            Target::Header(name) => write!(f, "header:{name}"),
            Target::Json(steps) if steps.is_empty() => f.write_str("its top level"),
            Target::Json(steps) => steps
                .iter()
                .try_for_each(|step| write!(f, "/{}", escape(step))),
        }
    }
}

impl Pointer {
    pub(crate) fn is_header(&self) -> bool {
        matches!(self.0, Target::Header(_))
    }

    /// The value at this place in `from`. A header is not there.
    pub(crate) fn follow<'a>(&self, from: &'a RawValue) -> Option<&'a RawValue> {
        let Target::Json(steps) = &self.0 else {
            return None;
        };
        steps.iter().try_fold(from, |value, step| {
            if value.get().starts_with('[') {
                element(value, step)
            } else {
                member(value, step)
            }
        })
    }
}

fn element<'a>(array: &'a RawValue, step: &str) -> Option<&'a RawValue> {
    let index = match step.strip_prefix('-') {
        Some(from_end) => children(array)
            .count()
            .checked_sub(from_end.parse().ok()?)?,
        None => step.parse().ok()?,
    };
    children(array).nth(index)
}

/// The last of that name.
fn member<'a>(object: &'a RawValue, wanted: &str) -> Option<&'a RawValue> {
    let (mut children, mut found) = (children(object), None);
    while let Some((name, value)) = children.next().zip(children.next()) {
        if text_of(name).is_ok_and(|name| name == wanted) {
            found = Some(value);
        }
    }
    found
}

/// What pointers point into: a reply's headers, and its JSON or one element of that.
pub(crate) struct Document<'a> {
    reply: &'a Response,
    json: OnceCell<Option<Cow<'a, RawValue>>>,
}

impl<'a> Document<'a> {
    /// The body is parsed when it is first needed, whatever type it claims.
    pub(crate) fn of(reply: &'a Response) -> Self {
        let json = OnceCell::new();
        Self { reply, json }
    }

    /// With `element` in place of the body.
    pub(crate) fn part(reply: &'a Response, element: Option<&'a RawValue>) -> Self {
        let json = element.map(Cow::Borrowed).into();
        Self { reply, json }
    }

    pub(crate) fn json(&self) -> Option<&RawValue> {
        let parse = || on_one_line(&self.reply.text().ok()?).map(Cow::Owned);
        self.json.get_or_init(parse).as_deref()
    }

    /// The value at that place. A header's is a string.
    pub(crate) fn find(&self, pointer: &Pointer) -> Option<Cow<'_, RawValue>> {
        let Target::Header(name) = &pointer.0 else {
            return pointer.follow(self.json()?).map(Cow::Borrowed);
        };
        let value = String::from_utf8_lossy(self.reply.headers().get(name)?.as_bytes());
        to_raw_value(&value).ok().map(Cow::Owned)
    }
}
