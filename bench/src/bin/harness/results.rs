//! What has been measured, as it is kept between runs.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use reqflow_bench::{Contender, Scheduler};
use serde::{Deserialize, Serialize};

use crate::figure::{Figure, Sample};
use crate::tools::repository;

const FILE: &str = "bench/results.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Results {
    /// The machine, and the versions of the programs.
    pub(crate) setup: Vec<String>,
    pub(crate) scenarios: BTreeMap<String, Vec<Series>>,
}

/// One contender's rounds of one scenario.
#[derive(Serialize, Deserialize)]
pub(crate) struct Series {
    pub(crate) contender: Contender,
    pub(crate) scheduler: Scheduler,
    pub(crate) requests: usize,
    pub(crate) samples: Vec<Sample>,
    /// Why a round could not be measured, which ended the series.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failure: Option<String>,
}

impl Series {
    pub(crate) fn new(contender: Contender, scheduler: Scheduler, requests: usize) -> Self {
        Self {
            contender,
            scheduler,
            requests,
            samples: Vec::new(),
            failure: None,
        }
    }

    pub(crate) fn get(&self, figure: Figure) -> Option<f64> {
        figure.over(&self.samples)
    }

    pub(crate) fn lost_any(&self) -> bool {
        self.get(Figure::Lost) > Some(0.0)
    }
}

impl Results {
    /// What has been saved, if anything.
    pub(crate) fn load() -> Result<Self> {
        let file = &repository().join(FILE);
        if !file.exists() {
            return Ok(Self::default());
        }
        serde_json::from_slice(&fs::read(file)?)
            .with_context(|| format!("cannot read {}", file.display()))
    }

    pub(crate) fn save(&self) -> Result<()> {
        let json = serde_json::to_string(self)? + "\n";
        Ok(fs::write(repository().join(FILE), json)?)
    }

    /// The contender's rounds, on whichever scheduler was faster.
    pub(crate) fn best(&self, scenario: &str, contender: Contender) -> Option<&Series> {
        let speed = |series: &Series| series.get(Figure::Speed).unwrap_or_default();
        let all = self.scenarios.get(scenario)?.iter();
        all.filter(|series| series.contender == contender)
            .max_by(|a, b| speed(a).total_cmp(&speed(b)))
    }

    /// How many times as fast as bare reqwest the contender was.
    pub(crate) fn over_reqwest(&self, scenario: &str, contender: Contender) -> Option<f64> {
        let speed = |contender| self.best(scenario, contender)?.get(Figure::Speed);
        Some(speed(contender)? / speed(Contender::Reqwest)?)
    }
}
