//! Which row each name belongs to: that of a saved file, or the URL of an uploaded one.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use crate::restart::Claim;

#[derive(Default)]
pub(crate) struct Claims {
    by_name: HashMap<u64, Claim>,
    /// Those that have been made since they were last taken.
    fresh: Vec<Claim>,
}

impl Claims {
    /// Takes over a claim of an earlier run.
    pub(crate) fn learn(&mut self, claim: Claim) {
        self.by_name.insert(claim.name, claim);
    }

    pub(super) fn take_fresh(&mut self) -> Vec<Claim> {
        std::mem::take(&mut self.fresh)
    }

    /// The number of the row whose saved file is called `name`.
    pub(super) fn owner(&self, name: &str) -> Option<u32> {
        Some(self.by_name.get(&xxh3_64(name.as_bytes()))?.number)
    }

    pub(super) fn save(&mut self, name: &str, number: u32) {
        self.add(xxh3_64(name.as_bytes()), number, None);
    }

    /// Fails if a file other than that at `path` goes to `url`.
    pub(super) fn upload(&mut self, url: &str, path: &str, number: u32) -> Result<()> {
        let (name, source) = (xxh3_64(url.as_bytes()), Some(xxh3_64(path.as_bytes())));
        match self.by_name.get(&name) {
            Some(claim) => ensure!(
                claim.source == source,
                "{path} would replace another row's file of the same name; give each its own URL"
            ),
            None => self.add(name, number, source),
        }
        Ok(())
    }

    fn add(&mut self, name: u64, number: u32, source: Option<u64>) {
        let claim = Claim {
            name,
            number,
            source,
        };
        self.learn(claim);
        self.fresh.push(claim);
    }
}
