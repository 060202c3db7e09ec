//! One scope's limits at work: its slots and its pacers.

use std::time::Instant;

use super::Obstacle;
use super::pacer::Pacer;
use crate::values::{Bottleneck, Error, Level, Limits, Priority};

/// Holds one scope to its [`Limits`].
pub(crate) struct Limiter {
    level: Level,
    concurrency: usize,
    reserve: usize,
    in_flight: usize,
    pacers: Vec<Pacer>,
}

impl Limiter {
    pub(crate) fn new(level: Level, limits: &Limits, now: Instant) -> Self {
        let pacers = Vec::new();
        let mut limiter = Self {
            level,
            concurrency: usize::MAX,
            reserve: 0,
            in_flight: 0,
            pacers,
        };
        limiter.update(limits, now);
        limiter
    }

    /// Takes over whatever `limits` names. Nothing in flight is affected.
    pub(crate) fn update(&mut self, limits: &Limits, now: Instant) {
        self.concurrency = limits.concurrency.unwrap_or(self.concurrency);
        self.reserve = limits.reserve.unwrap_or(self.reserve);
        let Some(rates) = &limits.rates else { return };
        let mut old = std::mem::take(&mut self.pacers);
        for &rate in rates {
            self.pacers.push(
                match old.iter().position(|pacer| pacer.counts_like(&rate)) {
                    Some(at) => {
                        let mut pacer = old.remove(at);
                        pacer.change(rate, now);
                        pacer
                    }
                    None => Pacer::new(rate, now),
                },
            );
        }
    }

    pub(crate) fn obstacle(&self, priority: Priority, cost: u32, now: Instant) -> Option<Obstacle> {
        if let Some(error) = self.refusal(cost) {
            return Some(Obstacle::Refusal(error));
        }
        if !self.has_slot(priority) {
            return Some(Obstacle::Busy(Bottleneck::Concurrency(self.level)));
        }
        let waits = self
            .pacers
            .iter()
            .map(|pacer| (pacer.ready_at(cost), pacer.rate().weighted));
        let (ready, weighted) = waits.max().filter(|&(ready, _)| ready > now)?;
        let bottleneck = if weighted {
            Bottleneck::CostRate
        } else {
            Bottleneck::Rate
        };
        Some(Obstacle::Until(ready, bottleneck(self.level)))
    }

    /// The error for a cost that no amount of waiting would let through.
    pub(crate) fn refusal(&self, cost: u32) -> Option<Error> {
        let rate = self
            .pacers
            .iter()
            .map(Pacer::rate)
            .find(|rate| rate.charge(cost) > rate.quota)?;
        Some(Error::invalid(format!(
            "a cost of {cost} is more than the whole quota of {rate}"
        )))
    }

    pub(crate) fn has_rates(&self) -> bool {
        !self.pacers.is_empty()
    }

    pub(crate) fn has_slot(&self, priority: Priority) -> bool {
        let reserved = if priority == Priority::High {
            0
        } else {
            self.reserve
        };
        self.in_flight < self.concurrency.saturating_sub(reserved).max(1)
    }

    pub(crate) fn admit(&mut self, cost: u32, now: Instant) {
        self.in_flight += 1;
        self.pacers
            .iter_mut()
            .for_each(|pacer| pacer.spend(cost, now));
    }

    pub(crate) fn release(&mut self) {
        self.in_flight -= 1;
    }

    pub(crate) fn concurrency(&self) -> usize {
        self.concurrency
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Where costs count, cheap requests must not overtake, or a dear one could wait for ever.
    pub(crate) fn first_come_first_served(&self) -> Option<Bottleneck> {
        let weighted = self.pacers.iter().any(|pacer| pacer.rate().weighted);
        weighted.then_some(Bottleneck::CostRate(self.level))
    }

    /// Whether a new limiter would behave the same.
    pub(crate) fn is_rested(&self, now: Instant) -> bool {
        self.in_flight == 0 && self.pacers.iter().all(|pacer| pacer.is_rested(now))
    }
}
