//! Gates: the things that a queue can wait on.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::time::Instant;

use slab::Slab;

use super::ids::{GateId, QueueId};
use super::line::Line;
use super::queue::Rank;
use crate::engine::job::{Job, JobId};
use crate::policy::{Health, Limiter, Obstacle};
use crate::values::{Bottleneck, Priority};

/// One condition for sending, and the queues that wait for it to hold.
pub(super) struct Gate {
    pub(super) rule: Rule,
    pub(super) parked: Line,
    /// The soonest timer that is set for it.
    pub(super) timer: Option<Instant>,
    /// How many queues pass through it.
    pub(super) users: u32,
    /// On a gate of health, the deadlines of the jobs in line for it, which a pause may outlast.
    pub(super) deadlines: BTreeSet<(Instant, QueueId, JobId)>,
}

pub(super) enum Rule {
    /// The limits of the client, a batch, a host or a key.
    Limits(Limiter),
    /// The health of a host or a key.
    Health(Box<Health>),
    /// The budget for a batch's unread outcomes.
    Unread,
}

impl Gate {
    /// A cheap test that most gates pass most of the time. The others need [`obstacle`](Self::obstacle).
    #[inline]
    pub(super) fn is_wide_open(&self, job: &Job) -> bool {
        match &self.rule {
            Rule::Limits(limiter) => !limiter.has_rates() && limiter.has_slot(Priority::Normal),
            Rule::Health(health) => health.is_untroubled(),
            Rule::Unread => job.mailbox.has_room_for(job.index),
        }
    }

    pub(super) fn obstacle(&self, job: &Job, rank: Rank, now: Instant) -> Option<Obstacle> {
        match &self.rule {
            Rule::Limits(limiter) => {
                limiter
                    .obstacle(job.priority(), job.cost(), now)
                    .or_else(|| {
                        let bottleneck = limiter.first_come_first_served()?;
                        self.parked
                            .first()
                            .filter(|(best, _)| *best < rank)
                            .map(|_| Obstacle::Busy(bottleneck))
                    })
            }
            Rule::Health(health) => health.obstacle(now),
            Rule::Unread if job.mailbox.has_room_for(job.index) => None,
            Rule::Unread => Some(Obstacle::Busy(Bottleneck::Consumer)),
        }
    }

    /// Whether it can be dropped, and made anew when it is next needed.
    pub(super) fn is_rested(&self, now: Instant) -> bool {
        self.users == 0
            && match &self.rule {
                Rule::Limits(limiter) => limiter.is_rested(now),
                Rule::Health(health) => health.is_rested(now),
                Rule::Unread => true,
            }
    }

    pub(super) fn limiter(&self) -> &Limiter {
        let Rule::Limits(limiter) = &self.rule else {
            unreachable!("not a gate of limits")
        };
        limiter
    }

    pub(super) fn limiter_mut(&mut self) -> &mut Limiter {
        let Rule::Limits(limiter) = &mut self.rule else {
            unreachable!("not a gate of limits")
        };
        limiter
    }

    pub(super) fn health(&self) -> &Health {
        let Rule::Health(health) = &self.rule else {
            unreachable!("not a gate of health")
        };
        health
    }

    pub(super) fn health_mut(&mut self) -> &mut Health {
        let Rule::Health(health) = &mut self.rule else {
            unreachable!("not a gate of health")
        };
        health
    }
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
        }) as u32)
    }

    pub(super) fn remove(&mut self, id: GateId) {
        self.0.remove(id.0 as usize);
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
