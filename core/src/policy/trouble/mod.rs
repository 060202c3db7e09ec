//! Servers in trouble: holding requests back while it lasts, and no longer.
//!
//! Each kind of trouble has an owner. Refusals, quotas and denials belong to the [`Allowance`] of a
//! key, or of a host for requests without one. Failures belong to the [`Health`] of a host. Silence
//! from everywhere belongs to the [`Network`].

mod allowance;
mod breaker;
mod courtesy;
mod denials;
mod health;
mod network;
mod probing;
mod pushback;
mod quotas;

use std::time::{Duration, Instant};

pub(crate) use allowance::Allowance;
pub(crate) use health::Health;
pub(crate) use network::Network;

use super::{Sign, Statement};

/// What decides how long trouble is waited out.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// How long trouble may last before requests fail.
    pub(crate) limit: Duration,
    /// Whether failures and silence are ever taken for an outage.
    pub(crate) breaker: bool,
}

/// What one attempt showed.
pub(crate) struct Report {
    pub(crate) sign: Sign,
    /// Tells this request from the others.
    pub(crate) request: u64,
    /// How often it has been refused while others were let in.
    pub(crate) passed_over: u32,
    /// Whether it has used a retry, so that its 503 may well be its own.
    pub(crate) has_failed: bool,
    /// It failed, and nothing is lost by that.
    pub(crate) is_repeatable: bool,
    /// It is a witness, at its first try.
    pub(crate) is_new_witness: bool,
    /// The fingerprint of its credentials, if they were denied.
    pub(crate) denied: Option<u64>,
    /// When it left, as nearly as is known.
    pub(crate) sent: Instant,
    pub(crate) wait: Option<Duration>,
    pub(crate) stated: Statement,
    /// What it turned out to cost, if its reply says.
    pub(crate) cost: Option<u32>,
    /// What went wrong, in the server's words if it had any.
    pub(crate) words: String,
}

/// What each owner noted when an attempt was admitted, to be handed back with its [`Report`].
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(crate) allowance: allowance::Entry,
    pub(crate) health: health::Entry,
    pub(crate) probes_network: bool,
}

impl Ticket {
    /// Whether other requests wait to hear how this one fares.
    pub(crate) fn is_probe(&self) -> bool {
        let probes_denial = self.allowance.denial.is_some_and(|(_, is_probe)| is_probe);
        self.probes_network || self.health.is_probe || probes_denial
    }
}

/// Whose doing a setback was. Of several opinions, the greatest holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Blame {
    Request,
    /// It may be the first of a run, which only other requests can show.
    Suspected,
    /// A probe is about to tell.
    Undecided,
    /// A limit's, it seems, though another request has just been let in.
    Limit,
    /// The host's, the key's or the network's.
    Trouble,
}
