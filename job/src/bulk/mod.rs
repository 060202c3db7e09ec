//! Many rows in each request, and still a record for each row.
//!
//! A row is planned as any other, into a request whose body is the row's *item*. Rows whose
//! requests differ in nothing else are then sent together, with a JSON array of their items.

mod elements;
mod endpoint;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqflow_core::{Bulk, Client, Request, Retry, Stream};
use serde_json::value::RawValue;

use crate::json::{Fields, comparable};
use crate::settings::Settings;
pub(crate) use endpoint::{Endpoint, Packed, record};

/// What ties an element of the reply to its row: a value for each `matches`.
type Id = Vec<String>;

/// The settings of a job that sends in bulk.
pub(crate) struct Packing {
    size: usize,
    settings: Settings,
}

impl Packing {
    pub(crate) fn new(settings: &Settings) -> Option<Arc<Self>> {
        let (size, settings) = (settings.bulk?.get(), settings.clone());
        Some(Arc::new(Self { size, settings }))
    }

    /// The fields that every item needs.
    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.settings.matches.iter().map(|pair| pair.field.as_str())
    }

    /// Fails if no row could make an item of a body template, of which `sample` is an example.
    pub(crate) fn check_template(&self, sample: &str) -> Result<()> {
        serde_json::from_str::<&RawValue>(sample)
            .ok()
            .context("`bulk` sends JSON, and the body is not; give it with `json`")?;
        // A part that a row fills in whole could hold any field.
        let Ok(members) = Fields::parse(sample) else {
            return Ok(());
        };
        for field in self.fields() {
            let outer = field.split('.').next().unwrap_or(field);
            ensure!(
                members.get(field).or(members.get(outer)).is_some(),
                "the body has no {field:?} field for `matches`"
            );
        }
        Ok(())
    }

    /// Reads a row's item from its request, and fails if it is not fit to be sent.
    pub(crate) fn id_of(&self, request: &Request) -> Result<Id> {
        let item = serde_json::from_slice::<&RawValue>(request.body_bytes()).ok();
        let item = item.context("to be sent in bulk, a row needs a JSON body")?;
        let members = Fields::parse(item.get()).unwrap_or_default();
        self.fields()
            .map(|field| {
                let value = members.get(field).and_then(comparable);
                value.with_context(|| {
                    format!("the row has no {field:?} field to match its answer by")
                })
            })
            .collect()
    }

    /// Sets up the sending of `rows`. `can_stall` says whether another program writes them.
    pub(crate) fn bulk(
        self: Arc<Self>,
        client: &Client,
        rows: impl Stream<Item = Request> + Send + 'static,
        can_stall: bool,
    ) -> Bulk<'static, Endpoint> {
        let retry = Retry::times(self.settings.item_retries.unwrap_or(0));
        // A file is silent only while its reader is behind, which is no reason to send less.
        let linger = Duration::from_millis(if can_stall { 20 } else { 2000 });
        let bulk = client.bulk_stream(Endpoint(self), rows);
        bulk.item_retry(retry).linger(linger)
    }
}
