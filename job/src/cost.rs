//! What requests cost: in tokens, credits or money.

use std::ops::{Add, Sub};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use reqflow_core::{Request, Response};

use crate::json::{Document, Pointer, text_of};

/// An amount in millionths, so that sums of prices are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cost(pub u64);

impl Cost {
    pub(crate) const ONE: Self = Self(1_000_000);

    /// The nearest cost, unless `amount` is negative or no number.
    pub(crate) fn new(amount: f64) -> Option<Self> {
        (amount >= 0.0 && amount.is_finite())
            .then(|| Self((amount * Self::ONE.0 as f64).round() as u64))
    }

    /// Reads the cost of one request.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let amount = text.trim().parse::<f64>().ok();
        let cost = amount.filter(|&amount| amount <= u32::MAX.into());
        cost.and_then(Self::new)
            .context("a cost must be a number from 0 to 4294967295")
    }

    /// As a rate counts it. A fraction is rounded up, so that a quota is never overspent.
    pub(crate) fn whole(self) -> u32 {
        self.0.div_ceil(Self::ONE.0).try_into().unwrap_or(u32::MAX)
    }

    pub(crate) fn amount(self) -> f64 {
        self.0 as f64 / Self::ONE.0 as f64
    }

    /// As a JSON number, with no fraction unless it has one.
    pub(crate) fn to_json(self) -> serde_json::Value {
        match self.0 % Self::ONE.0 {
            0 => (self.0 / Self::ONE.0).into(),
            _ => self.amount().into(),
        }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// What one request is expected to cost, and what its replies say that it did.
pub(crate) struct Bill {
    /// `None` if only its reply will tell.
    pub estimate: Option<Cost>,
    stated: Mutex<Stated>,
}

#[derive(Default)]
struct Stated {
    latest: Option<Cost>,
    total: Option<Cost>,
}

impl Bill {
    /// Gives `request` a bill, which takes the true cost from `source` in each reply.
    pub(crate) fn attach(request: Request, source: Option<&Arc<Pointer>>) -> Request {
        let whole = request.estimated_cost();
        // The exact estimate, unless the job's caller has replaced it.
        let estimate = match request.data_ref::<Cost>() {
            Some(exact) if exact.whole() == whole => Some(*exact),
            _ if whole == 1 && source.is_some() => None,
            _ => Cost::new(whole.into()),
        };
        let stated = Mutex::default();
        let bill = Arc::new(Self { estimate, stated });
        // A request with a cost is never sent again as a probe.
        let request = request.cost(whole).data(bill.clone());
        match source.cloned() {
            Some(source) => request.cost_from(move |reply| bill.read(&source, reply)),
            None => request,
        }
    }

    pub(crate) fn of(request: &Request) -> Option<&Arc<Self>> {
        request.data_ref()
    }

    fn read(&self, source: &Pointer, reply: &Response) -> Option<u32> {
        let document = Document::of(reply);
        let cost = Cost::parse(&text_of(&document.find(source)?).ok()?).ok()?;
        let mut stated = self.stated.lock();
        stated.latest = Some(cost);
        stated.total = Some(stated.total.unwrap_or_default() + cost);
        Some(cost.whole())
    }

    pub(crate) fn begin_attempt(&self) {
        self.stated.lock().latest = None;
    }

    /// The true cost of the latest attempt, if its reply has one.
    pub(crate) fn latest(&self) -> Option<Cost> {
        self.stated.lock().latest
    }

    /// The same for all its attempts together.
    pub(crate) fn total(&self) -> Option<Cost> {
        self.stated.lock().total
    }
}
