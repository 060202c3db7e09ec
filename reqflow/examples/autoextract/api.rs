//! The protocol, as a `BulkEndpoint`.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use reqflow::{
    Answer, Answers, BoxError, BulkEndpoint, Error, ErrorKind, Request, Response, Retry, Verdict,
};
use serde_json::Value;

use crate::query::Query;

const MOST_QUERIES: usize = 100;
const TIMEOUT: Duration = Duration::from_secs(660);
const RETRY_FOR: Duration = Duration::from_secs(15 * 60);
const USUAL_WAIT: Duration = Duration::from_secs(300);

static OCCUPIED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)domain .+ is occupied, please retry in (.*) seconds").expect("a valid pattern")
});

static TRANSIENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        "(?i)query timed out",
        "|Downloader error: (No response|http50|50|GlobalTimeoutError|ConnectionResetByPeer)",
        "|Proxy error: (banned|internal_error|nxdomain|timeout|ssl_tunnel_error|msgtimeout",
        "|econnrefused|connect_timeout)",
    ))
    .expect("a valid pattern")
});

pub(crate) struct AutoExtract {
    pub(crate) endpoint: String,
    pub(crate) key: String,
    pub(crate) queries_per_request: usize,
}

impl BulkEndpoint for AutoExtract {
    type Item = Query;
    /// The URL and the page type. The echo of a query may gain fields, so it cannot be the id.
    type Id = (String, String);
    /// What was extracted.
    type Value = Value;

    fn pack_size(&self) -> usize {
        self.queries_per_request.min(MOST_QUERIES)
    }

    fn check(&self, query: &Query) -> Result<(), Error> {
        let why = "a query's url and pageType must be text";
        let id = self.id(query).map(drop);
        id.ok_or_else(|| Error::new(ErrorKind::InvalidRequest, why))
    }

    fn id(&self, query: &Query) -> Option<Self::Id> {
        id_of(&query.to_json())
    }

    fn pack(&self, queries: &[&Query]) -> Request {
        let queries: Vec<_> = queries.iter().map(|query| query.to_json()).collect();
        // About a quarter of an hour of waits; the deadline leaves the last attempt its time.
        let retry = Retry::times(45).backoff(Duration::from_millis(250), Duration::from_secs(30));
        Request::post(&self.endpoint)
            .basic_auth(&self.key, "")
            .json(&queries)
            .idempotent(true)
            .timeout(TIMEOUT)
            .deadline(RETRY_FOR + TIMEOUT)
            .retry(retry)
            .classify(|reply| reply.status().is_server_error().then_some(Verdict::Retry))
    }

    fn unpack(&self, reply: &Response) -> Result<Answers<Self::Id, Value>, BoxError> {
        let Value::Array(elements) = reply.json()? else {
            return Err("the reply is not an array".into());
        };
        let answers = elements.into_iter().filter_map(|element| {
            let id = id_of(&element["query"]["userQuery"])?;
            let answer = read(element, &id.1);
            Some((id, answer))
        });
        Ok(Answers::ById(answers.collect()))
    }
}

fn id_of(query: &Value) -> Option<(String, String)> {
    let text = |field| query.get(field)?.as_str().map(String::from);
    Some((text("url")?, text("pageType")?))
}

fn read(mut element: Value, page_type: &str) -> Answer<Value> {
    let Some(error) = element["error"].as_str() else {
        return match element.get_mut(page_type) {
            Some(page) => Answer::Done(page.take()),
            None => Answer::Fail(format!("the answer has no {page_type} and no error").into()),
        };
    };
    if let Some(found) = OCCUPIED.captures(error) {
        let wait = found[1].parse().ok();
        let wait = wait.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Answer::RetryAfter(wait.unwrap_or(USUAL_WAIT), error.into())
    } else if TRANSIENT.is_match(error) {
        Answer::Retry(error.into())
    } else {
        Answer::Fail(error.into())
    }
}
