//! The client that the connection and failure options stand for.

use std::num::NonZero;
use std::sync::Arc;

use anyhow::{Result, ensure};
use reqflow::http::{self, HeaderName};
use reqflow::job::FileKind;
use reqflow::{
    Backend, Body, ClientBuilder, Exchange, Identity, Proxy, RequestBody, Response, Retry, Runtime,
    Transport, TransportConfig, TransportError, Verdict, async_trait,
};

use super::ProcessLimits;
use crate::options::{ConnectionOptions, FailureOptions, Options, Statuses};

/// Raises the limit on open files as far as it goes, and reads the certificates.
pub(crate) fn transport_config(options: &Options) -> Result<TransportConfig> {
    // Failing leaves the old limit, which the default cap on sockets then follows.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let wire = &options.connection;
    let read = |path| FileKind::Settings.read(path);
    ensure!(
        wire.key.is_none() || wire.cert.is_some(),
        "--key needs --cert"
    );

    let mut config = TransportConfig::default();
    config.connect_timeout = options
        .failure
        .connect_timeout
        .unwrap_or(config.connect_timeout);
    config.extra_roots = wire.cacert.iter().map(read).collect::<Result<_, _>>()?;
    if let Some(certificate) = &wire.cert {
        config.identity = Some(Identity {
            certificate: read(certificate)?,
            key: read(wire.key.as_ref().unwrap_or(certificate))?,
        });
    }
    config.resolve.clone_from(&wire.resolve);
    config.insecure = wire.insecure;
    config.http1_only = wire.http1_only;
    config.proxy = match wire.proxy.clone() {
        None => Proxy::Environment,
        Some(url) if url.is_empty() => Proxy::None,
        Some(url) => Proxy::Url { url, except: None },
    };
    Ok(config)
}

pub(crate) fn runtime(options: &ConnectionOptions) -> Result<Runtime> {
    let threads = NonZero::new(options.threads.into()).unwrap_or(NonZero::<usize>::MIN);
    Ok(Runtime::new(options.runtime, threads)?)
}

pub(crate) fn client_builder(
    options: &Options,
    backend: Backend,
    limits: &ProcessLimits,
    removed_headers: &[HeaderName],
) -> ClientBuilder {
    let (wire, failure) = (&options.connection, &options.failure);
    let backend = match wire.transport {
        None => backend,
        Some(kind) => backend.transport(kind),
    };
    let mut builder = backend
        .builder()
        .retry(Retry::times(failure.retries))
        .breaker(!failure.no_breaker);
    for (scope, own) in limits.scopes.clone() {
        builder = builder.scope(scope, own);
    }
    if let Some(timeout) = failure.timeout {
        builder = builder.timeout(timeout);
    }
    if let Some(patience) = failure.patience {
        builder = builder.patience(patience);
    }
    if let Some(hops) = wire.max_redirs {
        builder = builder.max_redirects(hops);
    }
    if let Some(size) = wire.max_body {
        builder = builder.max_body(size).max_sink_body(size);
    }
    if failure.accept.is_some() || failure.retry_on.is_some() || failure.pushback_on.is_some() {
        builder = builder.classify(classifier(failure));
    }
    if !removed_headers.is_empty() {
        let names = removed_headers.to_vec();
        builder = builder.wrap(|inner| WithoutHeaders { inner, names });
    }
    builder
}

fn classifier(options: &FailureOptions) -> impl Fn(&Response) -> Option<Verdict> + use<> {
    let has_own_successes = options.accept.is_some();
    let rules: [(Option<Statuses>, _); 3] = [
        (options.pushback_on.clone(), Verdict::Pushback),
        (options.retry_on.clone(), Verdict::Retry),
        (options.accept.clone(), Verdict::Accept),
    ];
    move |response| {
        let status = response.status();
        let rule = rules
            .iter()
            .find(|(codes, _)| codes.as_ref().is_some_and(|codes| codes.contains(status)));
        let otherwise = (has_own_successes && status.is_success()).then_some(Verdict::Fail);
        rule.map(|(_, verdict)| *verdict).or(otherwise)
    }
}

/// Takes off the headers given as `-H Name:`, which the client may have added itself.
struct WithoutHeaders {
    inner: Arc<dyn Transport>,
    names: Vec<HeaderName>,
}

#[async_trait]
impl Transport for WithoutHeaders {
    async fn send(
        &self,
        mut request: http::Request<RequestBody>,
        exchange: &Exchange,
    ) -> Result<http::Response<Body>, TransportError> {
        for name in &self.names {
            request.headers_mut().remove(name);
        }
        self.inner.send(request, exchange).await
    }
}
