//! The planner, which puts a row and the settings together: what it knows before any row.

mod build;
mod checks;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use reqflow_core::Method;
use reqflow_core::http::HeaderName;

use super::blueprint::Blueprint;
use super::claims::Claims;
use super::intent::Doubt;
use super::overrides::request_field;
use super::save_folder::{SaveFolder, check_name};
use super::template::{Template, Variables};
use super::upload::Upload;
use crate::bulk::Packing;
use crate::input::{Input, RawRow};
use crate::json::{Fields, Pointer};
use crate::output::Replies;
use crate::pages::Bookmark;
use crate::restart::Claim;
use crate::secrets::Secrets;
use crate::settings::{Assignment, InputFormat, Next, Settings};
use crate::text::same_name;
use crate::warning::Warnings;

/// A row, as a request is made of it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub row: RawRow<'a>,
    /// What the journal knows it by.
    pub number: u32,
    /// Where its page is, unless that is the first.
    pub bookmark: Option<&'a Bookmark>,
}

impl<'a> Subject<'a> {
    pub(crate) fn first(row: RawRow<'a>, number: u32) -> Self {
        let bookmark = None;
        Self {
            row,
            number,
            bookmark,
        }
    }
}

/// Makes a request of each row. A bad row gives an invalid request, which fails in its place.
pub(crate) struct Planner {
    blueprint: Blueprint,
    format: InputFormat,
    rows_are_data: bool,
    url_field: String,
    defaults: Arc<[Assignment]>,
    files: Option<SaveFolder>,
    pub claims: Claims,
    uses_remote_names: bool,
    /// `next`, if a template has its parameter.
    page_template: Option<Arc<Next>>,
    /// The fields that the templates use.
    used: Vec<String>,
    /// Whether a row is a URL, and the settings have no use for its fields.
    is_bare: bool,
    warnings: Warnings,
    has_warned: bool,
    /// The replies whose bodies records keep.
    pub replies: Replies,
    /// Whether the job reads every reply's body, and whether its headers.
    reads_bodies: bool,
    reads_headers: bool,
    pub packing: Option<Arc<Packing>>,
    /// Whether the URL's field is given back with the data.
    pub echoes_url_field: bool,
}

impl Planner {
    /// Fails on any mistake in the settings that would fail every row of `input`.
    pub(crate) fn new(
        settings: &Settings,
        input: &mut Input,
        secrets: &mut Secrets,
    ) -> Result<Self> {
        let blueprint = Blueprint::new(settings, secrets)?;
        if let Some(name) = &blueprint.file_name {
            check_name(&name.sample()?).context("`save_as` takes a name, and `save` its folder")?;
        }
        let own_files = input.path().into_iter().chain(settings.output.as_deref());
        let own_files = own_files.chain(settings.protected.iter().map(PathBuf::as_path));
        let files = settings
            .save_folder()
            .map(|folder| SaveFolder::new(folder, own_files));
        let mut used: Vec<_> = blueprint.fields().map(String::from).collect();
        let packing = Packing::new(settings);
        match (&packing, &blueprint.body) {
            (None, _) => {}
            (Some(packing), Some((body, _))) => packing.check_template(&body.sample()?)?,
            (Some(packing), None) if blueprint.url.is_some() => {
                used.extend(packing.fields().map(String::from))
            }
            (Some(_), _) => ensure!(
                input.format() == InputFormat::Jsonl && !settings.rows_are_data,
                "`bulk` needs the endpoint that takes the rows; name it with `url`"
            ),
        }

        let is_in_template = |next: &&Next| {
            blueprint
                .sent_fields()
                .any(|name| Some(name) == next.parameter())
        };
        let page_template = settings.next.as_ref().filter(is_in_template);
        // A cursor comes from the page before, and not from the row.
        let cursor = page_template
            .filter(|next| !next.counts())
            .and_then(Next::parameter);
        used.retain(|name| Some(&**name) != cursor);

        let mut planner = Self {
            format: input.format(),
            rows_are_data: settings.rows_are_data,
            url_field: settings.url_column.clone().unwrap_or("url".into()),
            defaults: last_for_each_field(&settings.set),
            files,
            claims: Claims::default(),
            uses_remote_names: settings.remote_name,
            page_template: page_template.cloned().map(Arc::new),
            is_bare: input.format() == InputFormat::Urls
                && blueprint.url.is_none()
                && blueprint.base_url.is_none()
                && blueprint.upload.is_none()
                && page_template.is_none()
                && used.is_empty(),
            used,
            blueprint,
            warnings: input.warnings.clone(),
            has_warned: false,
            replies: Replies::All,
            reads_bodies: settings.has_pages() || !settings.pointers().all(Pointer::is_header),
            reads_headers: settings.include || settings.pointers().any(Pointer::is_header),
            packing,
            echoes_url_field: false,
        };
        planner.check(settings, input)?;
        Ok(planner)
    }

    fn doubt(&self, fields: &Fields<'_>, unused: &Fields<'_>) -> Option<Doubt> {
        let unused: Vec<_> = unused.names().collect();
        Doubt::about(&self.blueprint, fields, &unused, self.rows_are_requests())
    }

    /// A row as a JSON object.
    fn json_of<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.format {
            InputFormat::Urls => serde_json::json!({ "url": text }).to_string().into(),
            _ => text.into(),
        }
    }

    /// Whether a field of a row that has its own URL is neither part of a request nor in a template.
    fn is_unused(&self, name: &str) -> bool {
        let is_this = |used: &String| same_name(used.split('.').next().unwrap_or(used), name);
        self.is_data(name) && !same_name(name, &self.url_field) && !self.used.iter().any(is_this)
    }

    fn has_default(&self, name: &str) -> bool {
        let outer = name.split('.').next().unwrap_or(name);
        self.defaults
            .iter()
            .any(|set| same_name(&set.field, name) || same_name(&set.field, outer))
    }

    /// Whether rows have fields such as `method` and `headers`.
    pub(crate) fn rows_are_requests(&self) -> bool {
        self.format == InputFormat::Jsonl && self.blueprint.url.is_none() && !self.rows_are_data
    }

    /// Whether a field is given back in the record's `input`.
    pub(crate) fn is_data(&self, name: &str) -> bool {
        let is_url = self.blueprint.url.is_none() && same_name(name, &self.url_field);
        !(is_url && !self.echoes_url_field
            || self.rows_are_requests() && request_field(name).is_some())
    }

    /// The method of rows that name none and bring no body.
    pub(crate) fn method(&self) -> Method {
        self.blueprint.method()
    }

    pub(crate) fn removed_headers(&self) -> &[HeaderName] {
        &self.blueprint.removed_headers
    }

    /// Whether two rows may want one name for their files, here or on the server.
    pub(crate) fn names_files(&self) -> bool {
        self.blueprint.file_name.is_some()
            || self.uses_remote_names
            || matches!(self.blueprint.upload, Some(Upload::File(_)))
    }

    /// Whether a template has the parameter that differs from page to page.
    pub(crate) fn has_page_template(&self) -> bool {
        self.page_template.is_some()
    }

    /// Settles the name of the row's file. Called for every row in the input's order, it makes
    /// the names the same in every shard, shuffled or resumed. Returns the new claims.
    pub(crate) fn reserve_file(&mut self, row: RawRow<'_>, number: u32) -> Vec<Claim> {
        drop(self.plan(Subject::first(row, number)));
        self.claims.take_fresh()
    }

    /// What `id` makes of the row, unless that is nothing.
    pub(crate) fn id_of(&self, row: RawRow<'_>) -> Option<String> {
        let json = self.json_of(row.text);
        let mut fields = Fields::parse(&json).ok()?;
        fill_defaults(&mut fields, &self.defaults);
        self.id(&fields).ok()?.filter(|_| row.flaw.is_none())
    }

    fn id(&self, fields: &Fields<'_>) -> Result<Option<String>> {
        let render = |template: &Template| template.render(fields, Variables::Values);
        let id = self.blueprint.id.as_ref().map(render).transpose()?;
        ensure!(
            id.as_ref().is_none_or(|id| !id.trim().is_empty()),
            "the row's id is empty"
        );
        Ok(id)
    }
}

/// Gives a row the fields that it lacks.
fn fill_defaults<'a>(fields: &mut Fields<'a>, defaults: &'a [Assignment]) {
    for default in defaults {
        fields.fill(&default.field, &default.value);
    }
}

/// The last `set` of a field wins, so that the command line overrules an options file.
fn last_for_each_field(sets: &[Assignment]) -> Arc<[Assignment]> {
    let is_last = |&(at, set): &(usize, &Assignment)| {
        !sets[at + 1..]
            .iter()
            .any(|later| same_name(&later.field, &set.field))
    };
    sets.iter()
        .enumerate()
        .filter(is_last)
        .map(|(_, set)| set.clone())
        .collect()
}

/// Names for a message, which is cut short if the row is not what it seemed.
fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut list = names.collect::<Vec<_>>().join(", ");
    if list.len() > 1000 {
        list.replace_range(list.floor_char_boundary(1000).., "…");
    }
    list
}
