//! Leaving room for other clients, under a limit that one client can keep full.
//!
//! A client that takes each place as soon as it is free is never refused, so it cannot learn that
//! others are shut out. So it starts by leaving a place free for a while, when others that started
//! with it probe most often. It leaves more after each sign of them, and less with each send.

use std::time::Duration;

/// Under a limit of more places than this, others find one without help, unless it is crowded.
const FEW_PLACES: f64 = 4.0;
/// How long a place stays free, as a share of the time between two sends: at first, what each sign
/// of others adds, and at most.
const FIRST: f64 = 0.25;
const PER_SIGN: f64 = 0.75;
const MOST: f64 = 2.0;
/// It takes several signs close together to pass this.
const CROWDED: f64 = FIRST + PER_SIGN;
/// What is left of that after a send. So a client that is alone loses the time of a dozen sends.
const FADE: f64 = 0.98;

#[derive(Clone, Copy)]
pub(super) struct Courtesy {
    share: f64,
    /// From a half to one. Clients that all paused equally long would keep meeting each other.
    scatter: f64,
}

impl Courtesy {
    pub(super) fn new() -> Self {
        Self {
            share: FIRST,
            scatter: 1.0,
        }
    }

    /// Notes a refusal that this client's own sends do not explain, and that `took` this long.
    pub(super) fn raise(&mut self, took: Duration) {
        self.share = MOST.min(self.share + PER_SIGN);
        // Drawn from the clock, so that it is the same in every run on a virtual one.
        self.scatter = 1.0 - fastrand::Rng::with_seed(took.subsec_nanos().into()).f64() / 2.0;
    }

    /// Notes a send.
    pub(super) fn fade(&mut self) {
        self.share *= FADE;
    }

    /// How long to leave one of these `places` free, if a request takes one up for `held`.
    pub(super) fn pause(self, places: f64, held: Duration) -> Duration {
        if places < 1.0 || (places > FEW_PLACES && self.share <= CROWDED) {
            return Duration::ZERO;
        }
        let seconds = held.as_secs_f64() / places * self.share * self.scatter;
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }
}
