//! Typed queries, one kind for each type of page.

use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
enum PageType {
    Article,
    Product,
    JobPosting,
}

/// What to extract from one page. Fields that are not set are not sent.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Query {
    url: String,
    page_type: PageType,
    article_body_raw: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    full_html: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<String>,
    #[serde(skip)]
    extra: Map<String, Value>,
}

impl Query {
    pub(crate) fn article(url: impl Into<String>) -> Self {
        Self::new(url.into(), PageType::Article)
    }

    pub(crate) fn product(url: impl Into<String>) -> Self {
        Self::new(url.into(), PageType::Product)
    }

    pub(crate) fn job_posting(url: impl Into<String>) -> Self {
        Self::new(url.into(), PageType::JobPosting)
    }

    fn new(url: String, page_type: PageType) -> Self {
        Self {
            url,
            page_type,
            article_body_raw: false,
            full_html: None,
            meta: None,
            extra: Map::new(),
        }
    }

    pub(crate) fn article_body_raw(mut self, wanted: bool) -> Self {
        self.article_body_raw = wanted;
        self
    }

    pub(crate) fn full_html(mut self, wanted: bool) -> Self {
        self.full_html = Some(wanted);
        self
    }

    /// Text of the caller's own, which the service echoes.
    pub(crate) fn meta(mut self, meta: impl Into<String>) -> Self {
        self.meta = Some(meta.into());
        self
    }

    /// Sends any field, in place of a typed one of the same name.
    pub(crate) fn extra(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.extra.insert(name.into(), value.into());
        self
    }

    /// The query as it is sent.
    pub(crate) fn to_json(&self) -> Value {
        let mut json = serde_json::json!(self);
        for (name, value) in &self.extra {
            json[name] = value.clone();
        }
        json
    }
}
