//! A server that refuses: hold while it is shut, then send as much as it has shown that it takes.
//!
//! Time falls into *cycles*, each from one opening to the next: a stretch in which requests are let
//! in, then one in which they are refused. What a cycle showed sets a [`Pace`], or a [`Cap`] for a
//! server that counts requests at once.

mod cap;
mod estimate;
mod noise;
mod pace;
mod shut;

use std::time::{Duration, Instant};

use super::probing::Probe;
use super::{Blame, Patience, Report};
use crate::policy::Obstacle;
use crate::values::{Bottleneck, Error, ErrorKind, later};
use cap::Cap;
use pace::Pace;
use shut::{Cycle, Refusal, Shut, overtaking};

/// How long requests fail unsent before one may try a server that outlasted patience.
const SECOND_CHANCE: Duration = Duration::from_secs(30);
/// Refusals with this much quiet between them are not one long refusal.
const LULL: Duration = Duration::from_secs(15);
/// A pace that has held nothing back for this long says little about the server any more.
const MEMORY: Duration = Duration::from_secs(60);
/// A request that is refused this often, while others are let in, has a problem of its own.
const SINGLED_OUT: u32 = 6;
/// It takes this many let in since the last refusal to show that. A limit that has only just opened
/// often refuses the next too.
const CLEAR: u32 = 3;
/// If it shuts again before more than that are let in, probes keep this share of their backoff.
const KEPT_BACKOFF: f64 = 0.7;
/// No rate is measured over less than this.
const SHORTEST_CYCLE: Duration = Duration::from_millis(10);
/// However short the patience, requests fail for this long once it has run out.
const SHORTEST_GIVING_UP: Duration = Duration::from_millis(100);

pub(super) struct Pushback {
    sent: u64,
    refused: u64,
    in_flight: u32,
    last_sent: Instant,
    opened: Opening,
    /// The request that was refused last, and how many have been accepted since.
    last_refused: Option<u64>,
    accepted_since: u32,
    trouble: Option<Box<Trouble>>,
}

/// When the present cycle began, and how many sends had been accepted by then.
#[derive(Clone, Copy)]
struct Opening {
    at: Instant,
    accepted: u64,
}

/// One send, in the order of all.
#[derive(Clone, Copy)]
pub(super) struct Send {
    number: u64,
    at: Instant,
    /// How many others were in flight.
    company: u32,
}

struct Trouble {
    shut: Option<Shut>,
    /// Unknown until the first cycle is over.
    limit: Option<Limit>,
    /// The refusals of sends up to this one have been acted on.
    acted_on: u64,
    /// When the previous stretch of refusals began, and how far its probes had backed off.
    was_shut: Instant,
    backoff: Duration,
    paused_until: Instant,
    /// Set while the pause is one that requests do not wait out, but fail.
    given_up: Option<Error>,
}

enum Limit {
    Pace(Box<Pace>),
    Cap(Cap),
}

impl Pushback {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            sent: 0,
            refused: 0,
            in_flight: 0,
            last_sent: now,
            opened: Opening {
                at: now,
                accepted: 0,
            },
            last_refused: None,
            accepted_since: CLEAR,
            trouble: None,
        }
    }

    pub(super) fn obstacle(&self, now: Instant) -> Option<Obstacle> {
        let trouble = self.trouble.as_ref()?;
        let ready = match (&trouble.given_up, &trouble.shut, &trouble.limit) {
            (Some(error), ..) if now < trouble.paused_until => {
                return Some(Obstacle::Refusal(error.clone()));
            }
            (_, Some(shut), _) if !shut.has_opened(now) => shut.ready_at(),
            (_, Some(_), Some(Limit::Pace(pace))) => self.last_sent + pace.interval(),
            (_, Some(shut), _) => match trouble.cap_after(&self.cycle(shut, now)) {
                Some(cap) if self.in_flight >= cap.slots() => {
                    return Some(Obstacle::Busy(Bottleneck::Pushback));
                }
                _ => now,
            },
            (_, _, Some(Limit::Pace(pace))) => pace.due(),
            (_, _, Some(Limit::Cap(cap))) if self.in_flight >= cap.slots() => {
                return Some(Obstacle::Busy(Bottleneck::Pushback));
            }
            // A try goes between two others, since a rate too would refuse two together.
            (_, _, Some(Limit::Cap(cap))) if cap.is_try(self.in_flight) => {
                let sends = self.let_in() + 1;
                let open_for = self.last_sent.saturating_duration_since(self.opened.at);
                self.last_sent + open_for.div_f64(2.0 * sends as f64)
            }
            (_, _, Some(Limit::Cap(cap))) => cap.left_free_until(self.in_flight).unwrap_or(now),
            (_, _, None) => now,
        };
        let ready = ready.max(trouble.paused_until);
        (ready > now).then_some(Obstacle::Until(ready, Bottleneck::Pushback))
    }

    #[inline]
    pub(super) fn is_untroubled(&self) -> bool {
        self.trouble.is_none()
    }

    /// When it shut, if it has turned several probes away since.
    #[inline]
    pub(super) fn probing_since(&self) -> Option<Instant> {
        let shut = self.shut().filter(|shut| shut.is_lasting())?;
        Some(shut.probing.since)
    }

    /// Whether it has let few or none in since it last refused.
    #[inline]
    pub(super) fn is_in_doubt(&self) -> bool {
        self.accepted_since < CLEAR || self.is_shut()
    }

    pub(super) fn is_shut(&self) -> bool {
        self.shut().is_some()
    }

    pub(super) fn shut_for(&self, now: Instant) -> Duration {
        self.shut()
            .map_or(Duration::ZERO, |shut| now - shut.probing.since)
    }

    pub(super) fn in_flight(&self) -> u32 {
        self.in_flight
    }

    pub(super) fn paused_until(&self) -> Option<Instant> {
        let trouble = self.trouble.as_ref()?;
        trouble.given_up.is_none().then_some(trouble.paused_until)
    }

    /// Drops all that was learnt.
    pub(super) fn forget(&mut self, now: Instant) {
        self.trouble = None;
        self.opened = Opening {
            at: now,
            accepted: self.sent - self.refused,
        };
    }

    #[inline]
    pub(super) fn send(&mut self, now: Instant) -> Send {
        let send = Send {
            number: self.sent + 1,
            at: now,
            company: self.in_flight,
        };
        if self.trouble.is_some() {
            self.send_in_trouble(send);
        } else if now > self.opened.at + MEMORY && now > self.last_sent + MEMORY {
            self.forget(now);
        }
        (self.sent, self.last_sent) = (send.number, now);
        self.in_flight += 1;
        send
    }

    fn send_in_trouble(&mut self, send: Send) {
        let now = send.at;
        if self.shut().is_some_and(|shut| shut.has_opened(now)) {
            self.open(now);
        }
        let Some(trouble) = &mut self.trouble else {
            return;
        };
        let quiet_since = self.last_sent.max(trouble.paused_until);
        match (&mut trouble.shut, &mut trouble.limit) {
            (Some(shut), _) => shut.probe(send, now > quiet_since + LULL),
            (None, Some(Limit::Pace(pace))) if pace.idle_for(now) <= MEMORY => pace.send(now),
            (None, Some(Limit::Cap(_)) | None) if now <= quiet_since + MEMORY => {}
            _ => self.forget(now),
        }
    }

    #[inline]
    pub(super) fn accept(&mut self, send: Send, now: Instant) {
        self.in_flight -= 1;
        self.accepted_since = self.accepted_since.saturating_add(1);
        let Some(trouble) = &mut self.trouble else {
            return;
        };
        match (&mut trouble.shut, &mut trouble.limit) {
            (Some(shut), _) if shut.is_ended_by(send) => self.open(now),
            (Some(shut), None | Some(Limit::Cap(_))) => shut.make_room(self.in_flight, now),
            (None, Some(Limit::Cap(cap))) => cap.accept(send, now),
            _ => {}
        }
    }

    /// Notes a send that was neither accepted nor refused.
    pub(super) fn withdraw(&mut self, send: Send, now: Instant) {
        self.in_flight -= 1;
        if let Some(shut) = self.trouble.as_mut().and_then(|t| t.shut.as_mut()) {
            shut.withdraw(send, now);
        }
    }

    /// Notes a send that was refused, without taking that for a limit's doing.
    pub(super) fn count_refusal(&mut self, send: Send, now: Instant) {
        self.withdraw(send, now);
        self.refused += 1;
    }

    /// Notes a refusal that a stated quota explains, and only obeys its wait. It says nothing about
    /// the pace, nor about a request that often has the bad luck to meet the quota's end.
    pub(super) fn pause(
        &mut self,
        report: &Report,
        send: Send,
        patience: Patience,
        now: Instant,
    ) -> Blame {
        self.count_refusal(send, now);
        if let Some(wait) = report.wait.filter(|&wait| wait <= patience.limit) {
            let trouble = self.trouble.get_or_insert_with(|| Trouble::new(now));
            trouble.pause_for(wait, now);
        }
        self.blame(report, false)
    }

    /// Notes a refusal, and tells whose doing it was.
    pub(super) fn refuse(
        &mut self,
        report: &Report,
        send: Send,
        patience: Patience,
        now: Instant,
    ) -> Blame {
        let is_repeat = self.last_refused == Some(report.request);
        let is_singled_out = report.passed_over >= SINGLED_OUT && !self.is_shut();
        let blame = self.blame(report, is_singled_out);
        if is_repeat || self.is_suspect(report) || blame == Blame::Request {
            self.count_refusal(send, now);
            return blame;
        }
        self.refused += 1;
        self.in_flight -= 1;
        let mut trouble = self.trouble.take().unwrap_or_else(|| Trouble::new(now));
        let asked = report.wait.unwrap_or_default();
        if asked <= patience.limit {
            trouble.pause_for(asked, now);
        }
        let refusal = Refusal {
            send,
            in_flight: self.in_flight,
            next: self.sent_after(send, trouble.spacing(), now),
        };
        if let Some(shut) = &mut trouble.shut {
            shut.refuse(refusal, now);
            // Only here, since one reply, whatever it asks, is too little to fail all others on.
            if (now - shut.probing.since).max(asked) > patience.limit {
                shut.probing.probe = Probe::Due(now);
                trouble.give_up(report, patience.limit, now);
            }
        } else if !self.expects(&mut trouble, send, asked, now) {
            trouble.shut = Some(self.begin_shut(&trouble, refusal, now));
        }
        self.trouble = Some(trouble);
        blame
    }

    /// When the first send left that was too late to overtake the one that has been `refused`.
    fn sent_after(
        &self,
        refused: Send,
        spacing: Option<Duration>,
        now: Instant,
    ) -> Option<Instant> {
        let clear = refused.at + overtaking(now - refused.at);
        let next = spacing.map_or(self.last_sent, |spacing| clear.max(refused.at + spacing));
        (self.last_sent > clear).then(|| next.min(self.last_sent))
    }

    /// Whether the limit that is known takes in this refusal, so that nothing needs to be held.
    fn expects(&self, trouble: &mut Trouble, send: Send, asked: Duration, now: Instant) -> bool {
        match &mut trouble.limit {
            _ if send.number <= trouble.acted_on => true,
            Some(Limit::Pace(pace)) => pace.overlooks_refusal(),
            Some(Limit::Cap(cap)) => {
                trouble.acted_on = self.sent;
                let open_for = (now - self.opened.at).max(SHORTEST_CYCLE);
                let missed = self.let_in() as f64 * asked.div_duration_f64(open_for);
                cap.take_back(self.in_flight, missed)
            }
            None => false,
        }
    }

    fn begin_shut(&self, trouble: &Trouble, first: Refusal, now: Instant) -> Shut {
        // Refusals may count against the limit. If each client that slipped in went back to quick
        // probes, those alone could keep the server shut for all.
        let head_start = if self.let_in() <= CLEAR.into() {
            trouble.backoff.mul_f64(KEPT_BACKOFF)
        } else {
            Duration::ZERO
        };
        let spacing = trouble.spacing().unwrap_or_default();
        let mut shut = Shut::new(first, self.sent, spacing, head_start, now);
        // A probe that was taken for let in has been refused after all.
        if first.send.number <= self.refused + self.opened.accepted && trouble.limit.is_some() {
            shut.probing.since = trouble.was_shut;
        }
        shut
    }

    /// How many sends of the present cycle have not been refused.
    fn let_in(&self) -> u64 {
        (self.sent - self.refused).saturating_sub(self.opened.accepted)
    }

    /// A request has a problem of its own if it alone is refused again, or is refused again and
    /// again while others are accepted.
    fn blame(&mut self, report: &Report, is_singled_out: bool) -> Blame {
        let is_alone = self.last_refused.replace(report.request) == Some(report.request);
        match std::mem::take(&mut self.accepted_since) {
            0 if is_alone => Blame::Request,
            _ if is_singled_out => Blame::Request,
            ..CLEAR if !is_alone && !self.is_suspect(report) => Blame::Trouble,
            _ => Blame::Limit,
        }
    }

    /// A request that has failed before may be a broken page, so it alone shuts nothing.
    fn is_suspect(&self, report: &Report) -> bool {
        report.has_failed && !self.is_shut()
    }

    /// Ends the cycle, and sets the limit by what it showed.
    fn open(&mut self, now: Instant) {
        let Some(mut trouble) = self.trouble.take() else {
            return;
        };
        if trouble.given_up.take().is_some() {
            trouble.paused_until = now;
        }
        if let Some(shut) = trouble.shut.take() {
            let resumed = now.max(trouble.paused_until);
            let cycle = self.cycle(&shut, resumed);
            self.opened.at += cycle.length;
            self.opened.accepted += cycle.accepted;
            trouble.backoff = shut.probing.backoff(now);
            (trouble.acted_on, trouble.was_shut) = (shut.last_unpaced(), shut.probing.since);
            match (trouble.cap_after(&cycle), &mut trouble.limit) {
                (Some(cap), limit) => *limit = Some(Limit::Cap(cap)),
                (None, Some(Limit::Pace(pace))) => pace.slow_down(&cycle, resumed),
                (None, limit) => *limit = Some(Limit::Pace(Box::new(Pace::first(&cycle, resumed)))),
            }
            if let Some(Limit::Pace(pace)) = &mut trouble.limit {
                pace.follow(self.last_sent);
            }
        }
        self.trouble = Some(trouble);
    }

    /// The present cycle, if it were over at `resumed`.
    fn cycle(&self, shut: &Shut, resumed: Instant) -> Cycle {
        let accepted = (shut.last_number()).saturating_sub(self.refused + self.opened.accepted);
        shut.cycle(self.opened.at, accepted, resumed)
    }

    fn shut(&self) -> Option<&Shut> {
        self.trouble.as_ref()?.shut.as_ref()
    }
}

impl Trouble {
    fn cap_after(&self, cycle: &Cycle) -> Option<Cap> {
        match self.limit {
            None => Cap::after(None, cycle),
            Some(Limit::Cap(cap)) => Cap::after(Some(cap), cycle),
            Some(Limit::Pace(_)) => None,
        }
    }

    fn new(now: Instant) -> Box<Self> {
        Box::new(Self {
            shut: None,
            limit: None,
            acted_on: 0,
            was_shut: now,
            backoff: Duration::ZERO,
            paused_until: now,
            given_up: None,
        })
    }

    /// The time between two sends, if there is a pace.
    fn spacing(&self) -> Option<Duration> {
        match &self.limit {
            Some(Limit::Pace(pace)) => Some(pace.interval()),
            _ => None,
        }
    }

    fn pause_for(&mut self, wait: Duration, now: Instant) {
        self.paused_until = self.paused_until.max(later(now, wait));
    }

    /// Has requests fail unsent, until one gets its second chance.
    fn give_up(&mut self, report: &Report, patience: Duration, now: Instant) {
        let why = match report.wait.filter(|&asked| asked > patience) {
            Some(asked) => format!("asks to wait {asked:?}, and patience is {patience:?}"),
            None => format!("has refused everything for more than {patience:?}"),
        };
        let message = format!("given up, because the host {why} ({})", report.words);
        let error = Error::new(ErrorKind::Throttled, message);
        self.given_up = Some(error.with_retry_after(report.wait).postponed());
        let pause = report.wait.unwrap_or_default().max(SECOND_CHANCE);
        self.paused_until = later(now, pause.min(patience).max(SHORTEST_GIVING_UP));
    }
}
