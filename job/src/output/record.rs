//! What there is to say about one finished row, in any format.

use std::borrow::Cow;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqflow_core::http::header::CONTENT_TYPE;
use reqflow_core::{Error, Outcome, Request, Response};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{Layout, Replies};
use crate::cost::{Bill, Cost};
use crate::json::{Document, is_null, on_one_line};
use crate::row::{Row, RowDetails};
use crate::secrets::Secrets;
use crate::validators::Validators;
use crate::warning::Warning;

/// A finished row.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    /// The request that was planned for the row.
    pub request: &'a Request,
    pub row: &'a Row,
    pub attempts: u32,
    /// How long its attempts took.
    pub time: Duration,
    /// What their replies say that they cost.
    pub cost: Option<Cost>,
    pub response: Option<&'a Response>,
    pub error: Option<&'a Error>,
    /// Whether the request is known to have run, whatever the error says.
    pub has_run: bool,
    pub part: Part<'a>,
}

/// What a request had taken before the job sent it again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effort {
    pub attempts: u32,
    pub time: Duration,
}

/// What a record holds of its reply.
pub(super) struct Content<'a> {
    /// A value for each extraction, if there was a reply.
    pub fields: Vec<Option<Box<RawValue>>>,
    pub body: Option<Body<'a>>,
}

/// How much of the reply's body is this row's. With `bulk`, it shares the reply with others.
#[derive(Clone, Copy)]
pub(crate) enum Part<'a> {
    Whole,
    Element(&'a RawValue),
    Nothing,
}

#[derive(Serialize)]
pub(super) struct Failure {
    pub kind: &'static str,
    pub message: String,
    pub may_have_run: bool,
}

/// A reply's body, in the form that loses nothing.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Body<'a> {
    Json(Box<RawValue>),
    Text(Cow<'a, str>),
    Base64(String),
    File(Cow<'a, str>),
}

impl<'a> From<&'a Outcome> for Record<'a> {
    fn from(outcome: &'a Outcome) -> Self {
        Self {
            request: &outcome.request,
            row: Row::of(&outcome.request),
            attempts: outcome.attempts,
            time: outcome.in_flight,
            cost: None,
            has_run: false,
            response: outcome.response(),
            error: outcome.result.as_ref().err(),
            part: Part::Whole,
        }
    }
}

impl<'a> Record<'a> {
    /// With what the request has cost, and what it had taken before the job sent it again.
    pub(crate) fn in_full(outcome: &'a Outcome) -> Self {
        let earlier: Effort = outcome.request.data_ref().copied().unwrap_or_default();
        Self {
            attempts: earlier.attempts + outcome.attempts,
            time: earlier.time + outcome.in_flight,
            cost: Bill::of(&outcome.request).and_then(|bill| bill.total()),
            ..outcome.into()
        }
    }

    /// Fails it with what the job has found wrong in its reply, if anything.
    pub(crate) fn with_fault(self, fault: Option<&'a Error>) -> Self {
        Self {
            error: fault.or(self.error),
            has_run: fault.is_some(),
            ..self
        }
    }

    /// Whether the server may have acted.
    pub(super) fn may_have_run(&self) -> bool {
        self.has_run || self.row.interrupted || self.error.is_none_or(Error::may_have_run)
    }

    /// Which of its row's pages it is for, if the job has pages.
    pub(super) fn page(&self) -> Option<u32> {
        Some(self.row.page).filter(|&page| page > 0)
    }

    /// What the journal keeps of the file that it has saved, for a later update.
    pub(crate) fn validators(&self) -> Option<Vec<u8>> {
        Validators::note(
            self.request,
            self.response.filter(|_| self.is_ok())?,
            self.details()?,
        )
    }

    pub(crate) fn is_ok(&self) -> bool {
        self.error.is_none()
    }

    pub(crate) fn error_kind(&self) -> Option<&'static str> {
        let kind = self.error?.kind().as_str();
        Some(if self.row.interrupted {
            "interrupted"
        } else {
            kind
        })
    }

    pub(super) fn details(&self) -> Option<&'a RowDetails> {
        self.row.details.as_deref()
    }

    /// Takes the job's `secrets` alone: a row's own URL, like its data, is given back as it came.
    pub(super) fn url(&self, secrets: &Secrets) -> Cow<'a, str> {
        let shown = self.details().and_then(|details| details.url.as_deref());
        secrets.hide_credentials(shown.unwrap_or(self.request.url()))
    }

    pub(super) fn status(&self) -> Option<u16> {
        self.response.map(|response| response.status().as_u16())
    }

    /// To a tenth, if it was sent.
    pub(super) fn milliseconds(&self) -> Option<f64> {
        (self.attempts > 0).then(|| (self.time.as_micros() as u64 / 100) as f64 / 10.0)
    }

    pub(super) fn final_url(&self, secrets: &Secrets) -> Option<Cow<'a, str>> {
        let response = self.response.filter(|response| response.redirected())?;
        Some(secrets.hide_credentials(response.url()))
    }

    pub(super) fn failure(&self, secrets: &Secrets) -> Option<Failure> {
        let error = self.error?;
        Some(Failure {
            kind: self.error_kind()?,
            message: secrets.hide(&format!("{error:#}")).into(),
            may_have_run: self.may_have_run(),
        })
    }

    /// The reply's headers as an object. Repeated ones are joined, or listed if they are cookies.
    pub(super) fn headers(&self, secrets: &Secrets) -> Option<serde_json::Value> {
        let headers = self.response?.headers();
        let members = headers.keys().map(|name| {
            let values = headers.get_all(name).iter();
            let values = values.map(|value| {
                secrets
                    .hide_credentials(String::from_utf8_lossy(value.as_bytes()))
                    .into()
            });
            let values: Vec<String> = values.collect();
            let is_list = name == "set-cookie";
            (
                name.as_str(),
                if is_list {
                    serde_json::Value::from(values)
                } else {
                    values.join(", ").into()
                },
            )
        });
        Some(members.collect())
    }

    pub(super) fn content(&self, layout: &'a Layout, secrets: &Secrets) -> Content<'a> {
        let fields = match self.response.filter(|_| !layout.extract.is_empty()) {
            Some(reply) => self.extract(reply, layout, secrets),
            None => Vec::new(),
        };
        if let Some(at) = fields
            .iter()
            .position(Option::is_none)
            .filter(|_| self.is_ok())
        {
            let miss = || Warning::NothingExtracted(self.row.line, layout.extract[at].name.clone());
            layout.first_miss.get_or_init(miss);
        }
        let is_missing = |value: &Option<Box<RawValue>>| value.as_deref().is_none_or(is_null);
        let is_kept = match (layout.replies, self.part) {
            (Replies::Unextracted, _) => !self.is_ok() || fields.iter().any(is_missing),
            (Replies::ExceptToGet, Part::Element(_)) => true,
            (replies, _) => replies.may_keep(self.request),
        };
        let part = if is_kept { self.part } else { Part::Nothing };
        let body = self.body(part, layout.fallback.as_deref(), secrets);
        Content { fields, body }
    }

    fn extract(
        &self,
        reply: &Response,
        layout: &Layout,
        secrets: &Secrets,
    ) -> Vec<Option<Box<RawValue>>> {
        let document = match self.part {
            Part::Whole => Document::of(reply),
            Part::Element(element) => Document::part(reply, Some(element)),
            Part::Nothing => Document::part(reply, None),
        };
        let value = |pointer| {
            let value = document.find(pointer)?;
            match secrets.hide_credentials(value.get()) {
                Cow::Borrowed(_) => Some(value.into_owned()),
                Cow::Owned(text) => on_one_line(&text).or_else(|| to_raw_value(&text).ok()),
            }
        };
        let pointers = layout.extract.iter().map(|field| &field.pointer);
        pointers.map(value).collect()
    }

    fn body(
        &self,
        part: Part<'_>,
        fallback: Option<&'a str>,
        secrets: &Secrets,
    ) -> Option<Body<'a>> {
        let is_saved = self.response.is_some_and(|reply| {
            self.request.sinks(reply.status())
                || Validators::confirmed(self.request, reply).is_some()
        });
        let file = self
            .details()
            .filter(|_| is_saved)
            .and_then(|details| details.file.as_deref());
        match (self.is_ok(), file, fallback) {
            (true, Some(file), _) => Some(Body::File(secrets.hide(file))),
            (false, _, Some(fallback)) => Some(Body::Text(fallback.into())),
            _ => match part {
                Part::Whole => self
                    .response
                    .filter(|response| !response.body().is_empty())
                    .map(|response| Body::of(response, secrets)),
                Part::Element(element) => Some(match secrets.hide_credentials(element.get()) {
                    Cow::Borrowed(_) => Body::Json(element.to_owned()),
                    Cow::Owned(text) => {
                        on_one_line(&text).map_or(Body::Text(text.into()), Body::Json)
                    }
                }),
                Part::Nothing => None,
            },
        }
    }
}

impl Body<'_> {
    /// The name of its field in a record.
    pub(super) fn field(&self) -> &'static str {
        match self {
            Self::Json(_) => "json",
            Self::Text(_) => "body",
            Self::Base64(_) => "body_base64",
            Self::File(_) => "file",
        }
    }

    pub(super) fn as_str(&self) -> &str {
        match self {
            Self::Json(json) => json.get(),
            Self::Text(text) | Self::File(text) => text,
            Self::Base64(text) => text,
        }
    }

    fn of(response: &Response, secrets: &Secrets) -> Self {
        let kind = response
            .headers()
            .get(CONTENT_TYPE)
            .and_then(|kind| kind.to_str().ok());
        let kind = kind.unwrap_or_default().to_ascii_lowercase();
        let claims_text = ["text", "json", "xml", "charset"]
            .iter()
            .any(|word| kind.contains(word));
        // Other bytes count as text only if they can be had back from it.
        let text = response.text().ok();
        let Some(text) = text.filter(|text| claims_text || text.as_bytes() == response.body())
        else {
            let hidden = secrets.without_credentials(response.body());
            return Self::Base64(
                BASE64_STANDARD.encode(hidden.as_deref().unwrap_or(response.body())),
            );
        };
        let text = secrets.hide_credentials(text);
        let json = kind.contains("json").then(|| on_one_line(&text)).flatten();
        json.map_or(Self::Text(text.into_owned().into()), Self::Json)
    }
}
