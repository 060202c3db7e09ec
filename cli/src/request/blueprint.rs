//! The request that the options describe, before any row has its say.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use reqflow::http::{HeaderName, HeaderValue, header};
use reqflow::{Bytes, Method, Request};
use serde::de::IgnoredAny;

use super::escape::{Escape, Place};
use super::template::Template;
use super::{FORM, JSON, parse_cost};
use crate::options::{Options, RequestOptions};
use crate::secrets::Secrets;
use crate::text::decoded;

/// The options that shape a request, read and checked.
pub(super) struct Blueprint {
    pub url: Option<Template>,
    pub headers: Vec<(HeaderName, Template)>,
    /// Headers given as `Name:`, which are not to be sent at all.
    pub removed_headers: Vec<HeaderName>,
    pub user: Option<Template>,
    pub body: Option<(Body, &'static str)>,
    pub key: Option<Template>,
    pub cost: Option<Template>,
    pub file_name: Option<Template>,
    pub method: Option<Method>,
    pub tag: Option<Arc<str>>,
    pub idempotent: Option<bool>,
}

pub(super) enum Body {
    Text(Template),
    /// The same for every row, so that they can share it.
    Fixed(Bytes),
}

impl Body {
    fn new(template: Template) -> Result<Self> {
        Ok(
            if template.has_variables() || template.fields().next().is_some() {
                Self::Text(template)
            } else {
                Self::Fixed(template.sample()?.into())
            },
        )
    }

    /// As [`Template::sample`].
    pub(super) fn sample(&self) -> Result<String> {
        match self {
            Self::Text(template) => template.sample(),
            Self::Fixed(bytes) => Ok(String::from_utf8_lossy(bytes).into()),
        }
    }
}

impl Blueprint {
    pub(super) fn new(options: &Options, secrets: &mut Secrets) -> Result<Self> {
        let mut parse = |option: &'static str, text: &Option<String>, place: Place| {
            let template = text
                .as_deref()
                .map(|text| Template::parse(text, place, secrets));
            template.transpose().context(option)
        };
        let failure = &options.failure;
        let file_name = Place::Anywhere(Escape::FileName);
        let mut blueprint = Self {
            url: parse("--url", &options.input.url, Place::URL)?,
            headers: Vec::new(),
            removed_headers: Vec::new(),
            user: parse("--user", &options.request.user, Place::TEXT)?,
            body: None,
            key: parse("--limit-key", &options.pace.limit_key, Place::TEXT)?,
            cost: parse("--cost", &options.pace.cost, Place::TEXT)?,
            method: (options.request.method.clone()).or(options.bulk.size.map(|_| Method::POST)),
            tag: options.request.tag.as_deref().map(Arc::from),
            idempotent: (failure.idempotent || failure.no_idempotent).then_some(failure.idempotent),
            file_name: parse("--save-as", &options.output.save_as, file_name)?,
        };
        blueprint
            .read_headers(&options.request, secrets)
            .context("--header")?;
        blueprint.body = match &options.request.json {
            Some(json) => Some((json_body(json, secrets).context("--json")?, JSON)),
            None => {
                let body = form_body(&options.request, blueprint.body_place()?, secrets);
                body.context("--data")?.map(|body| (body, FORM))
            }
        };
        if let Some(url) = blueprint
            .url
            .as_ref()
            .filter(|url| url.fields().next().is_none())
        {
            Request::get(url.sample()?).check().context("--url")?;
        }
        if let Some(cost) = &blueprint.cost {
            parse_cost(&cost.sample()?).context("--cost")?;
        }
        Ok(blueprint)
    }

    /// The names of the fields that the templates need.
    pub(super) fn fields(&self) -> impl Iterator<Item = &str> {
        let body = match &self.body {
            Some((Body::Text(template), _)) => Some(template),
            _ => None,
        };
        [
            &self.url,
            &self.user,
            &self.key,
            &self.cost,
            &self.file_name,
        ]
        .into_iter()
        .flatten()
        .chain(self.headers.iter().map(|(_, value)| value))
        .chain(body)
        .flat_map(Template::fields)
    }

    fn header(&self, name: HeaderName) -> Option<&Template> {
        let header = self.headers.iter().find(|(own, _)| *own == name);
        header.map(|(_, value)| value)
    }

    fn read_headers(&mut self, options: &RequestOptions, secrets: &mut Secrets) -> Result<()> {
        for argument in &options.header {
            match argument.strip_prefix('@') {
                Some(path) => (read_text(path)?.lines())
                    .filter(|line| !line.trim().is_empty())
                    .try_for_each(|line| self.add_header(line, secrets))?,
                None => self.add_header(argument, secrets)?,
            }
        }
        let agent = options
            .user_agent
            .as_ref()
            .map(|agent| format!("user-agent: {agent}"));
        let accept = options.json.as_ref().map(|_| format!("accept: {JSON}"));
        for (name, line) in [(header::USER_AGENT, agent), (header::ACCEPT, accept)] {
            if let (None, Some(line)) = (self.header(name), line) {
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
        let value = Template::parse(value, Place::TEXT, secrets)?;
        ensure!(
            HeaderValue::try_from(value.sample()?).is_ok(),
            "the {name} header has a line break or control character in it"
        );
        self.headers.push((name, value));
        Ok(())
    }

    /// `--data` is a form, unless a `Content-Type` header says otherwise.
    fn body_place(&self) -> Result<Place> {
        let stated = self.header(header::CONTENT_TYPE).map(Template::sample);
        Ok(
            match stated.transpose()?.map(|kind| kind.to_ascii_lowercase()) {
                Some(kind) if kind.contains("json") => Place::JSON,
                Some(kind) if kind.contains("xml") || kind.contains("html") => {
                    Place::Anywhere(Escape::Xml)
                }
                Some(kind) if !kind.contains(FORM) => Place::TEXT,
                _ => Place::Anywhere(Escape::Component),
            },
        )
    }
}

fn json_body(argument: &str, secrets: &mut Secrets) -> Result<Body> {
    let text = argument
        .strip_prefix('@')
        .map_or(Ok(argument.into()), read_text)?;
    let template = Template::parse(&text, Place::JSON, secrets)?;
    serde_json::from_str::<IgnoredAny>(&template.sample()?).context("this is not JSON")?;
    Body::new(template)
}

/// Joins the parts with `&`. As in curl, `--data @FILE` drops the file's line breaks.
fn form_body(
    options: &RequestOptions,
    place: Place,
    secrets: &mut Secrets,
) -> Result<Option<Body>> {
    let mut parts = Vec::new();
    for argument in &options.data {
        let text = match argument
            .strip_prefix('@')
            .map(read)
            .transpose()?
            .map(String::from_utf8)
        {
            None => argument.clone(),
            Some(Ok(text)) => text.replace(['\r', '\n'], ""),
            Some(Err(binary)) => {
                let is_alone = options.data.len() + options.data_urlencode.len() == 1;
                ensure!(
                    is_alone,
                    "{argument} is not text, so it cannot be joined to other data"
                );
                return Ok(Some(Body::Fixed(binary.into_bytes().into())));
            }
        };
        parts.push((String::new(), text, place.clone()));
    }
    for argument in &options.data_urlencode {
        let (name, value, place) = match (argument.split_once('='), argument.split_once('@')) {
            (Some((name, value)), _) => (name, value.into(), Place::FormValue),
            (None, Some((name, path))) => (
                name,
                percent_encode(&read(path)?, NON_ALPHANUMERIC).collect(),
                Place::TEXT,
            ),
            (None, None) => ("", argument.clone(), Place::FormValue),
        };
        let prefix = if name.is_empty() {
            String::new()
        } else {
            format!("{name}=")
        };
        parts.push((prefix, value, place));
    }
    let mut template = None;
    for (prefix, value, place) in parts {
        let joint = if template.is_some() { "&" } else { "" };
        let template: &mut Template = template.get_or_insert_default();
        template.append(
            &format!("{joint}{prefix}"),
            Place::Anywhere(Escape::Component),
            secrets,
        )?;
        template.append(&value, place, secrets)?;
    }
    template.map(Body::new).transpose()
}

fn read(path: &str) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {path}"))
}

fn read_text(path: &str) -> Result<String> {
    std::io::read_to_string(decoded(&read(path)?[..]))
        .with_context(|| format!("cannot read {path}"))
}
