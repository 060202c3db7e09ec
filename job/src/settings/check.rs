//! Refusing settings that contradict each other.

use anyhow::{Result, ensure};

use super::{InputFormat, Next, Settings};
use crate::cost::Cost;
use crate::json::Pointer;
use crate::text::same_name;

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        self.check_conflicts()?;
        self.check_bulk()?;
        self.check_pages()?;
        self.check_replies()
    }

    fn check_conflicts(&self) -> Result<()> {
        let is_no_table = matches!(
            self.input_format,
            Some(InputFormat::Urls | InputFormat::Jsonl)
        );
        let url = ("`url`", self.url.is_some());
        let bulk = ("`bulk`", self.bulk.is_some());
        let json = ("`json`", self.json.is_some());
        let data = ("`data`", !self.data.is_empty());
        let upload = ("`upload_file`", self.upload_file.is_some());
        let form = ("`form`", !self.form.is_empty());
        let save = ("`save`", self.save_folder().is_some());
        let next = ("`next`", self.next.is_some());
        let items = ("`items`", self.items.is_some());
        let conflicts = [
            (json, data),
            (json, upload),
            (json, form),
            (data, upload),
            (data, form),
            (upload, form),
            (next, upload),
            (next, form),
            (next, save),
            (items, save),
            (("`item_error`", self.item_error.is_some()), save),
            (
                ("`save_as`", self.save_as.is_some()),
                ("`remote_name`", self.remote_name),
            ),
            (("`overwrite`", self.overwrite), ("`update`", self.update)),
            (url, ("`url_column`", self.url_column.is_some())),
            (url, ("`base_url`", self.base_url.is_some())),
            (
                ("`no_header`", self.no_header),
                ("this `input_format`", is_no_table),
            ),
            (
                ("`overwrite`", self.overwrite),
                ("`resume`", self.resumes()),
            ),
            (
                ("`by_position`", self.by_position),
                ("`matches`", !self.matches.is_empty()),
            ),
            (bulk, save),
            (bulk, upload),
            (bulk, form),
            (bulk, next),
            (bulk, items),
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
            !matched.chain(&self.item_error).any(Pointer::is_header),
            "with `bulk`, a header is no one row's; give `matches` and `item_error` JSON pointers"
        );
        Ok(())
    }

    fn check_pages(&self) -> Result<()> {
        let has_end = self.while_true.is_some() || self.max_pages.is_some();
        ensure!(
            self.next.is_some() || !has_end,
            "`while_true` and `max_pages` need `next`, to say where the next page is"
        );
        ensure!(
            has_end || self.items.is_some() || !self.next.as_ref().is_some_and(Next::counts),
            "a count needs a way to tell the last page: `items`, `while_true` or `max_pages`"
        );
        ensure!(
            !self.items.as_ref().is_some_and(Pointer::is_header),
            "`items` takes a JSON pointer to an array"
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
        let saves = self.save_folder().is_some();
        ensure!(
            !saves || self.pointers().all(Pointer::is_header),
            "`save` puts bodies in files, where no JSON pointer reaches; only header:NAME does"
        );
        ensure!(
            saves || !self.update,
            "`update` is for saved files; name their folder with `save`"
        );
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
