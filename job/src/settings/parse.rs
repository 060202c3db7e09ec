//! Reading durations, sizes and methods, as rows and settings write them.

use std::time::Duration;

use reqflow_core::{Method, parse_duration};

/// Splits `1.5 MB` into its number and its unit, in lower case.
fn quantity(text: &str) -> Option<(f64, String)> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 = number.trim().parse().ok()?;
    (number >= 0.0).then(|| (number, unit.trim().to_ascii_lowercase()))
}

/// Reads `500ms`, `1.5s`, `10m`, `2h` or `1d`. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    parse_duration(text).ok_or_else(|| "write a duration as in 30, 500ms, 1.5s, 10m or 2h".into())
}

/// Reads a duration above zero.
pub fn timeout(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        Duration::ZERO => Err("a timeout of 0 would fail every request".into()),
        timeout => Ok(timeout),
    }
}

/// Reads a number of bytes. `K`, `M` and `G` are powers of 1024, as in curl.
pub fn size(text: &str) -> Result<u64, String> {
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

/// Reads a method in any letter case.
pub fn method(text: &str) -> Result<Method, &'static str> {
    let name = text.trim().to_ascii_uppercase();
    name.parse().or(Err("a method is one word, such as POST"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Assignment, Extraction, Match, Next};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_makes_a_parser_panic(text in r"[0-9.eE+\-=:/, a-zµ٣]{0,12}|[0-9]{0,400}[a-z]?|\PC{0,8}") {
            let _ = (duration(&text), size(&text), method(&text));
            let _ = (text.parse::<Assignment>(), text.parse::<Match>());
            let _ = (text.parse::<Extraction>(), text.parse::<Next>());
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
