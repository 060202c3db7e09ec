//! Whether a host works: outages, told from bad requests, and the limit behind bare 503s.

use std::time::{Duration, Instant};

use super::breaker::{Breaker, Failure};
use super::pushback::{Pushback, Send};
use super::{Blame, Patience, Report};
use crate::policy::{Obstacle, Sign};
use crate::values::{Error, ErrorKind};

/// This many failures in a row hold a host. It is fewer than a request has attempts, so that the
/// last request of a batch is held too before it has used them up.
const RUN: u32 = 3;
/// The patience for a host that has never answered at all.
const NEVER_ANSWERED: Duration = Duration::from_secs(4);
/// A host that has given nothing but 502 or 503 may be restarting for this long. After that, those
/// are simply its answers.
const RESTART: Duration = Duration::from_secs(10);
/// With this many requests waiting for it, it gets the whole patience: being wrong would burn a job.
const LARGE_BACKLOG: usize = 32;
/// If a witness is let in at its first try this often and nothing else is, the 503s come from the
/// pages, and not from a limit.
const VINDICATIONS: u32 = 2;

pub(crate) struct Health {
    /// When it last answered with anything but a failure.
    worked: Option<Instant>,
    reply_time: ReplyTime,
    outage: Breaker,
    last_failed: Option<u64>,
    /// It has never worked, so a request that can be repeated gets its own answer, and is not held.
    is_written_off: bool,
    unavailable: Pushback,
    /// Whether there is a request to probe with that has been answered before, and how often that
    /// has been let in since any other was.
    has_witness: bool,
    vindications: u32,
    /// How many requests were waiting for it at the latest failure.
    backlog: usize,
}

/// What a [`Health`] notes of an admission.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(super) is_probe: bool,
    send: Send,
}

/// A running mean and deviation, as TCP keeps them (RFC 6298), in seconds.
#[derive(Default)]
struct ReplyTime {
    mean: f64,
    deviation: f64,
}

impl Health {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            worked: None,
            reply_time: ReplyTime::default(),
            outage: Breaker::default(),
            last_failed: None,
            is_written_off: false,
            unavailable: Pushback::new(now),
            has_witness: false,
            vindications: 0,
            backlog: 0,
        }
    }

    pub(crate) fn obstacle(&self, is_idempotent: bool, now: Instant) -> Option<Obstacle> {
        if self.is_written_off && is_idempotent {
            return None;
        }
        let usual = self.worked.map(|_| 2 * self.reply_time());
        self.outage
            .obstacle(usual, now)
            .or_else(|| self.unavailable.obstacle(now))
    }

    #[inline]
    pub(crate) fn is_untroubled(&self) -> bool {
        self.outage.is_quiet() && self.unavailable.is_untroubled()
    }

    /// When the hold began, if the next attempt would be a probe.
    #[inline]
    pub(crate) fn probing_since(&self) -> Option<Instant> {
        let outage = self.outage.held_since().filter(|_| !self.is_written_off);
        outage.or_else(|| self.unavailable.probing_since())
    }

    pub(crate) fn worked(&self) -> Option<Instant> {
        self.worked
    }

    pub(crate) fn note_witness(&mut self) {
        self.has_witness = true;
    }

    pub(crate) fn note_backlog(&mut self, waiting: usize) {
        self.backlog = waiting;
    }

    /// Whether the latest attempt failed, on a host that may well work.
    pub(crate) fn is_in_doubt(&self) -> bool {
        (!self.outage.is_quiet() && !self.is_written_off) || self.unavailable.is_in_doubt()
    }

    /// How long most of its replies take at most. Zero until there has been one.
    pub(crate) fn reply_time(&self) -> Duration {
        Duration::from_secs_f64(self.reply_time.mean + 2.0 * self.reply_time.deviation)
    }

    /// Whether a timeout is the mark of a server that works, but has too long a queue.
    pub(crate) fn is_queueing(&self, report: &Report, now: Instant) -> bool {
        self.is_answering(report, now) && self.reply_time() >= (now - report.sent) / 4
    }

    fn is_answering(&self, report: &Report, now: Instant) -> bool {
        let lately = now - (now - report.sent) / 2;
        report.sign == Sign::TimedOut && self.worked.is_some_and(|worked| worked > lately)
    }

    #[inline]
    pub(crate) fn admit(&mut self, is_idempotent: bool, now: Instant) -> Entry {
        let is_held = !(self.is_written_off && is_idempotent);
        Entry {
            is_probe: is_held && self.outage.send(now),
            send: self.unavailable.send(now),
        }
    }

    /// Notes that the host has answered with anything but a failure.
    #[inline]
    pub(crate) fn succeed(&mut self, entry: Entry, sent: Instant, now: Instant) {
        (self.worked, self.is_written_off) = (Some(now), false);
        self.outage.succeed(sent, entry.is_probe, now);
    }

    /// Notes an attempt that shows nothing about the host.
    pub(crate) fn withdraw(&mut self, entry: Entry, now: Instant) {
        self.unavailable.withdraw(entry.send, now);
        if entry.is_probe {
            self.outage.withdraw(now);
        }
    }

    /// Tells whose doing a 503 was.
    #[inline]
    pub(crate) fn report(
        &mut self,
        report: &Report,
        entry: Entry,
        patience: Patience,
        now: Instant,
    ) -> Blame {
        match report.sign {
            sign if sign != Sign::Nothing && !sign.is_failure() => {
                if sign == Sign::Fine {
                    self.reply_time.add(now - report.sent);
                }
                self.succeed(entry, report.sent, now);
                self.unavailable.accept(entry.send, now);
                self.vindications = if report.is_new_witness {
                    self.vindications + 1
                } else {
                    0
                };
                if self.vindications >= VINDICATIONS {
                    self.unavailable.forget(now);
                }
                Blame::Request
            }
            _ => self.report_failure(report, entry, patience, now),
        }
    }

    fn report_failure(
        &mut self,
        report: &Report,
        entry: Entry,
        patience: Patience,
        now: Instant,
    ) -> Blame {
        let shows_nothing = report.sign == Sign::Nothing
            || (report.sign == Sign::NoSuchHost && self.worked.is_none())
            || self.is_answering(report, now);
        if shows_nothing || !patience.breaker {
            self.withdraw(entry, now);
            return Blame::Request;
        }
        let is_no_limit = self.is_written_off || self.vindications >= VINDICATIONS;
        if report.sign != Sign::Unavailable {
            self.unavailable.withdraw(entry.send, now);
        } else if is_no_limit || entry.is_probe {
            self.unavailable.count_refusal(entry.send, now);
        } else if let blame @ (Blame::Limit | Blame::Trouble) =
            self.refuse(report, entry, patience, now)
        {
            return blame;
        }
        self.fail(report, entry, patience, now);
        Blame::Request
    }

    /// Takes a 503 for a refusal, as far as that is plausible.
    fn refuse(&mut self, report: &Report, entry: Entry, patience: Patience, now: Instant) -> Blame {
        let blame = self.unavailable.refuse(report, entry.send, patience, now);
        // Slow replies are still on their way when the refusals of the same burst are in.
        if self.worked.is_some() || self.unavailable.in_flight() > 0 {
            return blame;
        }
        if self.is_past_restart(self.unavailable.shut_for(now)) {
            self.is_written_off = true;
            self.unavailable.forget(now);
        }
        if self.unavailable.is_shut() {
            blame
        } else {
            Blame::Request
        }
    }

    fn fail(&mut self, report: &Report, entry: Entry, patience: Patience, now: Instant) {
        let was_answered = !report.sign.is_silence();
        let is_repeat = self.last_failed.replace(report.request) == Some(report.request);
        let is_its_own =
            self.worked.is_none() || (report.sign == Sign::Broken && !self.has_witness);
        if is_repeat && is_its_own && !self.outage.is_holding() {
            return;
        }
        let failure = Failure {
            sent: report.sent,
            is_probe: entry.is_probe,
            // Being wrong about that must not cost more requests that may have run.
            fails_fast: report.is_repeatable && (was_answered || self.worked.is_some()),
            threshold: RUN,
        };
        self.outage.fail(failure, now);
        let Some(held_for) = self.outage.held_for(now) else {
            return;
        };
        let (words, limit) = (&report.words, patience.limit);
        let down = |why| Error::new(ErrorKind::HostDown, format!("{why} ({words})"));
        if self.worked.is_none() && !was_answered {
            if entry.is_probe && held_for >= NEVER_ANSWERED.min(limit) {
                let error = down("not sent, because the host does not answer".into());
                self.outage.give_up(error, now);
            }
            return;
        }
        self.is_written_off |= self.worked.is_none()
            && (report.sign == Sign::Broken || self.is_past_restart(held_for));
        if entry.is_probe && held_for >= limit {
            let error = down(format!(
                "given up, because the host has been down for {limit:?}"
            ));
            self.outage.give_up(error.postponed(), now);
        }
    }

    fn is_past_restart(&self, held_for: Duration) -> bool {
        held_for >= RESTART && self.backlog < LARGE_BACKLOG
    }

    /// Whose doing a setback with that sign, at that moment, was.
    pub(crate) fn blame(&self, sign: Sign, is_idempotent: bool, failed: Instant) -> Blame {
        let is_unknown = self.worked.is_none() && sign.is_silence();
        if !sign.is_failure() || is_unknown || (self.is_written_off && is_idempotent) {
            return Blame::Request;
        }
        match self.outage.blame(failed) {
            Blame::Request => Blame::Request,
            // The name has resolved before.
            _ if sign == Sign::NoSuchHost => Blame::Trouble,
            // A request has more attempts than it takes to make a run.
            Blame::Suspected => Blame::Request,
            blame => blame,
        }
    }

    /// Whether nothing would be held back by what is known.
    pub(crate) fn is_rested(&self, now: Instant) -> bool {
        self.obstacle(false, now).is_none()
    }
}

impl ReplyTime {
    #[inline]
    fn add(&mut self, sample: Duration) {
        let error = sample.as_secs_f64() - self.mean;
        if self.mean == 0.0 {
            self.mean = error;
        } else {
            self.mean += error / 8.0;
            self.deviation += (error.abs() - self.deviation) / 4.0;
        }
    }
}
