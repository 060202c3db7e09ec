//! Which requests a part of a mock's script answers.

use bytes::Bytes;
use http::Method;
use serde::Serialize;
use serde_json::Value;

use super::Sent;

/// Which requests a part of a [`Mock`](super::Mock)'s script answers.
///
/// Of the routes that match, the one with the longest prefix wins, then one that asks for a body,
/// then one that asks for a method, then the last.
///
/// ```
/// use reqflow_core::testing::{Mock, Reply, Route, Sim};
/// use reqflow_core::{Method, Request};
/// use serde_json::json;
///
/// let create = Route::new("https://api.test/users").method(Method::POST);
/// let mock = Mock::new()
///     .on(create.clone().json(&json!({ "name": "" })), [Reply::status(422)])
///     .on(create, [Reply::status(201)]);
///
/// let sim = Sim::new();
/// let user = |name| Request::post("https://api.test/users").json(&json!({ "name": name }));
/// let outcomes = sim.run(sim.client(&mock).batch([user(""), user("Ann")]).all());
/// assert_eq!(outcomes[0].response().unwrap().status(), 422);
/// assert_eq!(outcomes[1].response().unwrap().status(), 201);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Route {
    prefix: String,
    method: Option<Method>,
    body: Option<Content>,
}

#[derive(Clone, Debug)]
enum Content {
    Bytes(Bytes),
    Json(Value),
}

impl Route {
    /// The requests whose URLs start with `prefix`, in whole segments.
    pub fn new(prefix: impl Into<String>) -> Self {
        Self {
            prefix: prefix.into(),
            method: None,
            body: None,
        }
    }

    /// Only those with this method.
    pub fn method(mut self, method: Method) -> Self {
        self.method = Some(method);
        self
    }

    /// Only those with exactly this body.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = Some(Content::Bytes(body.into()));
        self
    }

    /// Only those whose body is this JSON, whatever its spacing and the order of its keys.
    ///
    /// # Panics
    ///
    /// If JSON cannot hold `value`.
    pub fn json(mut self, value: &(impl Serialize + ?Sized)) -> Self {
        // By way of text, as a request's body goes, which decides what an `f32` becomes.
        let value = serde_json::to_vec(value).and_then(|text| serde_json::from_slice(&text));
        self.body = Some(Content::Json(value.expect("a value that JSON can hold")));
        self
    }

    pub(super) fn matches(&self, sent: &Sent) -> bool {
        is_under(&sent.url, &self.prefix)
            && self
                .method
                .as_ref()
                .is_none_or(|method| *method == sent.method)
            && self.body.as_ref().is_none_or(|body| match body {
                Content::Bytes(bytes) => *bytes == sent.body,
                Content::Json(value) => {
                    serde_json::from_slice(&sent.body).is_ok_and(|sent: Value| sent == *value)
                }
            })
    }

    pub(super) fn precedence(&self) -> impl Ord + use<> {
        (
            self.prefix.len(),
            self.body.is_some(),
            self.method.is_some(),
        )
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Route {
    fn from(prefix: &T) -> Self {
        Self::new(prefix.as_ref())
    }
}

/// Whether `url` starts with `prefix`, and that does not end in the middle of a segment.
fn is_under(url: &str, prefix: &str) -> bool {
    url.strip_prefix(prefix).is_some_and(|rest| {
        !prefix.contains("://")
            || prefix.ends_with(['/', '?', '&', '='])
            || rest.is_empty()
            || rest.starts_with(['/', '?', '&'])
    })
}
