//! A row's fields, with each value exactly as it was written.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::Text;
use crate::text::same_name;

/// The members of a JSON object, in order.
#[derive(Default)]
pub(crate) struct Fields<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Fields<'a> {
    pub(crate) fn parse(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.0.iter().map(|(name, value)| (name.as_ref(), *value))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(name, _)| name)
    }

    /// The field of this name, or else the member that a path such as `user.id` leads to.
    pub(crate) fn get(&self, name: &str) -> Option<&'a RawValue> {
        if let Some(index) = self.position(name) {
            return Some(self.0[index].1);
        }
        let (outer, inner) = name.split_once('.')?;
        Self::parse(self.get(outer)?.get()).ok()?.get(inner)
    }

    /// Gives the field a value if it is missing, null or empty.
    pub(crate) fn fill(&mut self, name: &'a str, value: &'a RawValue) {
        match self.position(name).map(|index| &mut self.0[index].1) {
            Some(own) if matches!(own.get(), "null" | "\"\"") => *own = value,
            Some(_) => {}
            None => self.0.push((name.into(), value)),
        }
    }

    pub(crate) fn set(&mut self, name: &'a str, value: &'a RawValue) {
        match self.position(name) {
            Some(index) => self.0[index].1 = value,
            None => self.0.push((name.into(), value)),
        }
    }

    /// The fields that pass `keep`.
    pub(crate) fn select(&self, mut keep: impl FnMut(&str, &'a RawValue) -> bool) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(name, value)| keep(name, value))
                .cloned()
                .collect(),
        )
    }

    /// The fields as a JSON object, if there are any.
    pub(crate) fn to_json(&self) -> Option<Box<RawValue>> {
        (!self.0.is_empty()).then(|| serde_json::value::to_raw_value(self).ok())?
    }

    /// An exact match goes before one in another letter case.
    fn position(&self, name: &str) -> Option<usize> {
        let exact = self.0.iter().rposition(|(own, _)| own == name);
        exact.or_else(|| self.0.iter().position(|(own, _)| same_name(own, name)))
    }
}

impl<'a> FromIterator<(&'a str, &'a RawValue)> for Fields<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a RawValue)>>(members: I) -> Self {
        let members = members.into_iter();
        Self(members.map(|(name, value)| (name.into(), value)).collect())
    }
}

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(name), value)) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}
