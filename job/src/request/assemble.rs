//! Filling the blueprint in with one row.

use std::sync::Arc;

use anyhow::Result;
use reqflow_core::http::{HeaderMap, HeaderValue, header};
use reqflow_core::{Bytes, Method, Request};

use super::address::check_address;
use super::blueprint::Blueprint;
use super::body::BodyTemplate;
use super::overrides::Overrides;
use super::template::{Template, Variables};
use super::token::TokenUse;
use super::{JSON, add_header};
use crate::cost::Cost;
use crate::json::Fields;

impl Blueprint {
    /// The method of rows that name none and bring no body.
    pub(super) fn method(&self) -> Method {
        let implied = match (&self.upload, &self.body) {
            (Some(upload), _) => upload.method(),
            (None, Some(_)) => Method::POST,
            (None, None) => Method::GET,
        };
        self.method.clone().unwrap_or(implied)
    }

    /// Whether the row itself is the body.
    pub(super) fn sends_rows(&self) -> bool {
        self.url.is_some() && !self.has_body() && takes_body(&self.method())
    }

    /// The request for one row, whose `own` values beat the settings.
    pub(super) fn assemble(
        &self,
        url: &str,
        fields: &Fields<'_>,
        own: Overrides<'_>,
        variables: Variables,
    ) -> Result<Request> {
        let render = |template: &Template| template.render(fields, variables);
        let method = own.method.or(self.method.clone());
        let method = method.unwrap_or(if own.body.is_some() {
            Method::POST
        } else {
            self.method()
        });
        let body = match (own.body, &self.body) {
            (Some(body), _) => Some(body),
            (None, Some((BodyTemplate::Text(text), kind))) => {
                Some((render(text)?.into(), Some(*kind)))
            }
            (None, Some((BodyTemplate::Fixed(bytes), kind))) => Some((bytes.clone(), Some(*kind))),
            (None, None) if self.sends_rows() => {
                Some((Bytes::from(serde_json::to_vec(fields)?), Some(JSON)))
            }
            (None, None) => None,
        };

        let mut request = Request::new(method, url);
        check_address(url, &request)?;
        if !own.query.is_empty() {
            request = request.query(&own.query);
        }
        if let Some(user) = &self.user
            && request.header_map().is_empty()
        {
            request = with_user(request, &render(user)?);
        }
        if self.has_token {
            request = TokenUse::attach(request);
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            if !own.headers.contains_key(name) {
                add_header(&mut headers, name.clone(), render(value)?)?;
            }
        }
        if !own.headers.is_empty() {
            headers.extend(own.headers);
            // Here, so that an `Idempotency-Key` that is not sent cannot allow a retry.
            for name in &self.removed_headers {
                headers.remove(name);
            }
        }
        if own.is_later_page {
            headers.remove("idempotency-key");
        }
        let upload = self.upload.as_ref().filter(|_| body.is_none());
        if let Some((body, kind)) = body {
            request = request.body(body);
            if let Some(kind) = kind {
                headers
                    .entry(header::CONTENT_TYPE)
                    .or_insert(HeaderValue::from_static(kind));
            }
        }
        if !headers.is_empty() {
            request = request.headers(headers);
        }
        if let Some(upload) = upload {
            request = upload.attach(request, fields, variables)?;
        }

        let key = match own.key {
            Some(key) => Some(key.into_owned()),
            None => self.key.as_ref().map(render).transpose()?,
        };
        let cost = match (own.cost, &self.cost) {
            (None, Some(cost)) => Some(Cost::parse(&cost.render(fields, Variables::Values)?)?),
            (cost, _) => cost,
        };
        let tag = own.tag.map(Arc::from).or_else(|| self.tag.clone());
        let request = apply(request, key.filter(|key| !key.is_empty()), Request::key);
        let request = apply(request, cost.map(Cost::whole), Request::cost);
        let request = apply(request, cost.filter(|_| self.is_billed), Request::data);
        let request = apply(request, tag, Request::tag);
        let request = apply(request, own.timeout, Request::timeout);
        Ok(apply(
            request,
            own.idempotent.or(self.idempotent),
            Request::idempotent,
        ))
    }
}

/// Adds basic authentication. Without a colon in `pair`, the password is empty.
pub(super) fn with_user(request: Request, pair: &str) -> Request {
    let (user, password) = pair.split_once(':').unwrap_or((pair, ""));
    request.basic_auth(user, password)
}

fn apply<T>(
    request: Request,
    value: Option<T>,
    set: impl FnOnce(Request, T) -> Request,
) -> Request {
    match value {
        Some(value) => set(request, value),
        None => request,
    }
}

pub(super) fn takes_body(method: &Method) -> bool {
    matches!(*method, Method::POST | Method::PUT | Method::PATCH)
}
