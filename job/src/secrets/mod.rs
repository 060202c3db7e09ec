//! Keeping credentials and the values of `{{env.NAME}}` out of what is written.
//!
//! A credential is hidden wherever it turns up, even in a reply's body. Any other variable is
//! hidden only in the job's own words, so that it never alters what a server sent.

mod credentials;
mod spelling;
mod token;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use percent_encoding::utf8_percent_encode;
use reqflow_core::http::HeaderValue;
use reqflow_core::{Attempt, Request, redact};

use crate::row::Row;
use crate::text::COMPONENT;
pub(crate) use credentials::hints_at_credential;
use spelling::Needle;
pub(crate) use token::Token;

/// Anything shorter may well be part of an ordinary word or number.
const SHORTEST: usize = 8;

/// The name of the placeholder for a [`Token`].
pub(crate) const TOKEN: &str = "token";

/// A job's credentials, and the environment variables that its templates use.
#[derive(Clone, Default)]
#[expect(missing_debug_implementations, reason = "it holds secrets")]
pub struct Secrets {
    values: Vec<Secret>,
    /// The headers whose credentials are among `values`.
    headers: Vec<HeaderValue>,
    token: Option<Arc<Token>>,
}

#[derive(Clone)]
struct Secret {
    needle: Needle,
    /// What its placeholder has between the braces.
    name: Option<String>,
    reach: Reach,
}

/// Where a value is hidden.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    /// It is sent in a header or body, which only a dry run shows.
    Nowhere,
    /// It is part of a URL, which messages and logs can quote.
    OwnWords,
    Everywhere,
}

impl Secrets {
    /// With a `{{token}}`, if there is a command that prints one.
    pub(crate) fn new(token_command: Option<&str>) -> Self {
        Self {
            token: token_command.map(|command| Arc::new(Token::new(command))),
            ..Self::default()
        }
    }

    pub(crate) fn token(&self) -> Option<&Arc<Token>> {
        self.token.as_ref()
    }

    /// Remembers what a request has in the token's place.
    pub(crate) fn add_marker(&mut self, marker: &str) {
        self.add(marker.trim_matches('"'), Some(TOKEN), Reach::Everywhere);
    }

    /// Reads a variable, and remembers its value. `is_in_url` says where it is used.
    pub(crate) fn read(&mut self, name: &str, is_in_url: bool) -> Result<String> {
        let value = std::env::var_os(name).and_then(|value| value.into_string().ok());
        let value = value.with_context(|| format!("the variable {name} is not set"))?;
        ensure!(!value.trim().is_empty(), "the variable {name} is empty");
        let reach = match (credentials::is_credential_name(name), is_in_url) {
            (true, _) => Reach::Everywhere,
            (false, true) => Reach::OwnWords,
            (false, false) => Reach::Nowhere,
        };
        let name = &*format!("env.{name}");
        self.add(&value, Some(name), reach);
        if is_in_url {
            // A host's name is sent in lower case.
            self.add(&value.to_lowercase(), Some(name), reach);
        }
        if value.contains("://") {
            // A URL is sent in its normal form, and logs show it without its query.
            let request = Request::get(&value);
            let bare = request.url().split('?').next().unwrap_or_default();
            for form in [request.url(), bare] {
                self.add(form.trim_end_matches('/'), Some(name), reach);
            }
        }
        Ok(value)
    }

    /// Finds the credentials in a request that has only what the settings give to every row.
    pub(crate) fn learn(&mut self, sample: &Request) {
        for credential in credentials::in_query_and_body(sample) {
            self.add_credential(&credential);
        }
        self.learn_headers(sample);
    }

    /// These, and the credentials that a row has put in the headers of its own `request`.
    pub(crate) fn with(&self, request: &Request) -> Cow<'_, Self> {
        let mut secrets = Cow::Borrowed(self);
        let is_new = |value: &HeaderValue| value.is_sensitive() && !self.headers.contains(value);
        if request.header_map().values().any(is_new) {
            secrets.to_mut().learn_headers(request);
        }
        secrets
    }

    fn learn_headers(&mut self, request: &Request) {
        for (name, value) in request.header_map() {
            if value.is_sensitive() && !self.headers.contains(value) {
                self.headers.push(value.clone());
                for credential in credentials::in_header(name, value) {
                    self.add_credential(&credential);
                }
            }
        }
    }

    fn add_credential(&mut self, credential: &str) {
        for part in &mut self.values {
            if part.name.is_some() && credential.contains(part.needle.as_str()) {
                part.reach = Reach::Everywhere;
            }
        }
        self.add(credential, None, Reach::Everywhere);
    }

    fn add(&mut self, value: &str, name: Option<&str>, reach: Reach) {
        let value = value.trim();
        match self
            .values
            .iter_mut()
            .find(|known| known.needle.as_str() == value)
        {
            Some(known) => known.reach = known.reach.max(reach),
            None if value.len() >= SHORTEST => self.values.push(Secret {
                needle: Needle::new(value),
                name: name.map(String::from),
                reach,
            }),
            None => {}
        }
    }

    /// A message or a name of the job's own, with a placeholder or `***` for each secret in it.
    /// Such text may quote only the start of a secret, so that is hidden too.
    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let hidden = self.replace(text.as_bytes(), Reach::OwnWords, |needle, reach| {
            let is_url = needle.as_str().contains("://");
            needle.find(text.as_bytes(), reach == Reach::Everywhere && !is_url)
        });
        hidden.map_or(text.into(), into_text)
    }

    /// What a server sent, with only whole credentials hidden.
    pub(crate) fn hide_credentials<'a>(&self, text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
        let text = text.into();
        self.without_credentials(text.as_bytes())
            .map_or(text, into_text)
    }

    /// The same for any bytes, if they hold a credential.
    pub(crate) fn without_credentials(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.replace(bytes, Reach::Everywhere, |needle, _| {
            needle.find(bytes, false)
        })
    }

    /// `url` with the credential for each placeholder, spelled as in the URL `like` if that has it.
    pub(crate) fn fill(&self, url: &str, like: &str) -> String {
        let mut url = url.to_owned();
        if !url.contains("{{") {
            return url;
        }
        let credentials = self
            .values
            .iter()
            .filter(|secret| secret.reach == Reach::Everywhere);
        let named = credentials.filter_map(|secret| Some((secret.name.as_ref()?, &secret.needle)));
        let spelled = named.clone().filter_map(|(name, needle)| {
            let span = needle.find(like.as_bytes(), false).pop()?;
            Some((name, like[span].to_owned()))
        });
        let escaped = named.map(|(name, needle)| {
            (
                name,
                utf8_percent_encode(needle.as_str(), COMPONENT).to_string(),
            )
        });
        for (name, value) in spelled.chain(escaped) {
            url = url.replace(&format!("{{{{{name}}}}}"), &value);
        }
        url
    }

    /// The URL of an attempt, as a log may show it.
    pub fn url_of(&self, attempt: &Attempt<'_>) -> String {
        let (request, url) = (attempt.request, attempt.url);
        // The row's own form has a placeholder even for a value that is too short to look for.
        let details = request
            .data_ref::<Row>()
            .and_then(|row| row.details.as_ref());
        let own = details
            .and_then(|details| details.url.as_deref())
            .filter(|_| url == request.url());
        redact(&self.with(request).hide(own.unwrap_or(url)))
    }

    /// The message of an attempt's error, as a log may show it.
    pub fn error_of(&self, attempt: &Attempt<'_>) -> Option<String> {
        let message = format!("{:#}", attempt.error?);
        Some(self.with(attempt.request).hide(&message).into())
    }

    fn replace(
        &self,
        text: &[u8],
        reach: Reach,
        find: impl Fn(&Needle, Reach) -> Vec<Range<usize>>,
    ) -> Option<Vec<u8>> {
        let mut found = Vec::new();
        for secret in self.values.iter().filter(|secret| secret.reach >= reach) {
            let spans = find(&secret.needle, secret.reach).into_iter();
            found.extend(spans.map(|span| (span, secret.name.as_deref())));
        }
        if let Some(token) = &self.token {
            token.each_issued(|needle| {
                if needle.as_str().len() >= SHORTEST {
                    let spans = find(needle, Reach::Everywhere).into_iter();
                    found.extend(spans.map(|span| (span, Some(TOKEN))));
                }
            });
        }
        if found.is_empty() {
            return None;
        }
        found.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
        let (mut hidden, mut covered) = (Vec::with_capacity(text.len()), 0);
        // One secret can begin inside another, and end after it.
        for (span, name) in found {
            if span.end > covered {
                hidden.extend_from_slice(&text[covered..span.start.max(covered)]);
                let stand_in = name.map(|name| format!("{{{{{name}}}}}"));
                hidden.extend_from_slice(stand_in.as_deref().unwrap_or("***").as_bytes());
                covered = span.end;
            }
        }
        hidden.extend_from_slice(&text[covered..]);
        Some(hidden)
    }
}

fn into_text<'a>(bytes: Vec<u8>) -> Cow<'a, str> {
    String::from_utf8(bytes)
        .expect("only whole characters are replaced")
        .into()
}
