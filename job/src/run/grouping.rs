//! Bringing each host's rows close together, so that one connection serves them all.
//!
//! In a list of many thousands of hosts, a host's connection has long been closed when its next row
//! comes, and nearly every row pays for a handshake. Sorting by host would not help, since a host's
//! rows would then be in flight together, each on a connection of its own. So they are put about a
//! reply's time apart.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use reqflow_core::Request;

use crate::input::{Flaw, RawRow};
use crate::lane::{LaneId, host_lane};

/// The connections to fewer hosts than this stay open, so their rows can go as they come.
const MANY_HOSTS: usize = 1024;

/// How much of the input is put in order at a time: about 200,000 URLs.
const MAX_BYTES: usize = 16 << 20;

pub(super) struct Grouper {
    /// How many rows are sent while one reply is awaited, with room for a slow one.
    spacing: usize,
    /// The first [`MANY_HOSTS`].
    hosts: HashSet<LaneId>,
    text: String,
    rows: Vec<Held>,
}

struct Held {
    /// `None` for a row that is not to be sent.
    host: Option<LaneId>,
    line: u32,
    text: Range<u32>,
    flaw: Option<Flaw>,
}

impl Grouper {
    /// For a job that has `slots` requests in flight.
    pub(super) fn new(slots: usize) -> Self {
        Self {
            spacing: slots.saturating_mul(2),
            hosts: HashSet::new(),
            text: String::new(),
            rows: Vec::new(),
        }
    }

    /// Keeps the row and returns true, once the job has shown many hosts.
    pub(super) fn hold(&mut self, row: RawRow<'_>, request: &Request) -> bool {
        let host = request.host().map(host_lane);
        if self.hosts.len() < MANY_HOSTS {
            self.hosts.extend(host);
            return false;
        }
        let start = self.text.len() as u32;
        self.text.push_str(row.text);
        self.rows.push(Held {
            host,
            line: row.line,
            text: start..self.text.len() as u32,
            flaw: row.flaw,
        });
        true
    }

    pub(super) fn is_full(&self) -> bool {
        self.text.len() + size_of_val(&self.rows[..]) >= MAX_BYTES
    }

    /// Passes the rows to `take`, for as long as it returns true. Returns whether it always did.
    pub(super) fn release(&mut self, mut take: impl FnMut(RawRow<'_>) -> bool) -> bool {
        let hosts = Vec::from_iter(self.rows.iter().map(|row| row.host));
        let is_wanted = order(&hosts, self.spacing).all(|index| {
            let Held {
                line, text, flaw, ..
            } = &self.rows[index];
            take(RawRow {
                line: *line,
                text: &self.text[text.start as usize..text.end as usize],
                flaw: *flaw,
            })
        });
        self.rows.clear();
        self.text.clear();
        is_wanted
    }
}

/// The order in which to send rows for these hosts, as indices.
///
/// Each host gets a run of places, `spacing` apart or as near to that as fits, which starts where
/// its id says. Rows with no host go last, since one may wait for the earlier row whose id it repeats.
fn order(hosts: &[Option<LaneId>], spacing: usize) -> impl Iterator<Item = usize> {
    let total = hosts.len();
    let mut runs = HashMap::<LaneId, Vec<usize>>::new();
    let mut places = vec![total; total];
    for (index, host) in hosts.iter().enumerate() {
        if let Some(host) = host {
            runs.entry(*host).or_default().push(index);
        }
    }
    for (host, rows) in runs {
        let length = rows.len().saturating_mul(spacing).min(total);
        let start = host as usize % (total - length + 1);
        for (nth, &index) in rows.iter().enumerate() {
            places[index] = start + nth * length / rows.len();
        }
    }
    let mut order = Vec::from_iter(0..total);
    order.sort_by_key(|&index| places[index]);
    order.into_iter()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_row_goes_once_and_a_hosts_rows_keep_their_order(
            hosts in vec(proptest::option::of(0..20u64), 0..200),
            spacing in prop_oneof![1..50usize, Just(usize::MAX)],
        ) {
            let mut sent = Vec::from_iter(order(&hosts, spacing));
            prop_assert!(sent.is_sorted_by_key(|&index| hosts[index].is_none()));

            let mut read = Vec::from_iter(0..hosts.len());
            sent.sort_by_key(|&index| hosts[index]);
            read.sort_by_key(|&index| hosts[index]);
            prop_assert_eq!(sent, read);
        }
    }
}
