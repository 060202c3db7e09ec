//! The job that the options stand for.

use std::num::NonZero;

use reqflow::job::Settings;

use super::ProcessLimits;
use crate::options::Options;

pub(crate) fn job_settings(options: Options, limits: &ProcessLimits) -> Settings {
    let either = |yes: bool, no: bool| (yes || no).then_some(yes);
    Settings {
        idempotent: either(options.failure.idempotent, options.failure.no_idempotent),
        concurrency: NonZero::new(limits.concurrency),
        rates: limits.rates.clone(),
        output: options.output.file().map(Into::into),
        body: either(options.output.body, options.output.no_body),
        protected: options.output.summary.into_iter().collect(),
        shard: options.fleet.shard.unwrap_or_default(),
        input_format: options.input.input_format,
        url: options.input.url,
        url_column: options.input.url_column,
        base_url: options.input.base_url,
        no_header: options.input.no_header,
        rows_are_data: options.input.rows_are_data,
        set: options.input.set,
        method: options.request.method,
        header: options.request.header,
        user_agent: options.request.user_agent,
        user: options.request.user,
        data: options.request.all_data,
        upload_file: options.request.upload_file,
        form: options.request.all_form,
        json: options.request.json,
        tag: options.request.tag,
        limit_key: options.pace.limit_key,
        cost: options.pace.cost,
        shuffle: options.pace.shuffle,
        fail_fast: options.failure.fail_fast,
        fallback: options.failure.fallback,
        format: options.output.format,
        ordered: options.output.ordered,
        include: options.output.include,
        save: options.output.save,
        save_as: options.output.save_as,
        remote_name: options.output.remote_name,
        update: options.restart.update,
        resume: options.restart.resume,
        retry_failed: options.restart.retry_failed,
        retry_unknown: options.restart.retry_unknown,
        overwrite: options.restart.overwrite,
        shard_by: options.fleet.shard_by,
        next: options.pages.next,
        items: options.pages.items,
        while_true: options.pages.while_true,
        max_pages: options.pages.max_pages,
        bulk: options.bulk.bulk,
        matches: options.bulk.matches,
        by_position: options.bulk.by_position,
        extract: options.paid.extract,
        cost_from: options.paid.cost_from,
        budget: options.paid.budget,
        take: options.paid.take,
        id: options.paid.id,
        token_command: options.paid.token_command,
        item_error: options.paid.item_error,
        item_retry: options.paid.item_retry,
        item_retries: options.paid.item_retries,
    }
}
