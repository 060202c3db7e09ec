//! A body that is streamed from files: one of them, or a form.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqflow_core::http::HeaderValue;
use reqflow_core::{Method, Multipart, Part, Request};
use serde_json::{Value, json};

use super::escape::{Escape, Syntax};
use super::template::{Template, Variables};
use crate::json::Fields;
use crate::secrets::Secrets;
use crate::settings::{FormPart, Settings};

pub(super) enum Upload {
    /// A file's path.
    File(Template),
    Form(Vec<FormField>),
}

pub(super) struct FormField {
    name: String,
    /// Its text, or its file's path.
    value: Template,
    kind: Kind,
    content_type: Option<String>,
    file_name: Option<Template>,
}

/// Only the setting's own text decides it, and never a row's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Text,
    /// `@PATH`
    File,
    /// `<PATH`: a file's content as a field of text.
    Content,
}

/// The [`data`](Request::data) of a request that is made to be shown: what its body would be.
pub(crate) struct Preview {
    /// The name of the member that describes it.
    pub name: &'static str,
    pub description: Value,
    /// Why one of its files cannot be read.
    pub flaw: Option<String>,
}

impl Upload {
    pub(super) fn new(settings: &Settings, secrets: &mut Secrets) -> Result<Option<Self>> {
        if let Some(text) = &settings.upload_file {
            let path = path_template(text, secrets).context("`upload_file`")?;
            return Ok(Some(Self::File(path)));
        }
        let fields = settings
            .form
            .iter()
            .map(|part| FormField::parse(part, secrets));
        let fields: Vec<_> = fields.collect::<Result<_>>().context("`form`")?;
        Ok((!fields.is_empty()).then_some(Self::Form(fields)))
    }

    pub(super) fn method(&self) -> Method {
        match self {
            Self::File(_) => Method::PUT,
            Self::Form(_) => Method::POST,
        }
    }

    pub(super) fn templates(&self) -> Vec<&Template> {
        match self {
            Self::File(path) => vec![path],
            Self::Form(fields) => Vec::from_iter(
                fields
                    .iter()
                    .flat_map(|field| [&field.value].into_iter().chain(&field.file_name)),
            ),
        }
    }

    /// A form's fields of text, as [`Template::sample`] gives them.
    pub(super) fn sample(&self) -> Result<Vec<(&str, String)>> {
        let Self::Form(fields) = self else {
            return Ok(Vec::new());
        };
        let texts = fields.iter().filter(|field| field.kind == Kind::Text);
        texts
            .map(|field| Ok((&*field.name, field.value.sample()?)))
            .collect()
    }

    /// As in curl, a URL that ends in a slash, or has no path, gets the file's name. Returns the
    /// file's path if it does.
    pub(super) fn complete(&self, url: &mut String, fields: &Fields<'_>) -> Result<Option<String>> {
        let (start, rest) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
        let has_path = start
            .split_once("://")
            .map_or(start, |(_, rest)| rest)
            .contains('/');
        match self {
            Self::File(path) if !start.is_empty() && (start.ends_with('/') || !has_path) => {
                let path = path.render(fields, Variables::Values)?;
                let name = Path::new(&path).file_name().unwrap_or_default();
                let mut whole = format!("{}/", start.strip_suffix('/').unwrap_or(start));
                Escape::Path.write(&name.to_string_lossy(), &mut whole)?;
                *url = whole + rest;
                Ok(Some(path))
            }
            _ => Ok(None),
        }
    }

    pub(super) fn attach(
        &self,
        request: Request,
        fields: &Fields<'_>,
        variables: Variables,
    ) -> Result<Request> {
        let request = match self {
            Self::File(path) => {
                let path = path.render(fields, Variables::Values)?;
                request.upload(reqflow_core::Upload::file(path))
            }
            Self::Form(form) => {
                let add = |form: Multipart, field: &FormField| {
                    anyhow::Ok(form.part(&field.name, field.part(fields)?))
                };
                request.multipart(form.iter().try_fold(Multipart::new(), add)?)
            }
        };
        Ok(match variables {
            Variables::Values => request,
            Variables::Placeholders => request.data(self.preview(fields)?),
        })
    }

    fn preview(&self, fields: &Fields<'_>) -> Result<Preview> {
        let mut flaw = None;
        let mut show = |template: &Template, kind: Kind| {
            if kind != Kind::Text {
                let checked = check_file(&template.render(fields, Variables::Values)?);
                flaw = flaw
                    .take()
                    .or(checked.err().map(|error| format!("{error:#}")));
            }
            template.render(fields, Variables::Placeholders)
        };
        let (name, description) = match self {
            Self::File(path) => ("upload", show(path, Kind::File)?.into()),
            Self::Form(form) => {
                let describe = |field: &FormField| {
                    let source = if field.kind == Kind::Text {
                        "text"
                    } else {
                        "file"
                    };
                    Ok(json!({ "name": field.name, source: show(&field.value, field.kind)? }))
                };
                ("form", form.iter().map(describe).collect::<Result<_>>()?)
            }
        };
        Ok(Preview {
            name,
            description,
            flaw,
        })
    }
}

impl FormField {
    fn parse(part: &FormPart, secrets: &mut Secrets) -> Result<Self> {
        let (FormPart::Any(text) | FormPart::Text(text)) = part;
        let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
        let (name, mut value) = pair.context("write NAME=TEXT or NAME=@FILE")?;
        ensure!(!name.contains("{{"), "a field's name cannot be a template");
        if let FormPart::Text(_) = part {
            return Ok(Self {
                name: name.into(),
                value: text_template(value, secrets)?,
                kind: Kind::Text,
                content_type: None,
                file_name: None,
            });
        }
        let (mut content_type, mut file_name) = (None, None);
        while let Some(at) = value.rfind(";type=").max(value.rfind(";filename=")) {
            match value[at..].split_once('=').unwrap_or_default() {
                (";type", stated) => content_type = Some(stated.to_owned()),
                (_, stated) => file_name = Some(text_template(stated, secrets)?),
            }
            value = &value[..at];
        }
        let is_type =
            |stated: &String| !stated.contains("{{") && HeaderValue::from_str(stated).is_ok();
        ensure!(
            content_type.iter().all(is_type),
            "write a type as in ;type=image/png"
        );
        let (kind, value) = match (value.strip_prefix('@'), value.strip_prefix('<')) {
            (Some(path), _) => (Kind::File, path_template(path, secrets)?),
            (_, Some(path)) => (Kind::Content, path_template(path, secrets)?),
            _ => (Kind::Text, text_template(value, secrets)?),
        };
        Ok(Self {
            name: name.into(),
            value,
            kind,
            content_type,
            file_name,
        })
    }

    fn part(&self, fields: &Fields<'_>) -> Result<Part> {
        let value = self.value.render(fields, Variables::Values)?;
        let mut part = match self.kind {
            Kind::Text => Part::new(value),
            Kind::Content => Part::new(reqflow_core::Upload::file(value)),
            Kind::File => {
                let guess = mime_guess::from_path(&value).first_or_octet_stream();
                Part::file(value).content_type(guess.essence_str())
            }
        };
        if let Some(name) = &self.file_name {
            part = part.file_name(name.render(fields, Variables::Values)?);
        }
        Ok(self.content_type.iter().fold(part, Part::content_type))
    }
}

fn text_template(text: &str, secrets: &mut Secrets) -> Result<Template> {
    let template = Template::parse(text, Syntax::TEXT, secrets)?;
    ensure!(
        !template.has_token(),
        "{{{{token}}}} cannot be in a form; put it in a header"
    );
    Ok(template)
}

/// Fails if it names the same file for every row, and that cannot be read.
fn path_template(text: &str, secrets: &mut Secrets) -> Result<Template> {
    ensure!(
        text != "-",
        "standard input cannot be sent again, so it cannot be uploaded; name a file"
    );
    let template = Template::parse(text, Syntax::FILE, secrets)?;
    if template.fields().next().is_none() {
        check_file(&template.sample()?)?;
    }
    Ok(template)
}

fn check_file(path: &str) -> Result<()> {
    let unreadable = || format!("cannot read {path}");
    // Opening a named pipe could block.
    let is_file = Path::new(path)
        .metadata()
        .with_context(unreadable)?
        .is_file();
    ensure!(is_file, "{path} is not a regular file");
    File::open(path).map(drop).with_context(unreadable)
}
