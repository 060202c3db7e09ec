//! A host that stops answering: hold its requests, probe it, and in the end give up.

use std::time::{Duration, Instant};

use super::{HealthRules, Ticket};
use crate::policy::Obstacle;
use crate::values::{Bottleneck, Error, ErrorKind};

/// This many attempts in a row without a reply start an outage.
pub(crate) const MISSES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// How often a host that was given up on gets a chance to return.
const SECOND_CHANCE: Duration = Duration::from_secs(10);
/// How long requests wait for that probe. If the host is back, they must not have failed meanwhile.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Outage {
    has_answered: bool,
    misses: u32,
    probing: Option<Box<Probing>>,
}

struct Probing {
    since: Instant,
    failed: u32,
    probe: Probe,
    /// Set, to how the last probe failed, once the host is given up on.
    given_up: Option<ErrorKind>,
}

#[derive(Clone, Copy)]
enum Probe {
    Due(Instant),
    Sent(Instant),
}

impl Outage {
    pub(super) fn obstacle(&self, now: Instant) -> Option<Obstacle> {
        let probing = self.probing.as_ref()?;
        Some(match (probing.probe, probing.given_up) {
            (Probe::Due(due), _) if due <= now => return None,
            (Probe::Due(due), None) => Obstacle::Until(due, Bottleneck::HostDown),
            (Probe::Sent(_), None) => Obstacle::Busy(Bottleneck::HostDown),
            (Probe::Sent(sent), Some(_)) if now < sent + GRACE => {
                Obstacle::Until(sent + GRACE, Bottleneck::HostDown)
            }
            (_, Some(cause)) => Obstacle::Refusal(Error::new(
                ErrorKind::HostDown,
                format!("not sent, because the host does not answer (last failure: {cause})"),
            )),
        })
    }

    pub(super) fn is_probing(&self) -> bool {
        self.probing.is_some()
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.misses > 0
    }

    /// Returns whether this attempt probes a host that is expected back.
    pub(super) fn send(&mut self, now: Instant) -> bool {
        let Some(probing) = &mut self.probing else {
            return false;
        };
        probing.probe = Probe::Sent(now);
        self.has_answered && probing.given_up.is_none()
    }

    /// Only a probe ends an outage: a server that is shutting down still answers what it has.
    pub(super) fn answer(&mut self, ticket: Ticket) {
        (self.has_answered, self.misses) = (true, 0);
        self.probing.take_if(|_| ticket.probe);
    }

    pub(super) fn miss(
        &mut self,
        ticket: Ticket,
        cause: ErrorKind,
        rules: HealthRules,
        now: Instant,
    ) {
        let Some(probes) = rules.probes else { return };
        match &mut self.probing {
            None => {
                self.misses += 1;
                if self.misses >= MISSES {
                    let probe = Probe::Due(now + FIRST_PAUSE);
                    self.probing = Some(Box::new(Probing {
                        since: now,
                        failed: 0,
                        probe,
                        given_up: None,
                    }));
                }
            }
            Some(probing) if ticket.probe => {
                probing.failed += 1;
                let give_up = if self.has_answered {
                    now - probing.since >= rules.patience
                } else {
                    probing.failed >= probes
                };
                let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(probing.failed));
                let pause = if give_up {
                    SECOND_CHANCE
                } else {
                    pause.min(LONGEST_PAUSE)
                };
                probing.probe = Probe::Due(now + pause);
                probing.given_up = give_up.then_some(cause);
            }
            // It was already in flight when the outage began.
            Some(_) => {}
        }
    }

    /// An attempt ended without showing anything. If it was the probe, the next takes its place.
    pub(super) fn withdraw(&mut self, ticket: Ticket, now: Instant) {
        if let Some(probing) = self.probing.as_mut().filter(|_| ticket.probe) {
            probing.probe = Probe::Due(now);
        }
    }
}
