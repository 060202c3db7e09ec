//! Deciding what records hold.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use reqflow_core::Method;

use crate::input::Input;
use crate::output::{Layout, Replies, Table};
use crate::request::Planner;
use crate::secrets::Secrets;
use crate::settings::{InputFormat, OutputFormat, Settings};

/// Decides what records hold, and tells `planner` what to gather for them.
pub(super) fn layout(
    settings: &Settings,
    input: &mut Input,
    planner: &mut Planner,
    secrets: Secrets,
) -> Result<Layout> {
    let fallback = &settings.fallback;
    let saves = settings.save_folder().is_some();
    let extracts = !settings.extract.is_empty();
    let wants_more = settings.body == Some(true)
        || settings.include
        || fallback.is_some()
        || extracts
        || settings.items.is_some();
    let only_fetches = matches!(planner.method(), Method::GET | Method::HEAD);
    let format = settings.format.unwrap_or(match &settings.output {
        Some(path) => OutputFormat::for_file(path),
        None if input.format() == InputFormat::Urls
            && only_fetches
            && !saves
            && !wants_more
            && settings.cost_from.is_none()
            && !settings.has_pages() =>
        {
            OutputFormat::Text
        }
        _ => OutputFormat::Jsonl,
    });
    ensure!(
        format != OutputFormat::Text || !wants_more,
        "text records have no place for a body or headers; choose the `format` jsonl"
    );
    ensure!(
        format != OutputFormat::Text || !settings.retries(),
        "only jsonl and csv records can be redone, and these are text"
    );

    planner.replies = match format {
        _ if settings.body == Some(false) || saves => Replies::None,
        _ if settings.body == Some(true) => Replies::All,
        _ if extracts => Replies::Unextracted,
        OutputFormat::Jsonl => Replies::All,
        OutputFormat::Csv if settings.has_pages() => Replies::All,
        OutputFormat::Csv if planner.rows_are_requests() || planner.method() != Method::GET => {
            Replies::ExceptToGet
        }
        OutputFormat::Csv | OutputFormat::Text => Replies::None,
    };
    let mut table = Table::default();
    if format == OutputFormat::Csv {
        planner.echoes_url_field = input.format() == InputFormat::Csv;
        let mut columns = input.columns()?.unwrap_or_default();
        columns.retain(|name| planner.is_data(name));
        let has_bodies = planner.replies != Replies::None;
        let optional = [
            ("id", settings.id.is_some()),
            ("page", settings.has_pages()),
            ("cost", settings.cost_from.is_some()),
            ("tag", planner.rows_are_requests() || settings.tag.is_some()),
            ("meta", planner.rows_are_requests()),
            ("input", input.format() == InputFormat::Jsonl),
            ("headers", settings.include),
            ("body", has_bodies || fallback.is_some()),
            ("body_base64", has_bodies),
            ("file", saves),
        ];
        table = Table::new(
            columns,
            settings
                .extract
                .iter()
                .map(|field| field.name.clone())
                .collect(),
            optional
                .into_iter()
                .filter(|column| column.1)
                .map(|column| column.0),
        );
        table.is_marked = input.is_marked_table();
    }
    Ok(Layout {
        format,
        table,
        // A body that is not saved, such as an error's, has no other place.
        replies: if saves { Replies::All } else { planner.replies },
        extract: settings.extract.clone(),
        headers: settings.include,
        fallback: fallback.clone(),
        secrets: Arc::new(secrets),
        first_miss: OnceLock::new(),
    })
}
