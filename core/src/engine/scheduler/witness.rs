//! Witnesses: requests that have been answered before, sent again to tell trouble from bad rows.
//!
//! Each host keeps one, and so does the network. When a hold begins, its witness joins the batch of
//! the request that failed, as a call that passes every limit but has no outcome. It goes again
//! until the hold is over.

use std::time::{Duration, Instant};

use super::Scheduler;
use super::ids::GateId;
use super::queue::Path;
use crate::engine::call::{Call, Witness};

/// Witnesses are kept this fresh, since pages, hosts and batches come and go.
const FRESH: Duration = Duration::from_secs(1);

impl Scheduler {
    /// Whether the next attempt of this path should be kept as a witness, if it is answered.
    #[inline]
    pub(super) fn wants_witness(&self, path: Path) -> bool {
        let is_stale = |witness: &Witness| witness.answered + FRESH < self.now;
        let mut gates = [path.health(), self.network].into_iter();
        gates.any(|gate| self.gates[gate].witness.as_deref().is_none_or(is_stale))
    }

    pub(super) fn keep_witness(&mut self, path: Path, witness: Box<Witness>) {
        self.gates[path.health()].health_mut().note_witness();
        self.gates[path.health()].witness = Some(witness.clone());
        self.gates[self.network].witness = Some(witness);
    }

    /// Lines up the witness of whatever has begun to hold, after `failed` has.
    pub(super) fn call_witness(&mut self, path: Path, failed: &Call) {
        let Some((gate, since)) = self.hold_on(path) else {
            return;
        };
        // A page that works is no reason to send more of what cannot be repeated.
        if gate != self.network && !failed.hop_is_idempotent() {
            return;
        }
        let gate = &mut self.gates[gate];
        if let Some(witness) = gate.witness.clone()
            && failed.may_probe_with(&witness)
            && gate.witness_called.replace(since) != Some(since)
        {
            self.accept(failed.probe_with(*witness, self.now));
        }
    }

    /// The gate that a call of this path would probe if it went now, and when its hold began.
    pub(super) fn hold_on(&self, path: Path) -> Option<(GateId, Instant)> {
        let network = self.gates[self.network].network().probing_since();
        let host = || self.gates[path.health()].health().probing_since();
        Some(match network {
            Some(since) => (self.network, since),
            None => (path.health(), host()?),
        })
    }
}
