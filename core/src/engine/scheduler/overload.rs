//! Shedding requests that were sent on their own, when too many wait or one waits too long.

use std::time::Instant;

use super::{Scheduler, Timer};
use crate::engine::call::{Call, CallId};
use crate::values::{Error, ErrorKind, later};

impl Scheduler {
    /// When a call will have waited too long for its first attempt. Its own delay does not count.
    pub(super) fn overdue_at(&self, call: &Call) -> Option<Instant> {
        let longest = self.wait_bounds.time?;
        let delay = call.request.details().delay.unwrap_or_default();
        Some(later(call.taken, delay.saturating_add(longest)))
    }

    /// Holds a new call to the bounds, if it was sent on its own and could not go at once.
    pub(super) fn bound_wait(&mut self, call: CallId, overdue: Option<Instant>) {
        if self
            .wait_bounds
            .requests
            .is_some_and(|most| self.singles.len() > most)
        {
            self.shed(call, "too many requests are waiting");
            self.dispatch();
        } else if let Some(due) = overdue
            && self.singles.contains_key(&call)
        {
            self.set_timer(due, Timer::Overdue(call));
        }
    }

    pub(super) fn shed(&mut self, call: CallId, why: &str) {
        if let Some(&queue) = self.singles.get(&call) {
            let error = Error::new(ErrorKind::Overloaded, format!("not sent, because {why}"));
            self.fail_waiting(queue, call, error);
        }
    }
}
