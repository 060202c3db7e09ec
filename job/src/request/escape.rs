//! Keeping a value as text, wherever in a request it lands.

use anyhow::{Context, Result, ensure};
use percent_encoding::{AsciiSet, utf8_percent_encode};
use serde::de::IgnoredAny;

use crate::json::on_one_line;
use crate::text::COMPONENT;

const PATH: &AsciiSet = &COMPONENT.remove(b':').remove(b'@');
/// Safe in a path or query too, since a URL that opens with a placeholder may have got to either.
const AUTHORITY: &AsciiSet = &COMPONENT.remove(b':').remove(b'[').remove(b']');

/// Leaves room, in a file name of 255 bytes, for the template's own text and a line number.
const MAX_NAME: usize = 180;

/// What a template's text is part of, which its own literal text can change along the way.
#[derive(Clone)]
pub(super) enum Syntax {
    /// Every value is escaped alike.
    Uniform(Escape),
    /// The value of a form field, whose literal text is escaped too.
    FormValue,
    /// A URL, with its text so far.
    Url(String),
    /// The path of a file to read.
    File { has_begun: bool },
    Json {
        in_string: bool,
        after_backslash: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escape {
    Verbatim,
    /// What opens a URL: all of it, or its base.
    Base,
    Authority,
    Path,
    /// A name or value in a query or form.
    Component,
    JsonString,
    JsonValue,
    /// Text that is to be read as JSON, and must be that.
    JsonText,
    Xml,
    FileName,
    /// What opens the path of a file: all of it, or its folder.
    FileRoot,
    /// A later part of that path, which must stay below what comes before it.
    FilePart,
}

impl Syntax {
    pub(super) const TEXT: Self = Self::Uniform(Escape::Verbatim);
    pub(super) const URL: Self = Self::Url(String::new());
    pub(super) const FILE: Self = Self::File { has_begun: false };
    pub(super) const JSON: Self = Self::Json {
        in_string: false,
        after_backslash: false,
    };

    /// Moves past some of the template's own text, and returns it as it is to be sent.
    pub(super) fn literal(&mut self, text: &str) -> String {
        match self {
            Self::Uniform(_) => {}
            Self::FormValue => return utf8_percent_encode(text, COMPONENT).collect(),
            Self::Url(so_far) => so_far.push_str(text),
            Self::File { has_begun } => *has_begun |= !text.is_empty(),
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

    /// Moves past a placeholder, and returns how to escape its value.
    pub(super) fn placeholder(&mut self) -> Result<Escape> {
        Ok(match self {
            Self::Uniform(escape) => *escape,
            Self::FormValue => Escape::Component,
            Self::File { has_begun } => match std::mem::replace(has_begun, true) {
                true => Escape::FilePart,
                false => Escape::FileRoot,
            },
            Self::Json {
                in_string,
                after_backslash,
            } => {
                ensure!(
                    !*after_backslash,
                    "a backslash before {{{{ would undo the value's escapes; double it"
                );
                if *in_string {
                    Escape::JsonString
                } else {
                    Escape::JsonValue
                }
            }
            Self::Url(so_far) => {
                let escape = in_url(so_far);
                so_far.push('x');
                escape
            }
        })
    }
}

fn in_url(before: &str) -> Escape {
    let past_scheme = before.split_once("://").map_or(before, |(_, rest)| rest);
    if before.is_empty() {
        Escape::Base
    } else if before.contains(['?', '#']) {
        Escape::Component
    } else if past_scheme.contains('/') {
        Escape::Path
    } else {
        Escape::Authority
    }
}

/// Whether URL parsers drop this when it is all that stands between two slashes.
pub(super) fn is_empty_or_dots(text: &str) -> bool {
    matches!(text, "" | "." | "..")
}

/// Fails if the host or path segment around byte `at` of `url` is empty or only dots. No escape
/// helps there: `/users/{{id}}` would reach `/users/` or `/`, and `https://{{host}}/users` the host
/// `users`.
pub(super) fn check_segment(url: &str, at: usize) -> Result<()> {
    let (before, after) = url.split_at(at);
    let start = before.rfind(['/', '\\']).map_or(0, |slash| slash + 1);
    let end = at + after.find(['/', '\\', '?', '#']).unwrap_or(after.len());
    ensure!(
        before.contains(['?', '#']) || !is_empty_or_dots(url[start..end].trim()),
        "a host or path segment that is empty or only dots would lead elsewhere"
    );
    Ok(())
}

impl Escape {
    pub(super) fn write(self, value: &str, out: &mut String) -> Result<()> {
        match self {
            Self::Verbatim => out.push_str(value),
            Self::Base => {
                ensure!(!value.trim().is_empty(), "it opens the URL, and is empty");
                out.push_str(value);
            }
            Self::FileRoot => {
                ensure!(!value.is_empty(), "it opens the file's path, and is empty");
                out.push_str(value);
            }
            Self::FilePart => {
                // A last dot could meet another.
                let mut parts = value.rsplit(['/', '\\']);
                let leads_out =
                    matches!(parts.next(), Some("." | "..")) || parts.any(|part| part == "..");
                ensure!(!leads_out, "it would lead out of the file's folder");
                out.push_str(value);
            }
            Self::Authority => out.extend(utf8_percent_encode(value, AUTHORITY)),
            Self::Path => out.extend(utf8_percent_encode(value, PATH)),
            Self::Component => out.extend(utf8_percent_encode(value, COMPONENT)),
            Self::JsonValue if serde_json::from_str::<IgnoredAny>(value).is_ok() => {
                out.push_str(value)
            }
            Self::JsonValue => out.push_str(&serde_json::to_string(value)?),
            Self::JsonText if value.trim().is_empty() => out.push_str("null"),
            Self::JsonText => out.push_str(on_one_line(value).context("it is not JSON")?.get()),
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
