//! Finding the rate that a server accepts, when it does not say.
//!
//! The pace drops just below the [`Estimate`] of the limit, then rises in rounds by ever larger
//! steps: it lingers near a limit that holds, and soon finds one that has moved. The more the last
//! refusals cost, the longer a round lasts. The constants were chosen on the family of servers in
//! `testing`, where the results change little with any one of them.

use std::time::{Duration, Instant};

use super::estimate::Estimate;
use super::noise::Noise;
use super::shut::Cycle;

/// Requests a second. Patience, not a slower pace, deals with a server that refuses even this.
const SLOWEST: f64 = 0.01;
/// Below this many a second, a cycle is too few requests to tell a low limit from bad luck among
/// other clients. So no pace starts lower, and one cycle leaves at least this share of it.
const CRAWL: f64 = 0.15;
const DEEPEST_CUT_AT_A_CRAWL: f64 = 0.9;
/// How far below the limit a climb starts.
const MARGIN: f64 = 0.98;
/// One cycle lowers the limit to no less than this share: others may have got in first, that once.
const DEEPEST_CUT: f64 = 0.5;
/// A climb's first step is this share of how much the limit has just changed, and at least this
/// share of the first step before. So the steps close in on a limit that holds.
const DOUBT: f64 = 0.3;
const SHRINK: f64 = 0.25;
const SMALLEST_STEP: f64 = 0.005;
/// It is also at least this over the root of the requests in a horizon. So of several clients on one
/// limit the slowest takes the largest steps, and their shares draw together.
const CATCHING_UP: f64 = 0.025;
const LARGEST_FIRST_STEP: f64 = 0.2;
const LARGEST_STEP: f64 = 0.5;
/// A step is taken once it would have earned what the last refusals cost, over this many rounds.
const PAYBACK: f64 = 4.0;
/// Of those refusals, this many count: a larger burst is not what a small step draws.
const DEAREST: u64 = 8;
/// A round has at least this many sends, or beats if those are shorter.
const ROUND_SENDS: f64 = 6.0;
/// It lasts at most this many times the shortest, or this many beats.
const LONGEST_ROUND: f64 = 10.0;
const LONGEST_BEATS: f64 = 60.0;
/// A server that stays shut this many times longer than its limit explains has other trouble.
const SPELL: f64 = 3.0;
/// An opening shorter than this, after a spell longer than this, is part of that spell.
const FLAP: Duration = Duration::from_secs(1);
/// The way back doubles at least this often, in seconds. A slower refusal is no round trip.
const SLOWEST_RETURN: f64 = 0.25;
/// It takes this share of the shut spell to double, or the first client back would take everything.
const RETURN_SHARE: f64 = 0.03;
/// A timer this late is made up for. More would be a burst, which is what drew the refusals.
const CATCH_UP: Duration = Duration::from_millis(3);

pub(super) struct Pace {
    /// Requests a second.
    rate: f64,
    due: Instant,
    /// When a send last had to wait for its turn.
    last_needed: Instant,
    climb: Climb,
    estimate: Estimate,
    noise: Noise,
    /// The last cycle was taken for a spell of trouble. Another like it is a limit.
    was_spell: bool,
    /// It had worked for long before it shut, so it may be coming back in fits and starts.
    may_flap: bool,
}

/// The rise since the server last opened. Times are in seconds.
struct Climb {
    /// The limit that it started from.
    limit: f64,
    /// The share by which the next round raises the rate, and that of the first round.
    step: f64,
    first_step: f64,
    round_began: Instant,
    round_sends: u64,
    shortest_round: f64,
    /// What the refusals before it cost.
    penalty: f64,
    /// The rate of the latest whole round.
    held: Option<f64>,
    /// If it hurries back to an earlier pace, how many the cycle before had accepted.
    returning: Option<u64>,
}

impl Pace {
    /// One cycle cannot tell a limit from a spell of trouble, so this doubles quickly.
    pub(super) fn first(cycle: &Cycle, now: Instant) -> Self {
        let round = cycle.round_trip.max(cycle.shut_for.mul_f64(RETURN_SHARE));
        let round = round.as_secs_f64().clamp(0.001, SLOWEST_RETURN);
        let estimate = Estimate::new(cycle);
        let rate = match cycle.accepted {
            0 => 2.0 / round,
            _ => estimate.rate(),
        };
        Self {
            rate: rate.max(CRAWL),
            due: now,
            last_needed: now,
            climb: Climb {
                returning: Some(cycle.accepted),
                ..Climb::new(estimate.rate(), 1.0, round, 0.0, now)
            },
            estimate,
            noise: Noise::default(),
            was_spell: false,
            may_flap: cycle.accepted > 0
                && cycle.shut_for > FLAP
                && cycle.open_for > cycle.shut_for / 4,
        }
    }

    /// Takes in a cycle that ended in refusals.
    pub(super) fn slow_down(&mut self, cycle: &Cycle, now: Instant) {
        if std::mem::take(&mut self.may_flap) && cycle.open_for < FLAP {
            (self.due, self.climb.round_began, self.climb.round_sends) = (now, now, 0);
            return;
        }
        // After a pace has held, how long the server stays shut says nothing about its rate.
        let span = self.estimate.span();
        let is_spell = self.climb.returning.is_none()
            && match cycle.open_for.as_secs_f64() > span {
                true => cycle.shut_for > cycle.open_for / 10,
                false => cycle.shut_for.as_secs_f64() > SPELL * span && !self.was_spell,
            };
        self.was_spell = is_spell;
        let held = (self.climb.held_through(cycle)).or(is_spell.then_some(self.rate));
        match cycle.trickle.or(held) {
            Some(rate) => self.estimate.set(rate),
            None => self.estimate.add(cycle),
        }
        // What held on the way back may have been one window's burst, which the next cycle shows.
        if held.is_some() && self.climb.returning.is_some() {
            self.estimate.shorten(cycle.open_for.as_secs_f64());
        }
        if held.is_some() {
            self.noise.doubt();
        } else if let Some(earlier) = self.noise.weigh(cycle) {
            self.rate = earlier;
            self.estimate.set(earlier);
        }
        let before = &self.climb;
        let floor = before.returning.map_or(DEEPEST_CUT * before.limit, |_| 0.0);
        let floor = floor.max(CRAWL.min(DEEPEST_CUT_AT_A_CRAWL * self.rate));
        let limit = self.estimate.rate().max(floor).min(self.rate).max(SLOWEST);
        self.rate = limit * MARGIN;
        (self.due, self.last_needed) = (now, now);

        let change = 1.0 - limit.min(before.limit) / limit.max(before.limit);
        let horizon = self.estimate.horizon();
        let step = (DOUBT * change)
            .max(SHRINK * before.first_step)
            .max(CATCHING_UP / (limit * horizon.max(1.0)).sqrt())
            .clamp(SMALLEST_STEP, LARGEST_FIRST_STEP);
        let waited = cycle.shut_for.as_secs_f64().min(2.0 * horizon);
        let penalty = waited + cycle.refused.min(DEAREST) as f64 * beat(self.rate);
        self.climb = Climb::new(limit, step, horizon, penalty, now);
    }

    /// Counts the probe that was let in, at `sent`, as the first send at this pace.
    pub(super) fn follow(&mut self, sent: Instant) {
        self.due = self.due.max(sent + self.interval());
    }

    /// Whether a refusal is within the noise, and so no reason to slow down.
    pub(super) fn overlooks_refusal(&mut self) -> bool {
        self.noise.overlooks_refusal()
    }

    pub(super) fn due(&self) -> Instant {
        self.due
    }

    pub(super) fn interval(&self) -> Duration {
        Duration::from_secs_f64(1.0 / self.rate)
    }

    /// How long it has held nothing back. The wait for its own next turn does not count.
    pub(super) fn idle_for(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.last_needed + self.interval())
    }

    pub(super) fn send(&mut self, now: Instant) {
        self.rate = self.climb.send(self.rate, now);
        if now <= self.due + CATCH_UP {
            self.last_needed = now;
        } else {
            self.due = now;
        }
        self.due += self.interval();
        self.noise.send();
    }
}

/// The unit of time, in seconds, by which a pace of that `rate` climbs.
///
/// It is not the time between two sends. If it were, a client that fell behind others on a shared
/// limit would also be the slowest to try for more, and would stay behind.
fn beat(rate: f64) -> f64 {
    rate.max(1.0).sqrt().recip()
}

impl Climb {
    fn new(limit: f64, step: f64, shortest_round: f64, penalty: f64, now: Instant) -> Self {
        Self {
            limit,
            step,
            first_step: step,
            round_began: now,
            round_sends: 0,
            shortest_round,
            penalty,
            held: None,
            returning: None,
        }
    }

    /// Counts a send, and gives the rate to go on at.
    fn send(&mut self, mut rate: f64, now: Instant) -> f64 {
        let elapsed = (now - self.round_began.min(now)).as_secs_f64();
        let shortest = self.shortest_round;
        let longest = (LONGEST_ROUND * shortest).max(LONGEST_BEATS * beat(rate));
        let round = (self.penalty / (PAYBACK * self.step)).clamp(shortest, longest);
        let sends = self.returning.map_or(ROUND_SENDS, |_| 2.0) * rate.min(1.0);
        if elapsed >= round && elapsed > 0.0 && self.round_sends as f64 >= sends {
            let used = self.round_sends as f64 / elapsed;
            self.held = Some(used.min(rate));
            // A pace far above what is being sent would be untested, and no guide at the next cut.
            rate = (rate * (1.0 + self.step)).min(rate.max(2.0 * used));
            self.step = (2.0 * self.step).min(self.first_step.max(LARGEST_STEP));
            (self.round_began, self.round_sends) = (now, 0);
        }
        self.round_sends += 1;
        rate
    }

    /// The rate that the server was seen to take before the refusals that ended `cycle`.
    fn held_through(&self, cycle: &Cycle) -> Option<f64> {
        let Some(before) = self.returning else {
            return self.held;
        };
        // A window takes a burst at any pace, but no larger a one than last time.
        let while_open = cycle.accepted as f64 / cycle.open_for.as_secs_f64();
        let held = self.held.filter(|_| cycle.accepted > 3 * before + 8)?;
        Some(held.min(2.0 * while_open))
    }
}
