//! Gates: the things that a queue can wait on.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::time::Instant;

use http::HeaderMap;
use slab::Slab;

use super::ids::{GateId, QueueId};
use super::line::Line;
use super::queue::Rank;
use crate::engine::call::{Call, CallId, Witness};
use crate::policy::{Allowance, Health, Limiter, Network, Obstacle};
use crate::values::{Bottleneck, Priority};

/// One condition for sending, and the queues that wait for it to hold.
pub(super) struct Gate {
    pub(super) rule: Rule,
    pub(super) parked: Line,
    /// The soonest timer that is set for it.
    pub(super) timer: Option<Instant>,
    /// How many queues pass through it.
    pub(super) users: u32,
    /// On an allowance, the deadlines of the calls in line for it, which a pause may outlast.
    pub(super) deadlines: BTreeSet<(Instant, QueueId, CallId)>,
    /// On a gate of health or the network's, a request that was answered.
    pub(super) witness: Option<Box<Witness>>,
    /// The start of the hold that it was last sent for.
    pub(super) witness_called: Option<Instant>,
}

pub(super) enum Rule {
    /// The limits of the client, a batch, a host or a key.
    Limits(Limiter),
    /// What the server allows a key, or the requests to a host that have none.
    Allowance(Box<Allowance>),
    /// The health of a host.
    Health(Box<Health>),
    Network(Network),
    /// The budget for a batch's unread outcomes.
    Unread,
}

impl Gate {
    /// A cheap test that most gates pass most of the time. The others need [`obstacle`](Self::obstacle).
    #[inline]
    pub(super) fn is_wide_open(&self, call: &Call, now: Instant) -> bool {
        match &self.rule {
            Rule::Limits(limiter) => limiter.is_untimed(now) && limiter.has_slot(Priority::Normal),
            Rule::Allowance(allowance) => allowance.is_untroubled(),
            Rule::Health(health) => health.is_untroubled(),
            Rule::Network(network) => !network.is_holding(),
            Rule::Unread => call.mailbox.has_room_for(call.index),
        }
    }

    /// `headers` are the client's.
    pub(super) fn obstacle(
        &self,
        call: &Call,
        rank: Rank,
        headers: &HeaderMap,
        now: Instant,
    ) -> Option<Obstacle> {
        match &self.rule {
            Rule::Limits(limiter) => {
                limiter
                    .obstacle(call.priority(), call.cost(), now)
                    .or_else(|| {
                        let bottleneck = limiter.first_come_first_served()?;
                        self.parked
                            .first()
                            .filter(|(best, _)| *best < rank)
                            .map(|_| Obstacle::Busy(bottleneck))
                    })
            }
            Rule::Allowance(allowance) => {
                allowance.obstacle(call.cost(), call.credentials(headers), now)
            }
            Rule::Health(health) => health.obstacle(call.hop_is_idempotent(), now),
            Rule::Network(network) => network.obstacle(now),
            Rule::Unread if call.mailbox.has_room_for(call.index) => None,
            Rule::Unread => Some(Obstacle::Busy(Bottleneck::Consumer)),
        }
    }

    /// Whether it can be dropped, and made anew when it is next needed.
    pub(super) fn is_rested(&self, now: Instant) -> bool {
        self.users == 0
            && match &self.rule {
                Rule::Limits(limiter) => limiter.is_rested(now),
                Rule::Health(health) => health.is_rested(now),
                Rule::Allowance(allowance) => allowance.is_rested(now),
                Rule::Network(_) | Rule::Unread => true,
            }
    }
}

/// Ways to a gate's rule, for callers that know its kind by its place in a path.
macro_rules! rules {
    ($($variant:ident($rule:ty): $get:ident, $get_mut:ident;)*) => {
        impl Gate {$(
            #[inline]
            pub(super) fn $get(&self) -> &$rule {
                match &self.rule {
                    Rule::$variant(rule) => rule,
                    _ => unreachable!("a gate of another kind"),
                }
            }

            #[inline]
            pub(super) fn $get_mut(&mut self) -> &mut $rule {
                match &mut self.rule {
                    Rule::$variant(rule) => rule,
                    _ => unreachable!("a gate of another kind"),
                }
            }
        )*}
    };
}

rules! {
    Limits(Limiter): limiter, limiter_mut;
    Allowance(Allowance): allowance, allowance_mut;
    Health(Health): health, health_mut;
    Network(Network): network, network_mut;
}

#[derive(Default)]
pub(super) struct Gates(Slab<Gate>);

impl Gates {
    pub(super) fn add(&mut self, rule: Rule) -> GateId {
        GateId(self.0.insert(Gate {
            rule,
            parked: Line::default(),
            timer: None,
            users: 0,
            deadlines: BTreeSet::new(),
            witness: None,
            witness_called: None,
        }) as u32)
    }

    pub(super) fn remove(&mut self, id: GateId) {
        self.0.remove(id.0 as usize);
    }

    /// More than any id.
    pub(super) fn capacity(&self) -> usize {
        self.0.capacity()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (GateId, &Gate)> {
        self.0.iter().map(|(id, gate)| (GateId(id as u32), gate))
    }

    /// For an id that a timer has held, whose gate may be gone.
    pub(super) fn get_mut(&mut self, id: GateId) -> Option<&mut Gate> {
        self.0.get_mut(id.0 as usize)
    }
}

impl Index<GateId> for Gates {
    type Output = Gate;

    fn index(&self, id: GateId) -> &Gate {
        &self.0[id.0 as usize]
    }
}

impl IndexMut<GateId> for Gates {
    fn index_mut(&mut self, id: GateId) -> &mut Gate {
        &mut self.0[id.0 as usize]
    }
}
