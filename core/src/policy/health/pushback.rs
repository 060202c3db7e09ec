//! A host that pushes back: pause as long as it asks, then send at the pace that it accepts.

use std::time::{Duration, Instant};

use super::pace::{Pace, Tally};
use crate::policy::Obstacle;
use crate::values::{Bottleneck, Error, ErrorKind, later};

/// The first pause, if the server names none. It lets the refusals of a burst come in.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// How long requests fail unsent before one may try a host that outlasted patience.
const SECOND_CHANCE: Duration = Duration::from_secs(30);
/// Refusals with this much quiet between them are not one long refusal.
const LULL: Duration = Duration::from_secs(15);
/// What is older than this says little about what the server accepts now.
const MEMORY: Duration = Duration::from_secs(60);

pub(super) struct Pushback {
    /// The sends since the pace was last set.
    tally: Tally,
    paused_until: Instant,
    /// The request that was refused last, and whether any has been accepted since.
    last_refused: Option<u64>,
    accepting: bool,
    trouble: Option<Box<Trouble>>,
}

struct Trouble {
    /// Unknown until the first pause ends.
    pace: Option<Pace>,
    /// Set when a send of this tally is refused, to how long a mistake costs. The first send
    /// after the pause then sets a new pace.
    penalty: Option<Duration>,
    /// The first refusal since the host last accepted anything.
    refusing_since: Option<Instant>,
    /// Set while the pause is one that requests do not wait out, but fail.
    given_up: Option<Error>,
}

impl Pushback {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            tally: Tally::new(now),
            paused_until: now,
            last_refused: None,
            accepting: true,
            trouble: None,
        }
    }

    pub(super) fn obstacle(&self, now: Instant) -> Option<Obstacle> {
        let trouble = self.trouble.as_ref()?;
        let ready = match (&trouble.given_up, &trouble.pace) {
            (Some(error), _) if now < self.paused_until => {
                return Some(Obstacle::Refusal(error.clone()));
            }
            (_, Some(pace)) => self.paused_until.max(pace.due()),
            (_, None) => self.paused_until,
        };
        (ready > now).then_some(Obstacle::Until(ready, Bottleneck::Pushback))
    }

    pub(super) fn is_untroubled(&self) -> bool {
        self.trouble.is_none()
    }

    pub(super) fn paused_until(&self) -> Instant {
        self.paused_until
    }

    pub(super) fn send(&mut self, now: Instant) {
        self.trouble.take_if(|trouble| {
            let paced = trouble.pace.as_ref().map(Pace::last_needed);
            now > self.paused_until.max(paced.unwrap_or(self.paused_until)) + MEMORY
        });
        match &mut self.trouble {
            None if now > self.tally.since + MEMORY => self.tally = Tally::new(now),
            None => {}
            Some(trouble) => {
                if let Some(penalty) = trouble.penalty.take() {
                    let tally = std::mem::replace(&mut self.tally, Tally::new(now));
                    match &mut trouble.pace {
                        Some(pace) => pace.cut(&tally, penalty, now),
                        None => trouble.pace = Some(Pace::first(&tally, now)),
                    }
                }
                trouble.pace.iter_mut().for_each(|pace| pace.send(now));
            }
        }
        self.tally.sent += 1;
    }

    pub(super) fn accept(&mut self, sent: Instant, now: Instant) {
        self.accepting = true;
        let Some(trouble) = &mut self.trouble else {
            return;
        };
        trouble.refusing_since = None;
        if trouble.given_up.take().is_some() {
            self.paused_until = now;
        }
        if let (Some(pace), None) = (&mut trouble.pace, trouble.penalty) {
            pace.accept(sent, now);
        }
    }

    /// Notes a refusal, and tells whether it speaks for the host. A request has a problem of its
    /// own if it alone is refused again, or is refused again and again while others are accepted.
    pub(super) fn blames_host(&mut self, request: u64, earlier_refusals: u32) -> bool {
        let alone = self.last_refused.replace(request) == Some(request);
        let singled_out = std::mem::take(&mut self.accepting) && earlier_refusals >= 3;
        !alone && !singled_out
    }

    pub(super) fn refuse(
        &mut self,
        sent: Instant,
        asked: Option<Duration>,
        patience: Duration,
        now: Instant,
    ) {
        let trouble = self.trouble.get_or_insert_with(|| {
            Box::new(Trouble {
                pace: None,
                penalty: None,
                refusing_since: None,
                given_up: None,
            })
        });
        trouble
            .refusing_since
            .take_if(|_| sent > self.paused_until + LULL);
        // One reply alone, whatever it asks, is too little to fail every other request on.
        if let Some(since) = trouble.refusing_since
            && (now - since).max(asked.unwrap_or_default()) > patience
        {
            let why = match asked.filter(|&asked| asked > patience) {
                Some(asked) => format!("asks to wait {asked:?}, and patience is {patience:?}"),
                None => format!("has refused everything for more than {patience:?}"),
            };
            let error = Error::new(
                ErrorKind::Throttled,
                format!("not sent, because the host {why}"),
            );
            trouble.given_up = Some(error.with_retry_after(asked));
            self.paused_until = later(
                now,
                asked
                    .unwrap_or_default()
                    .max(SECOND_CHANCE)
                    .min(patience)
                    .max(FIRST_PAUSE),
            );
            return;
        }
        trouble.refusing_since.get_or_insert(now);

        let asked = asked.filter(|&asked| asked <= patience).unwrap_or_default();
        let mut pause = asked;
        // A refusal of what was sent at an earlier pace has been acted on already.
        if sent >= self.tally.since {
            self.tally.refused += 1;
            if trouble.penalty.is_none()
                && !trouble.pace.as_mut().is_some_and(Pace::overlooks_refusal)
            {
                trouble.penalty = Some(asked.max(now - sent));
                pause = pause
                    .max(trouble.pace.as_ref().map_or(FIRST_PAUSE, Pace::interval))
                    .max(now - sent);
            }
        }
        self.paused_until = self.paused_until.max(later(now, pause));
    }
}
