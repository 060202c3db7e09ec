//! A quota for each period of time.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::time::{UNITS, parse_duration};

/// No more than a quota in any window of one period, spread evenly.
///
/// ```
/// # use reqflow_core::testing::*;
/// # let sim = Sim::new();
/// use reqflow_core::{Limits, Rate, Request};
///
/// assert_eq!("600/m".parse(), Ok(Rate::per_minute(600)));
///
/// # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
/// # let builder = sim.builder(&mock);
/// # sim.run(async {
/// let (requests, tokens) = (Rate::per_minute(600), Rate::per_minute(90_000).weighted());
/// let client = builder.limits(Limits::new().rate(requests).rate(tokens)).build()?;
///
/// // Only two of these fit in a minute.
/// let call = Request::post("https://llm.example/chat").cost(45_000);
/// client.batch([&call; 3]).try_all().await?;
/// assert_eq!(sim.elapsed().as_secs(), 60);
/// # Ok::<(), reqflow_core::BoxError>(())
/// # }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub(crate) quota: u64,
    pub(crate) period: Duration,
    pub(crate) burst: u64,
    pub(crate) weighted: bool,
}

impl Rate {
    /// At most `quota` in any window of length `period`.
    pub const fn new(quota: u64, period: Duration) -> Self {
        Self {
            quota,
            period,
            burst: 1,
            weighted: false,
        }
    }

    /// At most `quota` in any second.
    pub const fn per_second(quota: u64) -> Self {
        Self::new(quota, Duration::from_secs(1))
    }

    /// At most `quota` in any minute.
    pub const fn per_minute(quota: u64) -> Self {
        Self::new(quota, Duration::from_secs(60))
    }

    /// At most `quota` in any hour.
    pub const fn per_hour(quota: u64) -> Self {
        Self::new(quota, Duration::from_secs(3600))
    }

    /// Saves up while idle, so that up to `burst` can go at once. The quota still holds in
    /// every window.
    #[must_use]
    pub const fn burst(mut self, burst: u64) -> Self {
        self.burst = burst;
        self
    }

    /// Counts each request's [`cost`](super::Request::cost) instead of 1.
    #[must_use]
    pub const fn weighted(mut self) -> Self {
        self.weighted = true;
        self
    }

    /// How much one period allows.
    pub const fn quota(&self) -> u64 {
        self.quota
    }

    /// The length of the window.
    pub const fn period(&self) -> Duration {
        self.period
    }

    /// The [`burst`](Self::burst).
    pub const fn get_burst(&self) -> u64 {
        self.burst
    }

    /// Whether it is [`weighted`](Self::weighted).
    pub const fn is_weighted(&self) -> bool {
        self.weighted
    }

    /// What a request of this cost takes from the quota.
    pub fn charge(&self, cost: u32) -> u64 {
        if self.weighted { cost.into() } else { 1 }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.quota == 0 {
            Err(format!("a rate of {self} lets nothing through"))
        } else if self.period.is_zero() || self.period > MAX_PERIOD {
            Err("a rate's period must be above zero and at most 366 days".into())
        } else {
            Ok(())
        }
    }
}

const MAX_PERIOD: Duration = Duration::from_secs(366 * 86_400);

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS
            .iter()
            .find(|(ms, _)| Duration::from_millis(*ms) == self.period)
        {
            Some((_, names)) => write!(f, "{}/{}", self.quota, names[0]),
            None => write!(f, "{}/{}s", self.quota, self.period.as_secs_f64()),
        }
    }
}

/// Reads `5/s`, `600/m`, `1000/h`, `10000/d` or `100/10s`.
impl FromStr for Rate {
    type Err = ParseRateError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rate = read(text).ok_or_else(|| {
            format!("{text:?} is not a rate; write a whole number and a period, as in 5/s, 600/m or 1/10s")
        });
        rate.and_then(|rate| rate.check().map(|()| rate))
            .map_err(ParseRateError)
    }
}

fn read(text: &str) -> Option<Rate> {
    let (quota, period) = text.split_once('/')?;
    let (count, unit) = period.split_at(period.find(char::is_alphabetic)?);
    let count = Some(count.trim())
        .filter(|count| !count.is_empty())
        .unwrap_or("1");
    let period = parse_duration(&format!("{count}{unit}"))?;
    Some(Rate::new(quota.trim().parse().ok()?, period))
}

/// Text that is not a usable [`Rate`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseRateError(String);

impl fmt::Display for ParseRateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParseRateError {}
