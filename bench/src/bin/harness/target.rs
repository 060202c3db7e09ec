//! The targets that a scenario states.

use reqflow_bench::Contender;
use serde::Deserialize;

use crate::figure::Figure;

/// A bound on one figure of one contender.
#[derive(Deserialize)]
pub(crate) struct Target {
    pub(crate) of: Contender,
    #[serde(default)]
    pub(crate) figure: Figure,
    #[serde(flatten)]
    pub(crate) bound: Bound,
    /// Makes the bound a multiple of this contender's figure.
    pub(crate) times: Option<Contender>,
    /// The scenario in which that contender ran, if it is another.
    #[serde(rename = "in")]
    pub(crate) elsewhere: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bound {
    AtLeast(f64),
    AtMost(f64),
}
