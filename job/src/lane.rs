//! Counting the rows of one host and key that the client holds and has not begun to send.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use reqflow_core::Host;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Tells lanes apart. Two that share an id are merely counted together.
pub(crate) type LaneId = u64;

/// The lane of a host's rows that have no key.
pub(crate) fn host_lane(host: Host<'_>) -> LaneId {
    xxh3_64_with_seed(host.name.as_bytes(), host.port.into())
}

/// The weight of the rows that wait for one host and key.
pub(crate) struct Lane {
    id: LaneId,
    waiting: AtomicUsize,
    /// When less than this waits, that is told, once. 0 while nobody listens.
    low: AtomicUsize,
    all: Arc<AllLanes>,
}

/// What the lanes of one run share.
pub(crate) struct AllLanes {
    waiting: AtomicUsize,
    /// The lanes that have drained, and `None` once the input has been read.
    drained: mpsc::Sender<Option<LaneId>>,
}

/// A row's place in its lane, which it leaves when it is first sent or is dropped.
pub(crate) struct Place {
    lane: Arc<Lane>,
    weight: AtomicUsize,
}

impl AllLanes {
    pub(crate) fn new() -> (Arc<Self>, mpsc::Receiver<Option<LaneId>>) {
        let (waiting, (drained, receiver)) = (AtomicUsize::new(0), mpsc::channel());
        (Arc::new(Self { waiting, drained }), receiver)
    }

    pub(crate) fn add(self: &Arc<Self>, id: LaneId) -> Arc<Lane> {
        Arc::new(Lane {
            id,
            waiting: AtomicUsize::new(0),
            low: AtomicUsize::new(0),
            all: self.clone(),
        })
    }

    pub(crate) fn tell_input_is_read(&self) {
        let _ = self.drained.send(None);
    }
}

impl Lane {
    pub(crate) fn waiting(&self) -> usize {
        self.waiting.load(SeqCst)
    }

    pub(crate) fn waiting_in_all(&self) -> usize {
        self.all.waiting.load(SeqCst)
    }

    pub(crate) fn join(self: &Arc<Self>, weight: usize) -> Place {
        self.waiting.fetch_add(weight, SeqCst);
        self.all.waiting.fetch_add(weight, SeqCst);
        Place {
            lane: self.clone(),
            weight: weight.into(),
        }
    }

    /// Asks to be told once less than `low` waits, which may be now.
    pub(crate) fn watch(&self, low: usize) {
        self.low.store(low, SeqCst);
        self.tell_if_drained();
    }

    fn tell_if_drained(&self) {
        if self.waiting() < self.low.load(SeqCst) && self.low.swap(0, SeqCst) > 0 {
            let _ = self.all.drained.send(Some(self.id));
        }
    }
}

impl Place {
    pub(crate) fn leave(&self) {
        if self.weight.load(SeqCst) > 0 {
            let weight = self.weight.swap(0, SeqCst);
            self.lane.waiting.fetch_sub(weight, SeqCst);
            self.lane.all.waiting.fetch_sub(weight, SeqCst);
            self.lane.tell_if_drained();
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
    }
}
