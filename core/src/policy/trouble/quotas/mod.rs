//! The quotas that a server states, and what has been spent against them since.

mod meter;

use std::time::{Duration, Instant, SystemTime};

use super::{Patience, Report};
use crate::policy::reading::{Quota, Reset};
use crate::policy::{Obstacle, Sign};
use crate::values::{Bottleneck, Error, ErrorKind, later};
use meter::Meter;

/// A request can arrive this much sooner after it left than the one before it did.
const JITTER: Duration = Duration::from_millis(5);
/// A busy server may take this long to count a request, though never longer than to answer it.
const PICK_UP: Duration = Duration::from_millis(25);
/// Refusals that go on for longer than this are more than one burst that came too late.
const BURST: Duration = Duration::from_secs(5);
/// How long requests fail on the strength of one statement, before one goes to hear it again.
const SECOND_CHANCE: Duration = Duration::from_secs(3600);
/// `Date`, and most moments in headers, are in whole seconds.
const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Quotas {
    own: Spending,
    meters: Vec<Meter>,
    /// How long a request may wait for a quota, and the words of the latest refusal.
    patience: Duration,
    words: String,
    /// The least time that a good reply has taken.
    quickest: Option<Duration>,
    /// The first refusal since anything was accepted.
    refused_since: Option<Instant>,
    /// The latest that the server's clock is known to have been, at a moment of ours.
    clock: Option<(SystemTime, Instant)>,
}

/// The estimates of all that was ever sent, and the part of it that is in flight.
#[derive(Clone, Copy, Default)]
struct Spending {
    total: Amount,
    in_flight: Amount,
}

#[derive(Clone, Copy, Default)]
struct Amount {
    requests: i64,
    cost: i64,
}

/// One send's part in the accounts.
#[derive(Clone, Copy)]
pub(super) struct Spent {
    cost: u32,
    /// No quota had been stated yet.
    was_blind: bool,
    /// With this send.
    total: Amount,
}

impl Quotas {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.meters.is_empty()
    }

    pub(super) fn obstacle(&self, cost: u32, now: Instant) -> Option<Obstacle> {
        self.meters.iter().find_map(|meter| {
            let ready = meter.ready_at(meter.charge(cost), meter.of(self.own.in_flight), now);
            // What is in flight may cost less than was thought, or have been counted already.
            let is_certain = self.own.in_flight.requests == 0;
            let is_doubted = is_certain && now > meter.sent + SECOND_CHANCE.max(self.patience);
            (ready > now && !(is_doubted && ready - now > self.patience)).then(|| {
                match ready - now {
                    wait if is_certain && wait > self.patience => {
                        Obstacle::Refusal(self.too_far(wait))
                    }
                    _ => Obstacle::Until(ready, Bottleneck::Pushback),
                }
            })
        })
    }

    fn too_far(&self, wait: Duration) -> Error {
        let (patience, words) = (self.patience, &self.words);
        let message = format!(
            "given up, because the host's quota is used up for longer than {patience:?}{words}"
        );
        let error = Error::new(ErrorKind::Throttled, message);
        error.with_retry_after(Some(wait)).postponed()
    }

    #[inline]
    pub(super) fn spend(&mut self, cost: u32, now: Instant) -> Spent {
        self.own.total.add(1, cost.into());
        self.own.in_flight.add(1, cost.into());
        for meter in &mut self.meters {
            meter.spend(meter.charge(cost), meter.of(self.own.in_flight), now);
        }
        Spent {
            cost,
            was_blind: self.is_empty(),
            total: self.own.total,
        }
    }

    /// Closes a send's account, with its true cost, and believes what its reply states.
    #[inline]
    pub(super) fn settle(&mut self, report: &Report, spent: Spent, wait: Patience, now: Instant) {
        self.own.in_flight.add(-1, -i64::from(spent.cost));
        if !self.is_empty() || !report.stated.quotas.is_empty() {
            self.patience = wait.limit;
            self.read(report, spent, now);
        }
    }

    fn read(&mut self, report: &Report, spent: Spent, now: Instant) {
        let (stated, cost) = (&report.stated.quotas, report.cost.unwrap_or(spent.cost));
        match report.sign {
            Sign::Fine => {
                let took = self
                    .quickest
                    .unwrap_or(Duration::MAX)
                    .min(now - report.sent);
                (self.quickest, self.refused_since) = (Some(took), None);
            }
            Sign::Refusing => {
                self.refused_since = self.refused_since.or(Some(now));
                self.words = format!(" ({})", report.words);
            }
            _ => {}
        }
        let excess = i64::from(cost) - i64::from(spent.cost);
        self.meters.retain_mut(|meter| {
            // A later statement has the true cost in it.
            if meter.counts_cost && spent.total.requests > meter.number {
                meter.balance.0 -= excess as f64;
            }
            if stated.iter().any(|quota| quota.id == meter.id) {
                return true;
            }
            meter.remaining -= meter.charge(cost);
            // A quota that is no longer stated is gone.
            report.sign != Sign::Fine || report.sent < meter.reset
        });
        // Servers count a request when it arrives, unless it is held up on the way.
        let took = (self.quickest).map_or(now - report.sent, |least| {
            (now - report.sent).min(3 * least)
        });
        let counted = now - took + took.min(PICK_UP) + JITTER;
        let server_now = report.stated.date.map(|date| self.server_time(date, now));
        for quota in stated {
            let reset = match (quota.reset, server_now) {
                (Reset::At(moment), Some(server_now)) => match moment.duration_since(server_now) {
                    Ok(ahead) => later(now, ahead),
                    Err(past) => now.checked_sub(past.duration()).unwrap_or(now),
                },
                (Reset::At(_), None) => continue,
                (Reset::After(wait), _) => later(counted, wait),
            };
            let known = self.meters.iter().position(|meter| meter.id == quota.id);
            let at = known.unwrap_or_else(|| {
                self.meters.push(Meter::new(quota, report.sent));
                self.meters.len() - 1
            });
            let meter = &mut self.meters[at];
            meter.learn_period(quota, reset.saturating_duration_since(counted));
            let since = meter.of(self.own.total) - meter.of(spent.total);
            meter.learn_window(quota, report, spent, self.own, now);
            meter.believe(quota, reset, report.sent, spent.total.requests, since, now);
        }
    }

    /// Whether waiting for a stated reset is all that this refusal calls for. A bucket that runs
    /// dry though its level was known is not what it seems, so its pace has to be found.
    pub(super) fn explains(&self, report: &Report, spent: Spent, now: Instant) -> bool {
        let is_used_up = |quota: &Quota| {
            let meter = self.meters.iter().find(|meter| meter.id == quota.id);
            meter.is_some_and(|meter| {
                let is_window = !meter.is_bucket() && meter.reset > now + SECOND;
                let is_awaited = is_window || (spent.was_blind && meter.reset > now);
                is_awaited && quota.remaining < meter.charge(spent.cost)
            })
        };
        self.refused_since.is_some_and(|since| now < since + BURST)
            && report.stated.quotas.iter().any(is_used_up)
    }

    /// `Date` is up to a second behind. The replies that come just after its tick correct that.
    fn server_time(&mut self, date: SystemTime, now: Instant) -> SystemTime {
        let expected = self.clock.map(|(time, at)| time + (now - at));
        let plausible = expected.filter(|&expected| expected < date + 2 * SECOND);
        let time = plausible.map_or(date, |expected| expected.max(date));
        self.clock = Some((time, now));
        time
    }
}

impl Amount {
    #[inline]
    fn add(&mut self, requests: i64, cost: i64) {
        self.requests += requests;
        self.cost += cost;
    }
}
