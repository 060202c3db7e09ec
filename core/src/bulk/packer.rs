//! Sorting items into packs.

use std::collections::VecDeque;
use std::time::Instant;

use super::BulkEndpoint;
use super::item::PendingItem;
use super::pack::Pack;
use crate::values::Error;

/// Items that cannot share a request fill separate packs, up to this many at a time.
const MAX_OPEN: usize = 32;

/// The packs that still have room, oldest first.
pub(super) struct Packer<E: BulkEndpoint> {
    size: usize,
    open: VecDeque<Open<E>>,
    /// How many items have been put in packs.
    placed: usize,
}

struct Open<E: BulkEndpoint> {
    pack: Pack<E>,
    since: Instant,
    placed_before: usize,
}

/// The pack that an item belongs in.
pub(super) struct Placement<Id> {
    /// `None` for a new one.
    pack: Option<usize>,
    id: Option<Id>,
}

impl<E: BulkEndpoint> Packer<E> {
    pub(super) fn new(size: usize) -> Self {
        Self {
            size,
            open: VecDeque::new(),
            placed: 0,
        }
    }

    /// All the caller's code runs here, so that a panic in it leaves the packs as they were.
    pub(super) fn find_placement(
        &self,
        endpoint: &E,
        item: &E::Item,
    ) -> Result<Placement<E::Id>, Error> {
        if self.size == 0 {
            return Err(Error::invalid("a pack size of 0 lets nothing through"));
        }
        super::guarded(|| {
            endpoint.check(item)?;
            let id = endpoint.id(item);
            let accepts = |open: &Open<E>| open.pack.accepts(endpoint, item, id.as_ref());
            let pack = self.open.iter().position(accepts);
            Ok(Placement { pack, id })
        })
    }

    /// Places an item, and returns the pack that must go now, if there is one.
    pub(super) fn place(
        &mut self,
        item: PendingItem<E::Item>,
        placement: Placement<E::Id>,
        now: Instant,
    ) -> Option<Pack<E>> {
        let at = placement.pack.unwrap_or_else(|| {
            self.open.push_back(Open {
                pack: Pack::new(),
                since: now,
                placed_before: self.placed,
            });
            self.open.len() - 1
        });
        self.open[at].pack.add(item, placement.id);
        self.placed += 1;
        if self.open[at].pack.items.len() == self.size {
            return self.open.remove(at).map(|open| open.pack);
        }
        // An item of a rare kind must not wait for company for as long as others keep coming.
        let overtaken = self.placed - self.open[0].placed_before;
        let must_go = self.open.len() > MAX_OPEN || overtaken / MAX_OPEN > self.size;
        must_go.then(|| self.take_oldest())?
    }

    /// When the oldest pack got its first item.
    pub(super) fn waiting_since(&self) -> Option<Instant> {
        self.open.front().map(|open| open.since)
    }

    pub(super) fn take_oldest(&mut self) -> Option<Pack<E>> {
        self.open.pop_front().map(|open| open.pack)
    }
}
