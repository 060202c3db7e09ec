//! A dry run: checking every row, and showing what would be sent.

use std::io::{self, BufWriter, Write};

use reqflow_core::Request;
use reqflow_core::http::{HeaderName, HeaderValue};
use serde_json::json;

use super::feed::Feed;
use super::plan::Plan;
use crate::cost::{Bill, Cost};
use crate::error::{Error, ErrorKind};
use crate::json::{Object, on_one_line};
use crate::report::DryRun;
use crate::request::Preview;
use crate::restart::History;
use crate::row::Row;
use crate::secrets::{Secrets, hints_at_credential};

impl Plan {
    pub(crate) fn dry_run(mut self, stream: impl Write) -> Result<DryRun, Error> {
        let history = self.restart().and_then(|restart| {
            restart.map_or_else(
                || Ok(History::default()),
                |(restart, input)| restart.inspect(input),
            )
        });
        let history = history.map_err(|cause| ErrorKind::Restart.because(cause))?;
        let secrets = self.layout.secrets.clone();
        let (feed, mut input) = Feed::new(self, history, None);
        let (mut stream, can_stall) = (BufWriter::new(stream), input.can_stall());
        let (mut found, mut written) = (DryRun::default(), Ok(()));
        let mut cost: Option<Cost> = None;
        let read = feed.run(&mut input, |planned, row| {
            let (mut request, shown) = (feed.finish(planned, None), feed.show(row));
            if let Some(flaw) = shown
                .data_ref::<Preview>()
                .and_then(|upload| upload.flaw.as_ref())
            {
                request = request.invalid(flaw);
            }
            match request.check() {
                _ if Row::of(&request).original.is_some() => found.repeated += 1,
                Ok(()) => {
                    found.good += 1;
                    if let Some(estimate) = Bill::of(&request).and_then(|bill| bill.estimate) {
                        cost = Some(cost.unwrap_or_default() + estimate);
                    }
                }
                Err(_) => found.bad += 1,
            }
            written = describe(&request, &shown, &secrets)
                .and_then(|line| stream.write_all(&line))
                .and_then(|()| if can_stall { stream.flush() } else { Ok(()) });
            written.is_ok()
        });
        read.map_err(|cause| ErrorKind::Input.because(cause))?;
        match written.and_then(|()| stream.flush()) {
            Ok(()) => found.is_complete = true,
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            Err(error) => {
                let cause = anyhow::Error::new(error).context("cannot write the requests");
                return Err(ErrorKind::Output.because(cause));
            }
        }
        found.cost = cost.map(Cost::amount);
        found.warnings = input.warnings.take_unheard();
        Ok(found)
    }
}

/// One line of JSON. `shown` is `request` with placeholders for its variables.
fn describe(request: &Request, shown: &Request, secrets: &Secrets) -> io::Result<Vec<u8>> {
    let row = Row::of(request);
    let details = row.details.as_deref();
    let url = details
        .and_then(|details| details.url.as_deref())
        .unwrap_or(request.url());
    let url = secrets.hide_credentials(url);
    let mut line = Vec::new();
    let mut object = Object::new(&mut line);
    object.member("line", Some(row.line))?;
    object.member("id", details.and_then(|details| details.id.as_ref()))?;
    object.member("page", Some(row.page).filter(|&page| page > 1))?;
    object.member("method", request.host().map(|_| request.method().as_str()))?;
    object.member("url", Some(url).filter(|url| !url.is_empty()))?;
    if row.original.is_some() {
        object.member("repeated", Some(true))?;
    } else if let Err(error) = request.check() {
        let kind = if row.interrupted {
            "interrupted"
        } else {
            error.kind().as_str()
        };
        let message = error.to_string();
        object.member(
            "error",
            Some(json!({ "kind": kind, "message": secrets.hide(&message) })),
        )?;
    } else {
        let headers = shown.header_map();
        let members = headers.keys().map(|name| {
            let values: Vec<_> = headers
                .get_all(name)
                .iter()
                .map(|value| secrets.hide_credentials(show(name, value)))
                .collect();
            (name.as_str(), values.join(", "))
        });
        object.member(
            "headers",
            (!headers.is_empty()).then(|| members.collect::<serde_json::Value>()),
        )?;
        let body = secrets.hide_credentials(String::from_utf8_lossy(shown.body_bytes()));
        let is_json = headers
            .get("content-type")
            .is_some_and(|kind| kind == "application/json");
        match on_one_line(&body).filter(|_| is_json) {
            Some(json) => object.member("json", Some(json))?,
            None => object.member("body", Some(&body).filter(|body| !body.is_empty()))?,
        }
        if let Some(upload) = shown.data_ref::<Preview>() {
            let description = secrets.hide_credentials(upload.description.to_string());
            object.member(upload.name, on_one_line(&description))?;
        }
        object.member("limit_key", shown.key_str())?;
        let estimate = Bill::of(request).and_then(|bill| bill.estimate);
        object.member("cost", estimate.map(Cost::to_json))?;
        object.member(
            "file",
            details.and_then(|details| Some(secrets.hide(details.file.as_ref()?))),
        )?;
    }
    object.end()?;
    Ok(line)
}

fn show(name: &HeaderName, value: &HeaderValue) -> String {
    let value = String::from_utf8_lossy(value.as_bytes());
    let is_secret = hints_at_credential(name) && name != "idempotency-key";
    let (scheme, rest) = match value.split_once(' ') {
        Some((scheme, _)) if name.as_str().ends_with("authorization") => {
            value.split_at(scheme.len() + 1)
        }
        _ => ("", &*value),
    };
    let is_placeholder = rest == "{{token}}"
        || rest
            .strip_prefix("{{env.")
            .is_some_and(|rest| rest.find("}}") == rest.len().checked_sub(2));
    if is_secret && !is_placeholder {
        format!("{scheme}***")
    } else {
        value.into()
    }
}
