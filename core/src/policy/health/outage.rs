//! A host that stops answering: hold its requests, probe it, and in the end give up.

use std::time::{Duration, Instant};

use super::HealthRules;
use crate::policy::Obstacle;
use crate::values::{Bottleneck, Error, ErrorKind};

/// This many attempts in a row without a reply start an outage.
const MISSES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// How often a host that was given up on gets a chance to return.
const SECOND_CHANCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Outage {
    has_answered: bool,
    misses: u32,
    probing: Option<Box<Probing>>,
}

struct Probing {
    since: Instant,
    failed: u32,
    /// `None` while a probe is in flight.
    next: Option<Instant>,
    /// Set, to how the last probe failed, once the host is given up on.
    given_up: Option<ErrorKind>,
}

impl Outage {
    pub(super) fn obstacle(&self, now: Instant) -> Option<Obstacle> {
        let probing = self.probing.as_ref()?;
        Some(match (probing.next, probing.given_up) {
            (Some(next), _) if next <= now => return None,
            (_, Some(cause)) => Obstacle::Refusal(Error::new(
                ErrorKind::HostDown,
                format!("not sent, because the host does not answer (last failure: {cause})"),
            )),
            (Some(next), None) => Obstacle::Until(next, Bottleneck::HostDown),
            (None, None) => Obstacle::Busy(Bottleneck::HostDown),
        })
    }

    pub(super) fn is_probing(&self) -> bool {
        self.probing.is_some()
    }

    /// Returns whether this attempt probes a host that is expected back.
    pub(super) fn send(&mut self) -> bool {
        let Some(probing) = &mut self.probing else {
            return false;
        };
        probing.next = None;
        self.has_answered && probing.given_up.is_none()
    }

    pub(super) fn answer(&mut self) {
        *self = Self {
            has_answered: true,
            misses: 0,
            probing: None,
        };
    }

    pub(super) fn miss(&mut self, probe: bool, cause: ErrorKind, rules: HealthRules, now: Instant) {
        let Some(probes) = rules.probes else { return };
        match &mut self.probing {
            None => {
                self.misses += 1;
                if self.misses >= MISSES {
                    let next = Some(now + FIRST_PAUSE);
                    self.probing = Some(Box::new(Probing {
                        since: now,
                        failed: 0,
                        next,
                        given_up: None,
                    }));
                }
            }
            Some(probing) if probe => {
                probing.failed += 1;
                let give_up = if self.has_answered {
                    now - probing.since >= rules.patience
                } else {
                    probing.failed >= probes
                };
                let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(probing.failed));
                probing.next = Some(
                    now + if give_up {
                        SECOND_CHANCE
                    } else {
                        pause.min(LONGEST_PAUSE)
                    },
                );
                probing.given_up = give_up.then_some(cause);
            }
            // It was already in flight when the outage began.
            Some(_) => {}
        }
    }

    /// The probe ended without showing anything, so the next request takes its place.
    pub(super) fn probe_again(&mut self, now: Instant) {
        if let Some(probing) = &mut self.probing {
            probing.next.get_or_insert(now);
        }
    }
}
