//! The small languages of option values: durations, sizes, statuses and limits.

use std::num::NonZero;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use reqflow::{Method, Rate, StatusCode};
use serde_json::value::{RawValue, to_raw_value};

/// Splits `1.5 MB` into its number and its unit, in lower case.
fn quantity(text: &str) -> Option<(f64, String)> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 = number.trim().parse().ok()?;
    (number >= 0.0).then(|| (number, unit.trim().to_ascii_lowercase()))
}

/// Reads `500ms`, `1.5s`, `10m`, `2h` or `1d`. A bare number is seconds.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let read = |(number, unit): (f64, String)| {
        let seconds = match unit.as_str() {
            "ms" => 0.001,
            "" | "s" | "sec" => 1.0,
            "m" | "min" => 60.0,
            "h" => 3600.0,
            "d" => 86_400.0,
            _ => return None,
        };
        Duration::try_from_secs_f64(number * seconds).ok()
    };
    let duration = quantity(text).and_then(read);
    duration.ok_or_else(|| "write a duration as in 30, 500ms, 1.5s, 10m or 2h".into())
}

/// Reads a duration above zero.
pub(crate) fn timeout(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        Duration::ZERO => Err("a timeout of 0 would fail every request".into()),
        timeout => Ok(timeout),
    }
}

/// Reads a number of bytes. `K`, `M` and `G` are powers of 1024, as in curl.
pub(super) fn size(text: &str) -> Result<u64, String> {
    let read = |(number, unit): (f64, String)| {
        let prefix = unit.strip_suffix("ib").or(unit.strip_suffix('b'));
        let prefixes = ["", "k", "m", "g", "t"];
        let power = prefixes
            .iter()
            .position(|&known| known == prefix.unwrap_or(&unit))?;
        Some((number * 1024f64.powi(power as i32)) as u64)
    };
    let size = quantity(text).and_then(read);
    size.ok_or_else(|| "write a size as in 4096, 500K, 64M or 2G".into())
}

pub(super) fn count(text: &str) -> Result<NonZero<usize>, &'static str> {
    text.trim().parse().or(Err("write a whole number above 0"))
}

/// Reads a method in any letter case.
pub(crate) fn method(text: &str) -> Result<Method, &'static str> {
    let name = text.trim().to_ascii_uppercase();
    name.parse().or(Err("a method is one word, such as POST"))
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

/// A default for a field: `FIELD=TEXT` or `FIELD:=JSON`.
#[derive(Clone)]
pub(crate) struct Assignment {
    pub field: String,
    pub value: Box<RawValue>,
}

impl FromStr for Assignment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (field, value) = text
            .split_once('=')
            .filter(|(field, _)| !field.trim_end_matches(':').trim().is_empty())
            .ok_or("write FIELD=TEXT or FIELD:=JSON")?;
        let (field, value) = match field.strip_suffix(':') {
            Some(field) => (field, serde_json::from_str(value)),
            None => (field, to_raw_value(value)),
        };
        Ok(Self {
            field: field.trim().into(),
            value: value.map_err(|error| format!("what follows := is not JSON: {error}"))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_makes_a_parser_panic(text in r"[0-9.eE+\-=:/, a-zµ٣]{0,12}|[0-9]{0,400}[a-z]?|\PC{0,8}") {
            let _ = (duration(&text), size(&text), count(&text), method(&text));
            let _ = (text.parse::<Statuses>(), text.parse::<NamedLimit>(), text.parse::<Assignment>());
        }

        #[test]
        fn a_duration_is_the_same_in_any_unit(minutes in 0..100_000u64) {
            let seconds = minutes * 60;
            for text in [format!("{minutes}m"), format!("{seconds}"), format!(" {seconds} S"), format!("{seconds}000ms")] {
                prop_assert_eq!(duration(&text), Ok(Duration::from_secs(seconds)));
            }
        }
    }
}
