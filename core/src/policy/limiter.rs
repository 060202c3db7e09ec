//! One scope's limits at work: its slots and its pacers.

use std::time::{Duration, Instant};

use super::Obstacle;
use super::gradient::Gradient;
use super::pacer::{Pacer, Usage};
use crate::values::{Bottleneck, Error, Level, Limits, Priority, Rate};

const MAX_LAG: Duration = Duration::from_millis(50);

/// Holds one scope to its [`Limits`].
///
/// A request is [admitted](Self::admit), then [written](Self::write), then
/// [released](Self::release). Until it is written it counts in every window, however long that takes.
pub(crate) struct Limiter {
    level: Level,
    concurrency: usize,
    reserve: usize,
    in_flight: usize,
    gradient: Option<Box<Gradient>>,
    paused_until: Option<Instant>,
    pacers: Vec<Pacer>,
    /// The pacer of a longer period than any in force, which keeps counting in case it returns.
    retired: Option<Box<Pacer>>,
    unwritten: Usage,
}

impl Limiter {
    pub(crate) fn new(level: Level, limits: &Limits, now: Instant) -> Self {
        let mut limiter = Self {
            level,
            concurrency: usize::MAX,
            reserve: 0,
            in_flight: 0,
            gradient: None,
            paused_until: None,
            pacers: Vec::new(),
            retired: None,
            unwritten: Usage::default(),
        };
        limiter.update(limits, now);
        limiter
    }

    /// Takes over whatever `limits` names. Nothing in flight is affected.
    pub(crate) fn update(&mut self, limits: &Limits, now: Instant) {
        self.concurrency = limits.concurrency.unwrap_or(self.concurrency);
        self.reserve = limits.reserve.unwrap_or(self.reserve);
        self.paused_until = limits.paused_until.or(self.paused_until);
        let is_adaptive = self.gradient.as_ref().is_some_and(|g| g.was_asked_for());
        if let Some(adaptive) = limits.adaptive.filter(|&wanted| wanted != is_adaptive) {
            self.gradient = adaptive.then(|| Box::new(Gradient::new(now)));
        }
        if let Some(rates) = &limits.rates {
            self.set_rates(rates);
        }
    }

    /// What was sent lately counts against the new rates too.
    fn set_rates(&mut self, rates: &[Rate]) {
        let mut old = std::mem::take(&mut self.pacers);
        old.extend(self.retired.take().map(|retired| *retired));
        old.sort_by_key(|pacer| pacer.rate().period);
        for rate in rates {
            // The finest ledger that reaches back far enough.
            let history = old.iter().find(|pacer| pacer.rate().period >= rate.period);
            self.pacers.push(Pacer::new(*rate, history.or(old.last())));
        }
        let longest = rates.iter().map(|rate| rate.period).max();
        self.retired = old
            .pop()
            .filter(|pacer| Some(pacer.rate().period) > longest)
            .map(Box::new);
    }

    pub(crate) fn obstacle(&self, priority: Priority, cost: u32, now: Instant) -> Option<Obstacle> {
        if let Some(error) = self.refusal(cost) {
            return Some(Obstacle::Refusal(error));
        }
        if let Some(until) = self.paused_until.filter(|&until| until > now) {
            return Some(Obstacle::Until(until, Bottleneck::Paused));
        }
        if !self.has_slot(priority) {
            return Some(Obstacle::Busy(Bottleneck::Concurrency(self.level)));
        }
        let mut latest = None;
        for pacer in &self.pacers {
            let bottleneck = match pacer.rate().weighted {
                true => Bottleneck::CostRate(self.level),
                false => Bottleneck::Rate(self.level),
            };
            let Some(ready) = pacer.ready_at(cost, self.unwritten, now) else {
                return Some(Obstacle::Busy(bottleneck));
            };
            latest = latest.max(Some((ready, bottleneck)));
        }
        let (ready, bottleneck) = latest.filter(|&(ready, _)| ready > now)?;
        Some(Obstacle::Until(ready, bottleneck))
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

    /// Whether it needs to hear when a request is written.
    #[inline]
    pub(crate) fn has_rates(&self) -> bool {
        !self.pacers.is_empty() || self.retired.is_some()
    }

    /// Whether a free slot is all that a request needs.
    #[inline]
    pub(crate) fn is_untimed(&self, now: Instant) -> bool {
        self.pacers.is_empty() && self.paused_until.is_none_or(|until| until <= now)
    }

    #[inline]
    pub(crate) fn has_slot(&self, priority: Priority) -> bool {
        let reserved = if priority == Priority::High {
            0
        } else {
            self.reserve
        };
        self.in_flight < self.concurrency().saturating_sub(reserved).max(1)
    }

    #[inline]
    pub(crate) fn admit(&mut self, cost: u32, now: Instant) {
        self.in_flight += 1;
        self.unwritten.requests += 1;
        self.unwritten.cost += u64::from(cost);
        self.pacers
            .iter_mut()
            .for_each(|pacer| pacer.admit(cost, now));
    }

    /// Every admission needs this once, even if nothing is written in the end.
    #[inline]
    pub(crate) fn write(&mut self, cost: u32, admitted: Instant, now: Instant) {
        let usage = Usage {
            requests: 1,
            cost: cost.into(),
        };
        self.unwritten.requests -= 1;
        self.unwritten.cost -= usage.cost;
        // Requests that were held up leave together, and a server takes a while over such a burst.
        let lag = || ((now - admitted) / 10).min(MAX_LAG);
        self.ledgers()
            .for_each(|pacer| pacer.write(usage, lag(), now));
    }

    /// Replaces the `estimate` of the send that was `written` then with its true `cost`.
    pub(crate) fn correct(&mut self, written: Instant, estimate: u32, cost: u32, now: Instant) {
        self.ledgers()
            .for_each(|pacer| pacer.correct(written, estimate, cost, now));
    }

    #[inline]
    fn ledgers(&mut self) -> impl Iterator<Item = &mut Pacer> {
        self.pacers.iter_mut().chain(self.retired.as_deref_mut())
    }

    /// Notes a reply to what was `sent` then, ahead of its release.
    #[inline]
    pub(crate) fn reply(&mut self, sent: Instant, now: Instant) {
        if let Some(gradient) = &mut self.gradient {
            gradient.reply(sent, self.in_flight, now);
        }
    }

    /// Notes that what was `sent` then timed out in the server's queue. Returns whether fewer are
    /// sent at once now than then.
    pub(crate) fn time_out(&mut self, sent: Instant, now: Instant) -> bool {
        if let Some(gradient) = &mut self.gradient {
            return gradient.time_out(sent, now);
        }
        self.gradient = Some(Box::new(Gradient::within(now - sent, self.in_flight, now)));
        self.in_flight > 1
    }

    #[inline]
    pub(crate) fn release(&mut self) {
        self.in_flight -= 1;
    }

    #[inline]
    pub(crate) fn concurrency(&self) -> usize {
        let followed = self.gradient.as_ref().map(|gradient| gradient.slots());
        followed.map_or(self.concurrency, |slots| slots.min(self.concurrency))
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Where costs count, cheap requests must not overtake, or a dear one could wait for ever.
    pub(crate) fn first_come_first_served(&self) -> Option<Bottleneck> {
        let weighted = self.pacers.iter().any(|pacer| pacer.rate().weighted);
        weighted.then_some(Bottleneck::CostRate(self.level))
    }

    /// Whether a new limiter would let through no more.
    pub(crate) fn is_rested(&self, now: Instant) -> bool {
        let mut pacers = self.pacers.iter().chain(self.retired.as_deref());
        self.in_flight == 0 && pacers.all(|pacer| pacer.is_rested(now))
    }
}
