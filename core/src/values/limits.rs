//! Limits, and the scopes that they apply to.

use std::sync::Arc;
use std::time::Instant;

use super::{Error, Rate};

/// How much one scope lets through: a concurrency and any number of rates.
///
/// Applying limits changes only what they name, so the other settings keep their values.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// # use std::time::Duration;
/// use reqflow_core::Limits;
///
/// let mock = Mock::new().on("https://", [Reply::ok("").delay(Duration::from_secs(1))]);
/// # let builder = sim.builder(&mock);
/// # sim.run(async {
/// let client = builder.per_host(Limits::new().concurrency(5)).build()?;
///
/// let urls = (0..20).map(|n| format!("https://example.com/{n}"));
/// client.batch(urls).try_all().await?;
/// assert_eq!(sim.elapsed(), Duration::from_secs(4));
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(crate) concurrency: Option<usize>,
    pub(crate) reserve: Option<usize>,
    pub(crate) adaptive: Option<bool>,
    pub(crate) rates: Option<Vec<Rate>>,
    pub(crate) paused_until: Option<Instant>,
}

impl Limits {
    /// Limits that name nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// At most this many attempts in flight. `usize::MAX` lifts the cap.
    pub fn concurrency(mut self, slots: usize) -> Self {
        self.concurrency = Some(slots);
        self
    }

    /// Lets the concurrency follow the latency of replies, for a server that queues instead of
    /// refusing. It starts at 1 and settles where replies take about half as long again as they do
    /// with no queue, never above the scope's [`concurrency`](Self::concurrency).
    pub fn adaptive(mut self) -> Self {
        self.adaptive = Some(true);
        self
    }

    /// Undoes [`adaptive`](Self::adaptive).
    pub fn fixed(mut self) -> Self {
        self.adaptive = Some(false);
        self
    }

    /// Keeps this many of the slots for [`Priority::High`](super::Priority::High).
    /// One slot always stays open to other requests, so that they cannot wait for ever.
    pub fn reserve(mut self, slots: usize) -> Self {
        self.reserve = Some(slots);
        self
    }

    /// Adds a rate. The rates named here all hold, and together replace a scope's earlier ones.
    pub fn rate(mut self, rate: Rate) -> Self {
        self.rates.get_or_insert_default().push(rate);
        self
    }

    /// Removes a scope's rates.
    pub fn no_rate(mut self) -> Self {
        self.rates = Some(Vec::new());
        self
    }

    /// Starts nothing before `moment`, by the [client's clock](crate::Spawner::now). A moment that
    /// has passed ends a pause.
    ///
    /// ```
    /// # use reqflow_core::testing::*;
    /// # let sim = Sim::new();
    /// # use std::time::Duration;
    /// use reqflow_core::{Limits, Request, Scope};
    ///
    /// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
    /// # let client = sim.client(&mock);
    /// # sim.run(async {
    /// let reopens = client.spawner().now() + Duration::from_secs(300);
    /// client.set_limits(Scope::key("vendor"), Limits::new().pause_until(reopens))?;
    ///
    /// client.send(Request::get("https://example.com/").key("vendor")).await?;
    /// assert_eq!(mock.sent()[0].at, reopens);
    /// # Ok::<(), reqflow_core::BoxError>(())
    /// # }).unwrap();
    /// ```
    pub fn pause_until(mut self, moment: Instant) -> Self {
        self.paused_until = Some(moment);
        self
    }

    /// Limits that name everything, and hold nothing back.
    pub(crate) fn unlimited(now: Instant) -> Self {
        let limits = Self::new().concurrency(usize::MAX).reserve(0);
        limits.fixed().no_rate().pause_until(now)
    }

    /// Puts a narrower scope's `own` limits in place of these. A pause of either holds.
    pub(crate) fn narrow(&mut self, own: &Self) {
        let paused_until = self.paused_until.max(own.paused_until);
        self.update(own);
        self.paused_until = paused_until;
    }

    /// Takes over whatever `changes` names.
    pub(crate) fn update(&mut self, changes: &Self) {
        self.concurrency = changes.concurrency.or(self.concurrency);
        self.reserve = changes.reserve.or(self.reserve);
        self.adaptive = changes.adaptive.or(self.adaptive);
        self.paused_until = changes.paused_until.or(self.paused_until);
        if changes.rates.is_some() {
            self.rates.clone_from(&changes.rates);
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.concurrency == Some(0) {
            return Err(Error::invalid("a concurrency of 0 lets nothing through"));
        }
        self.rates
            .iter()
            .flatten()
            .try_for_each(Rate::check)
            .map_err(Error::invalid)
    }
}

/// What a set of [`Limits`] applies to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// Everything that a client and its clones send.
    Client,
    /// Each host on its own, where that host's own limits are silent.
    EachHost,
    /// Each key on its own, where that key's own limits are silent.
    EachKey,
    /// One host, as `name:port`. A bare name stands for each of its ports.
    Host(Arc<str>),
    /// The requests that carry this [`key`](super::Request::key).
    Key(Arc<str>),
}

impl Scope {
    /// One host, as `name:port`. A bare name stands for each of its ports.
    pub fn host(name: impl Into<Arc<str>>) -> Self {
        Self::Host(name.into())
    }

    /// The requests that carry this [`key`](super::Request::key).
    pub fn key(name: impl Into<Arc<str>>) -> Self {
        Self::Key(name.into())
    }
}
