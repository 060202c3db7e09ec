//! The body that `json` or `data` describes.

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use reqflow_core::Bytes;
use serde::de::IgnoredAny;

use super::escape::{Escape, Syntax};
use super::template::Template;
use crate::secrets::Secrets;
use crate::settings::{Data, FileKind, Settings};

pub(super) enum BodyTemplate {
    Text(Template),
    /// The same for every row, so that they can share it.
    Fixed(Bytes),
}

impl BodyTemplate {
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

pub(super) fn json_body(argument: &str, secrets: &mut Secrets) -> Result<BodyTemplate> {
    let text = argument
        .strip_prefix('@')
        .map_or(Ok(argument.into()), |path| FileKind::Body.read_text(path))?;
    let template = Template::parse(&text, Syntax::JSON, secrets)?;
    serde_json::from_str::<IgnoredAny>(&template.sample()?).context("this is not JSON")?;
    BodyTemplate::new(template)
}

/// Joins the parts with `&`. As in curl, `data` @FILE drops the file's line breaks.
pub(super) fn form_body(
    settings: &Settings,
    syntax: Syntax,
    secrets: &mut Secrets,
) -> Result<Option<BodyTemplate>> {
    let mut parts = Vec::new();
    for data in &settings.data {
        let file = data.file().map(|path| FileKind::Body.read(path));
        parts.push(match (data, file.transpose()?) {
            (Data::Raw(text), None) => ("", text.clone(), syntax.clone()),
            (Data::Raw(argument), Some(bytes)) => match String::from_utf8(bytes) {
                Ok(text) => ("", text.replace(['\r', '\n'], ""), syntax.clone()),
                Err(binary) => {
                    ensure!(
                        settings.data.len() == 1,
                        "{argument} is not text, so it cannot be joined to other data"
                    );
                    return Ok(Some(BodyTemplate::Fixed(binary.into_bytes().into())));
                }
            },
            (Data::UrlEncoded(text), None) => {
                let (name, value) = text.split_once('=').unwrap_or(("", text));
                (name, value.into(), Syntax::FormValue)
            }
            (Data::UrlEncoded(text), Some(bytes)) => {
                let name = text.split('@').next().unwrap_or_default();
                (
                    name,
                    percent_encode(&bytes, NON_ALPHANUMERIC).collect(),
                    Syntax::TEXT,
                )
            }
        });
    }
    let mut template = None;
    for (name, value, syntax) in parts {
        let equals = if name.is_empty() { "" } else { "=" };
        let joint = if template.is_some() { "&" } else { "" };
        let template: &mut Template = template.get_or_insert_default();
        template.append(
            &format!("{joint}{name}{equals}"),
            Syntax::Uniform(Escape::Component),
            secrets,
        )?;
        template.append(&value, syntax, secrets)?;
    }
    template.map(BodyTemplate::new).transpose()
}
