//! Making the request of one row.

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqflow_core::{FileSink, Request, Sink};

use super::{Planner, Subject, fill_defaults, listed};
use crate::input::looks_like_url;
use crate::json::{Fields, is_null, text_of};
use crate::pages::template_value;
use crate::request::address::{below, without_password};
use crate::request::overrides::Overrides;
use crate::request::save_folder::{partial_file, remote_name};
use crate::request::template::Variables;
use crate::row::RowDetails;
use crate::settings::InputFormat;
use crate::warning::Warning;

impl Planner {
    /// The row's request, and what its record will need.
    pub(crate) fn plan(&mut self, subject: Subject<'_>) -> (Request, RowDetails) {
        self.plan_with(subject, Variables::Values)
    }

    /// The row's request with placeholders for the secrets in its headers and body.
    pub(crate) fn plan_for_show(&mut self, subject: Subject<'_>) -> Request {
        self.plan_with(subject, Variables::Placeholders).0
    }

    fn plan_with(&mut self, subject: Subject<'_>, variables: Variables) -> (Request, RowDetails) {
        let (row, mut details, mut url) = (subject.row, RowDetails::default(), String::new());
        let request = match (
            self.build(subject, variables, &mut details, &mut url),
            row.flaw,
        ) {
            (Ok(request), None) => request,
            (_, Some(flaw)) => refused(flaw),
            (Err(error), None) => refused(format!("{error:#}")),
        };
        if request.host().is_none() {
            details
                .url
                .get_or_insert(if self.is_bare { row.text.into() } else { url });
        }
        details.url = details.url.map(without_password);
        (request, details)
    }

    /// Fills in `details` and `url` as far as it gets, for the record of a bad row.
    fn build(
        &mut self,
        subject: Subject<'_>,
        variables: Variables,
        details: &mut RowDetails,
        url: &mut String,
    ) -> Result<Request> {
        let Subject {
            row,
            number,
            bookmark,
        } = subject;
        if self.is_bare {
            let (fields, own) = (Fields::default(), Overrides::default().on_page(bookmark));
            let request = self.blueprint.assemble(row.text, &fields, own, variables)?;
            return self.direct_reply(request, number, &fields, details);
        }
        let json = self.json_of(row.text);
        let mut fields = Fields::parse(&json).map_err(|error| {
            anyhow!(
                "the row is not a JSON object: {}",
                error.to_string().replace("line 1 ", "")
            )
        })?;
        let data = fields.select(|name, _| self.is_data(name));
        details.input = data.to_json();
        let unused = data.select(|name, _| self.blueprint.url.is_none() && self.is_unused(name));
        if self.rows_are_requests() {
            self.warn_of_unused(&unused, row.line);
            details.meta = fields.get("meta").map(ToOwned::to_owned);
        }
        let defaults = self.defaults.clone();
        fill_defaults(&mut fields, &defaults);
        details.id = self.id(&fields)?;
        let (next, value) = (self.page_template.clone(), &mut None);
        if let Some(next) = &next
            && let Some(name) = next.parameter()
        {
            *value = template_value(next, fields.get(name), bookmark)?;
            value.iter().for_each(|value| fields.set(name, value));
        }
        *url = self.url(&fields, details)?;
        if let Some(upload) = &self.blueprint.upload
            && let Some(path) = upload.complete(url, &fields)?
        {
            if let Some(shown) = &mut details.url {
                upload.complete(shown, &fields)?;
            }
            // The form that is shown stays the same when a secret in it changes.
            self.claims
                .upload(details.url.as_ref().unwrap_or(url), &path, number)?;
        }
        if let Some(doubt) = self.doubt(&fields, &unused) {
            return Err(doubt.into());
        }
        let own = self
            .rows_are_requests()
            .then(|| Overrides::read(&fields))
            .transpose()?;
        let request = self.blueprint.assemble(
            url,
            &fields,
            own.unwrap_or_default().on_page(bookmark),
            variables,
        )?;
        self.direct_reply(request, number, &fields, details)
    }

    fn warn_of_unused(&mut self, unused: &Fields<'_>, line: u32) {
        if !self.has_warned && unused.names().next().is_some() {
            self.warnings
                .give(Warning::UnusedFields(line, listed(unused.names())));
            self.has_warned = true;
        }
    }

    fn url(&self, fields: &Fields<'_>, details: &mut RowDetails) -> Result<String> {
        let Some(template) = &self.blueprint.url else {
            let url = fields.get(&self.url_field).filter(|url| !is_null(url));
            let url = url.with_context(|| format!("the row has no {:?} field", self.url_field))?;
            ensure!(url.get().starts_with('"'), "the URL is not a string");
            let url = text_of(url)?;
            if let Some(base) = &self.blueprint.base_url {
                if base.has_variables() {
                    details.url = Some(below(&base.render(fields, Variables::Placeholders)?, &url));
                }
                return Ok(below(&base.render(fields, Variables::Values)?, &url));
            }
            // A spreadsheet's "Total" or "n/a" must not be taken for a host, and sent secrets.
            let is_word = || !url.is_empty() && !looks_like_url(url.trim_start_matches('/'));
            if self.format == InputFormat::Csv && is_word() {
                details.url = Some(url.into());
                bail!("this is not a URL; if it names a host, put https:// before it");
            }
            return Ok(url.into());
        };
        if template.has_variables() {
            details.url = Some(template.render(fields, Variables::Placeholders)?);
        }
        template.render(fields, Variables::Values)
    }

    /// Says where the reply's body goes.
    fn direct_reply(
        &mut self,
        request: Request,
        number: u32,
        fields: &Fields<'_>,
        details: &mut RowDetails,
    ) -> Result<Request> {
        if let Some(packing) = &self.packing {
            // The reply holds the row's answer, so it is read whether it is kept or not.
            return packing.id_of(&request).map(|_| request);
        }
        let Some(files) = &self.files else {
            let is_read = self.reads_bodies || self.replies.may_keep(&request);
            return Ok(match (is_read, self.reads_headers) {
                (true, _) => request,
                (false, true) => request.discard_body(),
                (false, false) => request.status_only(),
            });
        };
        let path = match &self.blueprint.file_name {
            Some(name) => files.by_name(
                &name.render(fields, Variables::Values)?,
                number,
                &mut self.claims,
            )?,
            None if self.uses_remote_names && request.host().is_some() => {
                let name = Some(remote_name(request.url())?).filter(|name| !name.is_empty());
                files.by_name(
                    &name.unwrap_or_else(|| number.to_string()),
                    number,
                    &mut self.claims,
                )?
            }
            None => files.by_number(number),
        };
        details.file = Some(path.display().to_string());
        let sink = FileSink::new(&path).via(partial_file(&path));
        details.is_continued = sink.partial().is_some();
        Ok(request.sink(sink))
    }
}

/// A request that fails unsent, for this reason and no other.
fn refused(reason: impl std::fmt::Display) -> Request {
    Request::get("http://invalid/").invalid(reason)
}
