//! How one host, or one key, is coping: whether it pushes back, and whether it answers at all.

mod outage;
mod pace;
mod pushback;

use std::time::{Duration, Instant};

use super::Obstacle;
use crate::values::ErrorKind;
pub(crate) use outage::MISSES;
use outage::Outage;
use pushback::Pushback;

/// The client's settings that bear on health.
#[derive(Clone, Copy)]
pub(crate) struct HealthRules {
    /// How long a host may refuse, or stay away, before its requests fail.
    pub(crate) patience: Duration,
    /// How many probes a host that never answered gets. `None` never takes a host for down.
    pub(crate) probes: Option<u32>,
}

/// What one attempt showed about its host.
#[derive(Clone, Copy)]
pub(crate) enum Signal {
    /// It replied, with anything but pushback.
    Answered,
    /// It pushed back.
    Refused {
        /// Tells this request from the others.
        request: u64,
        /// How often the same request was refused before.
        earlier: u32,
        asked: Option<Duration>,
    },
    /// No reply came, for a reason that may pass.
    Silent(ErrorKind),
    /// The attempt ended for reasons of its own.
    Nothing,
}

/// Given when an attempt is admitted, and handed back with its [`Signal`].
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(crate) admitted: Instant,
    probe: bool,
    /// The attempt probes a host that is expected back, so silence uses no retry.
    pub(crate) excused: bool,
}

/// Slows or holds a host's requests while it is in trouble.
pub(crate) struct Health {
    pushback: Pushback,
    outage: Outage,
}

impl Health {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            pushback: Pushback::new(now),
            outage: Outage::default(),
        }
    }

    pub(crate) fn obstacle(&self, now: Instant) -> Option<Obstacle> {
        self.outage
            .obstacle(now)
            .or_else(|| self.pushback.obstacle(now))
    }

    pub(crate) fn is_untroubled(&self) -> bool {
        !self.outage.is_probing() && self.pushback.is_untroubled()
    }

    /// Whether the next attempt would be a probe.
    pub(crate) fn is_probing(&self) -> bool {
        self.outage.is_probing()
    }

    /// Whether the latest attempt got no reply.
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.outage.is_in_doubt()
    }

    /// Nothing will be sent before this.
    pub(crate) fn paused_until(&self) -> Instant {
        self.pushback.paused_until()
    }

    pub(crate) fn admit(&mut self, now: Instant) -> Ticket {
        self.pushback.send(now);
        let probe = self.outage.is_probing();
        Ticket {
            admitted: now,
            probe,
            excused: self.outage.send(now),
        }
    }

    pub(crate) fn report(
        &mut self,
        ticket: Ticket,
        signal: Signal,
        rules: HealthRules,
        now: Instant,
    ) {
        match signal {
            Signal::Answered => {
                self.outage.answer(ticket);
                self.pushback.accept(ticket.admitted, now);
            }
            Signal::Refused {
                request,
                earlier,
                asked,
            } => {
                self.outage.answer(ticket);
                if self.pushback.blames_host(request, earlier) {
                    self.pushback
                        .refuse(ticket.admitted, asked, rules.patience, now);
                }
            }
            Signal::Silent(cause) => self.outage.miss(ticket, cause, rules, now),
            Signal::Nothing => self.outage.withdraw(ticket, now),
        }
    }

    /// Whether nothing would be held back by what is known.
    pub(crate) fn is_rested(&self, now: Instant) -> bool {
        self.obstacle(now).is_none()
    }
}
