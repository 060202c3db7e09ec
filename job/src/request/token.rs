//! Putting the current token in a request as it leaves, and noticing that it has gone stale.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqflow_core::http::{self, HeaderValue};
use reqflow_core::{
    Body, Client, Exchange, Request, RequestBody, StatusCode, Transport, TransportError, Verdict,
    async_trait,
};

use super::escape::Escape;
use crate::secrets::Token;

/// A marker is followed by the place in this list of the escape that its token needs.
const ESCAPES: [Escape; 4] = [
    Escape::Verbatim,
    Escape::Component,
    Escape::JsonString,
    Escape::Xml,
];

/// How often one request goes again because its token was stale.
const MAX_RESENDS: u32 = 5;

/// What stands for the token where it needs `escape`.
pub(super) fn marker(token: &Token, escape: Escape) -> Result<String> {
    match (ESCAPES.iter().position(|&known| known == escape), escape) {
        (Some(index), _) => Ok(format!("{}{index}", token.marker())),
        (_, Escape::Path) => marker(token, Escape::Component),
        (_, Escape::JsonValue) => Ok(format!("\"{}\"", marker(token, Escape::JsonString)?)),
        _ => bail!("{{{{token}}}} belongs in a header, a URL's path or query, or a body"),
    }
}

/// How a request has fared with its tokens.
#[derive(Default)]
pub(crate) struct TokenUse {
    is_stale: AtomicBool,
    resends: AtomicU32,
}

impl TokenUse {
    /// Keeps the client from taking a stale token's 401 for a denial.
    pub(super) fn attach(request: Request) -> Request {
        let usage = Arc::<Self>::default();
        let request = request.data(usage.clone());
        request.classify(move |_| usage.verdict())
    }

    pub(crate) fn verdict(&self) -> Option<Verdict> {
        self.is_stale.load(Relaxed).then_some(Verdict::Reject)
    }

    /// Whether the request's latest reply was a 401 that a newer token may mend.
    pub(crate) fn was_stale(request: &Request) -> bool {
        let usage = request.data_ref::<Arc<Self>>();
        usage.is_some_and(|usage| usage.is_stale.load(Relaxed))
    }
}

/// `client`, with the current token in the place of each marker.
pub(crate) fn with_token(client: &Client, token: Arc<Token>) -> Client {
    client.layer(|inner| TokenLayer { inner, token })
}

struct TokenLayer {
    inner: Arc<dyn Transport>,
    token: Arc<Token>,
}

#[async_trait]
impl Transport for TokenLayer {
    async fn send(
        &self,
        mut request: http::Request<RequestBody>,
        exchange: &Exchange,
    ) -> Result<http::Response<Body>, TransportError> {
        let usage = exchange.data::<Arc<TokenUse>>();
        usage.inspect(|usage| usage.is_stale.store(false, Relaxed));
        let Some(usage) = usage.filter(|_| !exchange.left_origin()) else {
            return self.inner.send(request, exchange).await;
        };
        let (token, generation) = self.token.current();
        self.fill(&mut request, &token);
        let reply = self.inner.send(request, exchange).await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            // One that was denied a new token too is no reason to fetch another.
            let resends = usage.resends.fetch_add(1, Relaxed);
            let is_stale = resends < MAX_RESENDS && self.token.is_stale(generation, resends == 0);
            usage.is_stale.store(is_stale, Relaxed);
        } else {
            self.token.accepted(generation);
            usage.resends.store(0, Relaxed);
        }
        Ok(reply)
    }
}

impl TokenLayer {
    fn fill(&self, request: &mut http::Request<RequestBody>, token: &str) {
        let fill = |bytes: &[u8]| self.filled(str::from_utf8(bytes).ok()?, token);
        let in_basic = |value: &[u8]| {
            let pair = BASE64_STANDARD.decode(value.strip_prefix(b"Basic ")?);
            let pair = BASE64_STANDARD.encode(fill(&pair.ok()?)?);
            self.token.add_encoding(&pair);
            Some(format!("Basic {pair}"))
        };
        for value in request.headers_mut().values_mut() {
            let filled = fill(value.as_bytes()).or_else(|| in_basic(value.as_bytes()));
            if let Some(Ok(filled)) = filled.map(|text| HeaderValue::try_from(text.into_bytes())) {
                *value = filled;
                value.set_sensitive(true);
            }
        }
        if let Some(Ok(uri)) = fill(request.uri().to_string().as_bytes()).map(TryInto::try_into) {
            *request.uri_mut() = uri;
        }
        if let Some(body) = request.body().as_bytes().and_then(|body| fill(body)) {
            *request.body_mut() = reqflow_core::Bytes::from(body).into();
        }
    }

    /// `text` with the token for each marker, if it has any.
    fn filled(&self, text: &str, token: &str) -> Option<String> {
        let marker = self.token.marker();
        let mut text = text.contains(marker).then(|| text.to_owned())?;
        for (index, escape) in ESCAPES.into_iter().enumerate() {
            let mut escaped = String::new();
            escape.write(token, &mut escaped).ok()?;
            text = text.replace(&format!("{marker}{index}"), &escaped);
        }
        Some(text)
    }
}
