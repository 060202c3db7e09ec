//! Records as JSON Lines.

use std::io::{self, Write};

use serde::Serialize;

use super::text::is_control;
use super::{Layout, Record};

pub(super) fn write(record: Record<'_>, layout: &Layout, out: &mut Vec<u8>) -> io::Result<()> {
    let (secrets, echo) = (&layout.secrets, record.echo());
    let mut object = Object::new(out);
    object.member("line", Some(record.row().id.line))?;
    object.member("url", Some(record.url()).filter(|url| !url.is_empty()))?;
    object.member("ok", Some(record.is_ok()))?;
    object.member("status", record.status())?;
    object.member("attempts", Some(record.attempts))?;
    object.member("ms", record.milliseconds())?;
    object.member("final_url", record.final_url(secrets))?;
    object.member("tag", record.request.get_tag())?;
    object.member("meta", echo.and_then(|echo| echo.meta.as_ref()))?;
    object.member("input", echo.and_then(|echo| echo.input.as_ref()))?;
    object.member("error", record.failure(secrets))?;
    object.member(
        "headers",
        layout.headers.then(|| record.headers(secrets)).flatten(),
    )?;
    if let Some(body) = record.body(layout.fallback.as_deref(), secrets) {
        object.member(body.field(), Some(&body))?;
    }
    object.end()
}

/// A JSON object that is being written as one line.
pub(crate) struct Object<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> Object<'a> {
    pub(crate) fn new(out: &'a mut Vec<u8>) -> Self {
        let start = out.len();
        Self { out, start }
    }

    /// Adds a member, unless it has no value. `name` must need no escaping.
    #[inline]
    pub(crate) fn member(&mut self, name: &str, value: Option<impl Serialize>) -> io::Result<()> {
        let Some(value) = value else { return Ok(()) };
        let opening = if self.out.len() == self.start {
            b"{\""
        } else {
            b",\""
        };
        self.out.extend_from_slice(opening);
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
        Ok(serde_json::to_writer(&mut *self.out, &value)?)
    }

    /// Ends the line. JSON allows some control characters in strings that terminals act on, and
    /// that some programs split lines at; those are escaped here.
    pub(crate) fn end(self) -> io::Result<()> {
        if memchr::memchr3(0x7f, 0xc2, 0xe2, &self.out[self.start..]).is_some() {
            let line =
                String::from_utf8(self.out.split_off(self.start)).map_err(io::Error::other)?;
            let mut copied = 0;
            for (at, c) in line
                .char_indices()
                .filter(|&(_, c)| c > '~' && is_control(c))
            {
                write!(self.out, "{}\\u{:04x}", &line[copied..at], u32::from(c))?;
                copied = at + c.len_utf8();
            }
            self.out.extend_from_slice(&line.as_bytes()[copied..]);
        }
        self.out.write_all(b"}\n")
    }
}
