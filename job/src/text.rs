//! Text as it comes from files, and as it is safe to show or to put in a URL.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

/// What cannot stand for itself in every part of a URL.
pub(crate) const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Drops a byte-order mark, and turns UTF-16 into UTF-8. Other bytes pass unchanged.
pub(crate) fn decoded<R: Read>(bytes: R) -> DecodeReaderBytes<R, Vec<u8>> {
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Whether two names of fields or columns differ in letter case at most.
pub(crate) fn same_name(one: &str, other: &str) -> bool {
    if one.is_ascii() && other.is_ascii() {
        one.eq_ignore_ascii_case(other)
    } else {
        one.to_lowercase() == other.to_lowercase()
    }
}

/// `text` on one line, with nothing that a terminal would act on.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape_if(text, |_| true)
}

/// Escapes the control characters and line separators that pass `filter`.
pub(crate) fn escape_if(text: &str, filter: impl Fn(char) -> bool) -> Cow<'_, str> {
    // Without an early exit, this loop is vectorised.
    if text
        .bytes()
        .fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'))
    {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_control(c) && filter(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

pub(crate) fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')
}
