//! Changing one parameter of a URL, and leaving the others as they are written.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// A URL, taken apart at its query.
pub(super) struct Query<'a> {
    pub before: &'a str,
    /// Each `name=value`, still escaped.
    pub pairs: Vec<Cow<'a, str>>,
}

impl<'a> Query<'a> {
    pub(super) fn of(url: &'a str) -> Self {
        let url = url.split_once('#').map_or(url, |(url, _)| url);
        let (before, query) = url.split_once('?').unwrap_or((url, ""));
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let pairs = pairs.map(Cow::Borrowed).collect();
        Self { before, pairs }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        let pair = self.pairs.iter().find(|pair| name_of(pair) == name)?;
        Some(pair.split_once('=').unwrap_or_default().1)
    }

    pub(super) fn with(mut self, name: &str, value: &str) -> Self {
        let pair = serde_urlencoded::to_string([(name, value)]).expect("both are strings");
        let at = self.pairs.iter().position(|pair| name_of(pair) == name);
        self.pairs.retain(|pair| name_of(pair) != name);
        self.pairs
            .insert(at.unwrap_or(self.pairs.len()), pair.into());
        self
    }

    pub(super) fn to_url(&self) -> String {
        match self.pairs.is_empty() {
            true => self.before.into(),
            false => format!("{}?{}", self.before, self.pairs.join("&")),
        }
    }
}

pub(super) fn name_of(pair: &str) -> Cow<'_, str> {
    let name = pair.split_once('=').map_or(pair, |(name, _)| name);
    percent_decode_str(name).decode_utf8_lossy()
}
