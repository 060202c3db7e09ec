//! Limits, and the scopes that they apply to, from keywords.

use std::time::Instant;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use reqflow::{Limits, Rate, Scope};

use crate::convert::{
    Any, duration, fold_keywords, invalid, items, naming, one_or_many, unknown_keyword,
};

/// The keywords of one scope's limits, so far.
#[derive(Default)]
pub(crate) struct Draft {
    limits: Limits,
    rates: Option<Vec<Rate>>,
    burst: Option<u64>,
}

impl Draft {
    pub(crate) fn with(mut self, keyword: &str, value: &Any<'_>) -> PyResult<Self> {
        match keyword {
            "concurrency" => match value.extract()? {
                0 => return Err(invalid("0 lets nothing through")),
                slots => self.limits = self.limits.concurrency(slots),
            },
            "reserve" => self.limits = self.limits.reserve(value.extract()?),
            "adaptive" if value.extract()? => self.limits = self.limits.adaptive(),
            "adaptive" => self.limits = self.limits.fixed(),
            "pause" => {
                let end = Instant::now().checked_add(duration(value)?);
                let end = end.ok_or_else(|| invalid("it is too long"))?;
                self.limits = self.limits.pause_until(end);
            }
            "burst" => self.burst = Some(value.extract()?),
            "rate" | "cost_rate" => {
                let rates = self.rates.get_or_insert_default();
                for rate in one_or_many(value)? {
                    let rate: Rate = rate.str()?.to_str()?.parse().map_err(invalid)?;
                    rates.push(if keyword == "rate" {
                        rate
                    } else {
                        rate.weighted()
                    });
                }
            }
            _ => return Err(unknown_keyword()),
        }
        Ok(self)
    }

    pub(crate) fn finish(self) -> PyResult<Limits> {
        let Some(rates) = self.rates else {
            return match self.burst {
                Some(_) => Err(invalid("burst needs a rate beside it")),
                None => Ok(self.limits),
            };
        };
        let rates = rates.into_iter().map(|rate| match self.burst {
            Some(burst) if !rate.is_weighted() => rate.burst(burst),
            _ => rate,
        });
        Ok(rates.fold(self.limits.no_rate(), Limits::rate))
    }
}

/// Limits from a dict of their keywords.
pub(crate) fn from_keywords(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Limits> {
    fold_keywords(keywords, Draft::default(), Draft::with)?.finish()
}

/// Limits from a dict of their keywords, a concurrency, a rate, or `"auto"`.
pub(crate) fn from_value(value: &Any<'_>) -> PyResult<Limits> {
    if let Ok(keywords) = value.cast::<PyDict>() {
        from_keywords(Some(keywords))
    } else if !value.is_instance_of::<PyString>() {
        Draft::default().with("concurrency", value)?.finish()
    } else if value.eq("auto")? {
        Ok(Limits::new().adaptive())
    } else {
        Draft::default().with("rate", value)?.finish()
    }
}

/// The keywords of all a client's limits, so far.
#[derive(Default)]
pub(crate) struct Scopes {
    client: Draft,
    /// `None` forgets a scope's limits.
    others: Vec<(Scope, Option<Limits>)>,
}

impl Scopes {
    pub(crate) fn with(mut self, keyword: &str, value: &Any<'_>) -> PyResult<Self> {
        let mut add_named = |scope: fn(String) -> Scope| {
            items(value)?.into_iter().try_for_each(|(name, limits)| {
                let limits = (!limits.is_none()).then(|| from_value(&limits)).transpose();
                let limits = limits.map_err(|error| naming(value.py(), &name, error))?;
                self.others.push((scope(name), limits));
                PyResult::Ok(())
            })
        };
        match keyword {
            "hosts" => add_named(Scope::host)?,
            "keys" => add_named(Scope::key)?,
            "per_host" => self
                .others
                .push((Scope::EachHost, Some(from_value(value)?))),
            "per_key" => self.others.push((Scope::EachKey, Some(from_value(value)?))),
            _ => self.client = self.client.with(keyword, value)?,
        }
        Ok(self)
    }

    pub(crate) fn apply(self, client: &reqflow::Client) -> PyResult<()> {
        let own = (Scope::Client, Some(self.client.finish()?));
        let mut scopes = std::iter::once(own).chain(self.others);
        let applied = scopes.try_for_each(|(scope, limits)| match limits {
            Some(limits) => client.set_limits(scope, limits),
            None => client.clear_limits(scope),
        });
        applied.map_err(invalid)
    }
}
