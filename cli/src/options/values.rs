//! The small languages of option values: counts, statuses and limits.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use reqflow::{Rate, StatusCode};

/// Reads the name of one of `choices`.
pub(super) fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.map(|(name, _)| name)).try_map(move |given| {
        let choice = choices.iter().find(|(name, _)| *name == given);
        choice.map(|&(_, value)| value).ok_or("no such value")
    })
}

pub(super) fn count(text: &str) -> Result<NonZero<usize>, &'static str> {
    text.trim().parse().or(Err("write a whole number above 0"))
}

/// As in curl, -1 is no limit.
pub(super) fn redirects(text: &str) -> Result<u32, &'static str> {
    match text.trim() {
        "-1" => Ok(u32::MAX),
        count => count
            .parse()
            .or(Err("write a whole number, or -1 for no limit")),
    }
}

/// A set of status codes, written as in `200-299,404`.
#[derive(Clone, Default)]
pub(crate) struct Statuses(Vec<RangeInclusive<StatusCode>>);

impl Statuses {
    pub(crate) fn contains(&self, status: StatusCode) -> bool {
        self.0.iter().any(|range| range.contains(&status))
    }
}

impl FromStr for Statuses {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |part: &str| {
            let (low, high) = part.split_once('-').unwrap_or((part, part));
            let range = low.trim().parse().ok()?..=high.trim().parse().ok()?;
            (!range.is_empty()).then_some(range)
        };
        let ranges: Option<_> = text.split(',').map(range).collect();
        ranges.map(Self).ok_or("write statuses as in 200-299,404")
    }
}

/// The concurrency of each host: a number, or `auto`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PerHost {
    Fixed(usize),
    Auto,
}

impl FromStr for PerHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match count(text) {
            Ok(slots) => Ok(Self::Fixed(slots.get())),
            Err(_) if text.trim().eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            Err(_) => Err("write a whole number above 0, or auto"),
        }
    }
}

/// A limit on one host or key: `NAME=8` or `NAME=5/s`.
#[derive(Clone)]
pub(crate) struct NamedLimit {
    pub name: String,
    pub cap: Cap,
}

#[derive(Clone, Copy)]
pub(crate) enum Cap {
    Concurrency(usize),
    Rate(Rate),
}

impl FromStr for NamedLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text
            .rsplit_once('=')
            .filter(|(name, _)| !name.trim().is_empty());
        let (name, cap) = parts.ok_or("write a limit as in api.example=8 or api.example=5/s")?;
        if name.contains("://") {
            return Err("name the host without its scheme, as in api.example=8".into());
        }
        let cap = if cap.contains('/') {
            Cap::Rate(cap.parse().map_err(|error| format!("{error}"))?)
        } else {
            Cap::Concurrency(count(cap)?.get())
        };
        let name = name.trim().into();
        Ok(Self { name, cap })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_short_text_makes_a_parser_panic() {
        let pieces = [
            "",
            "0",
            "200",
            "99999999999999999999",
            "-",
            "=",
            "/",
            ",",
            ".",
            "e",
            "s",
            " ",
            "µ",
        ];
        let mut texts = vec![String::new()];
        for _ in 0..4 {
            texts = Vec::from_iter(
                texts
                    .iter()
                    .flat_map(|text| pieces.map(|piece| format!("{text}{piece}"))),
            );
        }
        for text in texts {
            let _ = (count(&text), text.parse::<Statuses>());
            let _ = format!("a={text}").parse::<NamedLimit>();
        }
    }
}
