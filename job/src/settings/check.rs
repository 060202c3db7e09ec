//! Refusing settings that contradict each other.

use anyhow::{Result, ensure};

use super::{InputFormat, Settings};
use crate::cost::Cost;
use crate::text::same_name;

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        self.check_conflicts()?;
        self.check_bulk()?;
        self.check_replies()
    }

    fn check_conflicts(&self) -> Result<()> {
        let is_no_table = matches!(
            self.input_format,
            Some(InputFormat::Urls | InputFormat::Jsonl)
        );
        let url = ("`url`", self.url.is_some());
        let bulk = ("`bulk`", self.bulk.is_some());
        let conflicts = [
            (url, ("`url_column`", self.url_column.is_some())),
            (url, ("`base_url`", self.base_url.is_some())),
            (
                ("`no_header`", self.no_header),
                ("this `input_format`", is_no_table),
            ),
            (
                ("`json`", self.json.is_some()),
                ("`data`", !self.data.is_empty()),
            ),
            (
                ("`overwrite`", self.overwrite),
                ("`resume`", self.resumes()),
            ),
            (
                ("`by_position`", self.by_position),
                ("`matches`", !self.matches.is_empty()),
            ),
            (bulk, ("`save`", self.save_folder().is_some())),
            (bulk, ("`cost_from`", self.cost_from.is_some())),
            (bulk, ("`budget`", self.budget.is_some())),
            (bulk, ("`token_command`", self.token_command.is_some())),
            (
                bulk,
                ("`id` with `fail_fast`", self.id.is_some() && self.fail_fast),
            ),
        ];
        for ((one, has_one), (other, has_other)) in conflicts {
            ensure!(
                !(has_one && has_other),
                "{one} and {other} cannot be used together"
            );
        }
        Ok(())
    }

    fn check_bulk(&self) -> Result<()> {
        let has_matching = self.by_position || !self.matches.is_empty();
        if self.bulk.is_none() {
            ensure!(!has_matching, "`matches` and `by_position` need `bulk`");
            return Ok(());
        }
        ensure!(
            has_matching,
            "`bulk` needs a way to find each row's answer: `matches` FIELD=POINTER, or `by_position`"
        );
        let matched = self.matches.iter().map(|pair| &pair.pointer);
        ensure!(
            !matched
                .chain(&self.item_error)
                .any(|pointer| pointer.is_header()),
            "with `bulk`, a header is no one row's; give `matches` and `item_error` JSON pointers"
        );
        Ok(())
    }

    /// The settings that read replies.
    fn check_replies(&self) -> Result<()> {
        ensure!(
            self.item_retry.is_empty() || self.item_error.is_some(),
            "`item_retry` needs `item_error`, to say where an answer has its error"
        );
        ensure!(
            self.item_retries.unwrap_or(0) == 0 || !self.item_retry.is_empty(),
            "`item_retries` needs `item_retry`, to say which errors are worth a retry"
        );
        ensure!(
            self.budget.is_none_or(|budget| Cost::new(budget).is_some()),
            "`budget` must be a number, and not below 0"
        );
        if self.save_folder().is_some() {
            ensure!(
                self.item_error.is_none(),
                "`item_error` and `save` cannot be used together"
            );
            ensure!(
                self.pointers().all(|pointer| pointer.is_header()),
                "`save` puts bodies in files, where no JSON pointer reaches; only header:NAME does"
            );
        }
        for (index, field) in self.extract.iter().enumerate() {
            let mut earlier = self.extract[..index].iter();
            ensure!(
                !earlier.any(|other| same_name(&other.name, &field.name)),
                "`extract` names {:?} twice",
                field.name
            );
        }
        Ok(())
    }
}
