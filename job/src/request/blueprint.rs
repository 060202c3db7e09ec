//! The request that the settings describe, before any row has its say.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqflow_core::http::{HeaderName, HeaderValue, header};
use reqflow_core::{Method, Request};

use super::address::check_address;
use super::assemble::with_user;
use super::body::{BodyTemplate, form_body, json_body};
use super::escape::{Escape, Syntax};
use super::template::Template;
use super::upload::Upload;
use super::{FORM, JSON, MAX_HEADERS};
use crate::cost::Cost;
use crate::secrets::Secrets;
use crate::settings::{FileKind, Settings, Way};

/// The settings that shape a request, read and checked.
pub(super) struct Blueprint {
    pub url: Option<Template>,
    pub base_url: Option<Template>,
    pub headers: Vec<(HeaderName, Template)>,
    /// Headers given as `Name:`, which are not to be sent at all.
    pub removed_headers: Vec<HeaderName>,
    pub user: Option<Template>,
    pub body: Option<(BodyTemplate, &'static str)>,
    pub upload: Option<Upload>,
    pub key: Option<Template>,
    pub cost: Option<Template>,
    pub id: Option<Template>,
    pub file_name: Option<Template>,
    pub method: Option<Method>,
    pub tag: Option<Arc<str>>,
    pub idempotent: Option<bool>,
    pub is_billed: bool,
    pub has_token: bool,
}

impl Blueprint {
    pub(super) fn new(settings: &Settings, secrets: &mut Secrets) -> Result<Self> {
        let mut parse = |option: &'static str, text: &Option<String>, syntax: Syntax| {
            let template = text
                .as_deref()
                .map(|text| Template::parse(text, syntax, secrets));
            template.transpose().context(option)
        };
        let file_name = Syntax::Uniform(Escape::FileName);
        let mut blueprint = Self {
            url: parse("`url`", &settings.url, Syntax::URL)?,
            base_url: parse("`base_url`", &settings.base_url, Syntax::URL)?,
            headers: Vec::new(),
            removed_headers: Vec::new(),
            user: parse("`user`", &settings.user, Syntax::TEXT)?,
            body: None,
            upload: None,
            key: parse("`limit_key`", &settings.limit_key, Syntax::TEXT)?,
            cost: parse("`cost`", &settings.cost, Syntax::TEXT)?,
            method: (settings.method.clone()).or(settings.bulk.map(|_| Method::POST)),
            tag: settings.tag.as_deref().map(Arc::from),
            idempotent: settings.idempotent,
            is_billed: settings.is_billed(),
            has_token: settings.token_command.is_some(),
            id: parse("`id`", &settings.id, Syntax::TEXT)?,
            file_name: parse("`save_as`", &settings.save_as, file_name)?,
        };
        blueprint
            .read_headers(settings, secrets)
            .context("`header`")?;
        blueprint.body = match &settings.json {
            Some(json) => Some((json_body(json, secrets).context("`json`")?, JSON)),
            None => {
                let body = form_body(settings, blueprint.body_syntax()?, secrets);
                body.context("`data`")?.map(|body| (body, FORM))
            }
        };
        blueprint.upload = Upload::new(settings, secrets)?;
        if let Some(Way::Cursor(name, _)) = settings.next.as_ref().map(|next| &next.way) {
            blueprint.make_optional(name);
        }
        for (option, url) in [
            ("`url`", &blueprint.url),
            ("`base_url`", &blueprint.base_url),
        ] {
            if let Some(url) = url.as_ref().filter(|url| url.fields().next().is_none()) {
                let url = url.sample()?;
                let request = Request::get(&url);
                request.check().context(option)?;
                check_address(&url, &request).context(option)?;
            }
        }
        if let Some(base) = &blueprint.base_url {
            ensure!(
                !base.sample()?.contains(['?', '#']),
                "`base_url` goes before a path, so it cannot have a query"
            );
        }
        if let Some(cost) = &blueprint.cost {
            Cost::parse(&cost.sample()?).context("`cost`")?;
        }
        if let Some(id) = &blueprint.id {
            ensure!(
                id.fields().next().is_some() && !id.has_variables(),
                "`id` must be made of a row's fields and no secret, as in '{{{{id}}}}'"
            );
        }
        ensure!(
            !blueprint.has_token || blueprint.sent().any(Template::has_token),
            "nothing sends what `token_command` prints; add `header` 'Authorization: Bearer {{{{token}}}}'"
        );
        secrets.learn(&blueprint.sample()?);
        Ok(blueprint)
    }

    /// A request with what every row gets, and as [`Template::sample`] for the rest.
    fn sample(&self) -> Result<Request> {
        let url = self.url.as_ref().or(self.base_url.as_ref());
        let mut request = Request::get(url.map_or(Ok(String::new()), Template::sample)?);
        if let Some(user) = &self.user {
            request = with_user(request, &user.sample()?);
        }
        for (name, value) in &self.headers {
            request = request.header(name, value.sample()?.into_bytes());
        }
        Ok(match &self.body {
            Some((BodyTemplate::Text(template), _)) => request.body(template.sample()?),
            Some((BodyTemplate::Fixed(bytes), _)) => request.body(bytes.clone()),
            None => match &self.upload {
                Some(upload) => request.form(&upload.sample()?),
                None => request,
            },
        })
    }

    /// The first page has no cursor.
    fn make_optional(&mut self, field: &str) {
        let body = match &mut self.body {
            Some((BodyTemplate::Text(template), _)) => Some(template),
            _ => None,
        };
        let headers = self.headers.iter_mut().map(|(_, value)| value);
        for template in self.url.iter_mut().chain(headers).chain(body) {
            template.make_optional(field);
        }
    }

    pub(super) fn has_body(&self) -> bool {
        self.body.is_some() || self.upload.is_some()
    }

    /// The names of the fields that the templates need.
    pub(super) fn fields(&self) -> impl Iterator<Item = &str> {
        let unsent = [&self.key, &self.cost, &self.id, &self.file_name]
            .into_iter()
            .flatten();
        self.sent_fields().chain(unsent.flat_map(Template::fields))
    }

    /// The names of those that the server gets.
    pub(super) fn sent_fields(&self) -> impl Iterator<Item = &str> {
        self.sent().flat_map(Template::fields)
    }

    fn sent(&self) -> impl Iterator<Item = &Template> {
        let body = match &self.body {
            Some((BodyTemplate::Text(template), _)) => Some(template),
            _ => None,
        };
        [&self.url, &self.base_url, &self.user]
            .into_iter()
            .flatten()
            .chain(self.headers.iter().map(|(_, value)| value))
            .chain(body)
            .chain(self.upload.iter().flat_map(Upload::templates))
    }

    fn header(&self, name: HeaderName) -> Option<&Template> {
        let header = self.headers.iter().find(|(own, _)| *own == name);
        header.map(|(_, value)| value)
    }

    fn read_headers(&mut self, settings: &Settings, secrets: &mut Secrets) -> Result<()> {
        for argument in &settings.header {
            match argument.strip_prefix('@') {
                Some(path) => (FileKind::Settings.read_text(path)?.lines())
                    .filter(|line| !line.trim().is_empty())
                    .try_for_each(|line| self.add_header(line, secrets))?,
                None => self.add_header(argument, secrets)?,
            }
        }
        let agent = settings
            .user_agent
            .as_ref()
            .map(|agent| format!("user-agent: {agent}"));
        let accept = settings.json.as_ref().map(|_| format!("accept: {JSON}"));
        for (name, line) in [(header::USER_AGENT, agent), (header::ACCEPT, accept)] {
            if let Some(line) = line
                && !self.removed_headers.contains(&name)
                && self.header(name).is_none()
            {
                self.add_header(&line, secrets)?;
            }
        }
        Ok(())
    }

    /// As in curl, `Name:` removes a header and `Name;` sends it empty. The messages leave out
    /// the text, which may be a secret.
    fn add_header(&mut self, line: &str, secrets: &mut Secrets) -> Result<()> {
        let (name, value) = match (line.split_once(':'), line.strip_suffix(';')) {
            (Some((name, value)), _) => {
                (name, Some(value.trim()).filter(|value| !value.is_empty()))
            }
            (None, Some(name)) => (name, Some("")),
            (None, None) => bail!("write a header as 'Name: value'"),
        };
        let name: HeaderName = name.trim().parse().context("bad name")?;
        let Some(value) = value else {
            self.removed_headers.push(name);
            return Ok(());
        };
        let value = Template::parse(value, Syntax::TEXT, secrets)?;
        ensure!(
            HeaderValue::try_from(value.sample()?.into_bytes()).is_ok(),
            "the {name} header has a line break or control character in it"
        );
        ensure!(
            self.headers.len() < MAX_HEADERS,
            "there are more than {MAX_HEADERS} headers"
        );
        self.removed_headers.retain(|removed| *removed != name);
        self.headers.push((name, value));
        Ok(())
    }

    /// `data` is a form, unless a `Content-Type` header says otherwise.
    fn body_syntax(&self) -> Result<Syntax> {
        let stated = self.header(header::CONTENT_TYPE).map(Template::sample);
        Ok(
            match stated.transpose()?.map(|kind| kind.to_ascii_lowercase()) {
                Some(kind) if kind.contains("json") => Syntax::JSON,
                Some(kind) if kind.contains("xml") || kind.contains("html") => {
                    Syntax::Uniform(Escape::Xml)
                }
                Some(kind) if !kind.contains(FORM) => Syntax::TEXT,
                _ => Syntax::Uniform(Escape::Component),
            },
        )
    }
}
