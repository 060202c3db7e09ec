//! Finding the mistakes that would fail every row of an input.

use std::num::NonZero;

use anyhow::{Context, Result, bail, ensure};
use reqflow_core::Method;

use super::{Planner, fill_defaults, listed};
use crate::input::Input;
use crate::json::{Fields, text_of};
use crate::request::address::is_relative;
use crate::secrets::TOKEN;
use crate::settings::{InputFormat, Settings};
use crate::text::same_name;

impl Planner {
    pub(super) fn check(&mut self, settings: &Settings, input: &mut Input) -> Result<()> {
        ensure!(
            !settings.update || self.method() == Method::GET,
            "`update` asks again for each file, which only a GET can do"
        );
        self.check_fields(input)?;
        self.check_intent(input)?;
        let counts_costs = settings.rates.iter().any(|(_, rate)| rate.is_weighted());
        if counts_costs && self.blueprint.cost.is_none() {
            ensure!(
                self.rows_are_requests()
                    && (self.has_default("cost") || input.has_field("cost")?),
                "`cost_rate` has no costs to count; give them with `cost`, as in `cost` '{{{{tokens}}}}'"
            );
        }
        Ok(())
    }

    /// The fields that every row needs.
    fn wanted(&self) -> Vec<&str> {
        let url_field = self.blueprint.url.is_none().then_some(&self.url_field);
        let wanted = url_field.into_iter().chain(&self.used).map(String::as_str);
        wanted.filter(|name| !self.has_default(name)).collect()
    }

    fn find_header(&mut self, input: &mut Input) -> Result<()> {
        let position = self.url_field.parse::<NonZero<usize>>().ok();
        let Some(position) = position.filter(|_| self.format == InputFormat::Csv) else {
            return input.find_header(&self.wanted());
        };
        // To look for the header by a number would find the first row that holds that number.
        let mut names = self.wanted();
        names.retain(|name| *name != self.url_field);
        input.find_header(&names)?;
        let columns = input.columns()?.unwrap_or_default();
        if let Some(name) = columns.get(position.get() - 1)
            && !columns.contains(&self.url_field)
        {
            self.url_field = name.clone();
        }
        Ok(())
    }

    fn check_fields(&mut self, input: &mut Input) -> Result<()> {
        self.find_header(input)?;
        let wanted = self.wanted();
        input.note_used(|column| {
            self.blueprint.sends_rows() && !self.has_default(column)
                || wanted.iter().any(|name| same_name(name, column))
        });
        let url_field = self.blueprint.url.is_none().then_some(&self.url_field);
        for name in wanted {
            if !input.has_field(name)?
                && let Some(found) = input.columns()?
            {
                let noun = if self.format == InputFormat::Csv {
                    "column"
                } else {
                    "field"
                };
                let advice = if url_field.is_some_and(|field| field == name) {
                    "name one with `url_column`, or build the URL with `url`"
                } else if name == TOKEN {
                    "give a `token_command`, or a value with `set`"
                } else {
                    "correct the template, or give a value with `set`"
                };
                let (input, found) = (input.name(), listed(found.iter().map(String::as_str)));
                bail!("{input} has no {name:?} {noun} (found: {found}); {advice}");
            }
        }
        Ok(())
    }

    /// Fails if the first rows show that the requests would not be what their user means.
    fn check_intent(&self, input: &mut Input) -> Result<()> {
        let (name, blueprint) = (input.name(), &self.blueprint);
        let unreadable = || format!("cannot read {name}");
        if blueprint.url.is_some() {
            let is_fixed = blueprint.method.is_none() && blueprint.sent_fields().next().is_none();
            ensure!(
                !is_fixed || input.first_rows(2).with_context(unreadable)?.len() < 2,
                "every row of {name} would send the same {method}; put a {{{{field}}}} in a template, send each row as JSON with `method` POST and no body, or confirm it with `method` {method}",
                method = blueprint.method()
            );
            return Ok(());
        }
        let mut are_relative = Vec::new();
        for text in input.opening().with_context(unreadable)? {
            let json = self.json_of(&text);
            let Ok(mut fields) = Fields::parse(&json) else {
                continue;
            };
            let unused = fields.select(|name, _| self.is_unused(name));
            fill_defaults(&mut fields, &self.defaults);
            if let Some(doubt) = self.doubt(&fields, &unused) {
                bail!("in {name}, {doubt}; {}", doubt.advice(&self.url_field));
            }
            let url = fields
                .get(&self.url_field)
                .and_then(|url| text_of(url).ok());
            are_relative.push(url.is_some_and(|url| is_relative(&url)));
        }
        ensure!(
            blueprint.base_url.is_some()
                || are_relative.is_empty()
                || are_relative.contains(&false)
                || input.can_stall(),
            "the URLs in {name} are only paths; say what goes before them with `base_url`"
        );
        Ok(())
    }
}
