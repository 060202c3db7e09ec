//! Keeping a value as text, wherever in a request it lands.

use anyhow::{Result, bail};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::IgnoredAny;

const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const PATH: &AsciiSet = &COMPONENT.remove(b':').remove(b'@');
const AUTHORITY: &AsciiSet = &CONTROLS
    .add(b'/')
    .add(b'\\')
    .add(b'?')
    .add(b'#')
    .add(b'@')
    .add(b'%');

/// Leaves room, in a file name of 255 bytes, for the template's own text and a line number.
const MAX_NAME: usize = 180;

/// Where a template's text is going, which its own literal text can change along the way.
#[derive(Clone)]
pub(super) enum Place {
    /// Every value is escaped alike.
    Anywhere(Escape),
    /// The value of a form field, whose literal text is escaped too.
    FormValue,
    /// A URL, with its text so far.
    Url(String),
    Json {
        in_string: bool,
        after_backslash: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escape {
    Verbatim,
    Authority,
    /// Part of a path segment.
    Path,
    /// A whole path segment.
    Segment,
    /// A name or value in a query or form.
    Component,
    JsonString,
    JsonValue,
    Xml,
    FileName,
}

impl Place {
    pub(super) const TEXT: Self = Self::Anywhere(Escape::Verbatim);
    pub(super) const URL: Self = Self::Url(String::new());
    pub(super) const JSON: Self = Self::Json {
        in_string: false,
        after_backslash: false,
    };

    /// Moves past some of the template's own text, and returns it as it is to be sent.
    pub(super) fn literal(&mut self, text: &str) -> String {
        match self {
            Self::Anywhere(_) => {}
            Self::FormValue => return utf8_percent_encode(text, COMPONENT).collect(),
            Self::Url(so_far) => so_far.push_str(text),
            Self::Json {
                in_string,
                after_backslash,
            } => {
                for c in text.chars() {
                    *in_string ^= c == '"' && !*after_backslash;
                    *after_backslash = c == '\\' && !*after_backslash;
                }
            }
        }
        text.into()
    }

    /// Moves past a placeholder that `rest` follows, and returns how to escape its value.
    pub(super) fn placeholder(&mut self, rest: &str) -> Escape {
        match self {
            Self::Anywhere(escape) => *escape,
            Self::FormValue => Escape::Component,
            Self::Json {
                in_string: true, ..
            } => Escape::JsonString,
            Self::Json { .. } => Escape::JsonValue,
            Self::Url(so_far) => {
                let escape = in_url(so_far, rest);
                so_far.push('x');
                escape
            }
        }
    }
}

fn in_url(before: &str, after: &str) -> Escape {
    let past_scheme = before.split_once("://").map_or(before, |(_, rest)| rest);
    if before.is_empty() {
        // A placeholder that opens the URL is the URL, or its base.
        Escape::Verbatim
    } else if before.contains(['?', '#']) {
        Escape::Component
    } else if !past_scheme.contains('/') {
        Escape::Authority
    } else if before.ends_with('/') && (after.is_empty() || after.starts_with(['/', '?', '#'])) {
        Escape::Segment
    } else {
        Escape::Path
    }
}

impl Escape {
    pub(super) fn write(self, value: &str, out: &mut String) -> Result<()> {
        match self {
            Self::Verbatim => out.push_str(value),
            Self::Authority => out.extend(utf8_percent_encode(value, AUTHORITY)),
            // No escape helps here: `DELETE /users/{{id}}` would reach `/users/` or `/`.
            Self::Segment if matches!(value, "" | "." | "..") => {
                bail!("a path segment that is empty or only dots would lead to another path")
            }
            Self::Path | Self::Segment => out.extend(utf8_percent_encode(value, PATH)),
            Self::Component => out.extend(utf8_percent_encode(value, COMPONENT)),
            Self::JsonValue if serde_json::from_str::<IgnoredAny>(value).is_ok() => {
                out.push_str(value)
            }
            Self::JsonValue => out.push_str(&serde_json::to_string(value)?),
            Self::JsonString => {
                let quoted = serde_json::to_string(value)?;
                out.push_str(&quoted[1..quoted.len() - 1]);
            }
            Self::Xml => out.extend(value.chars().map(|c| match c {
                '<' | '>' | '&' | '"' | '\'' => format!("&#{};", u32::from(c)),
                c => c.into(),
            })),
            Self::FileName => {
                let value = &value[..value.floor_char_boundary(MAX_NAME)];
                out.extend(value.char_indices().map(|(at, c)| {
                    let is_special = c.is_control() || r#"/\:*?"<>|~"#.contains(c);
                    if is_special || (at, c) == (0, '.') {
                        '_'
                    } else {
                        c
                    }
                }));
            }
        }
        Ok(())
    }
}
