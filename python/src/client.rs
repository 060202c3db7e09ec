//! Clients.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use reqflow::job::FileKind;
use reqflow::{Backend, ClientBuilder, Identity, Proxy, TransportConfig, blocking};

use crate::callback::{classifier, retry};
use crate::convert::{
    Any, duration, fold_keywords, header_map, invalid, one_or_many, size, timeout,
};
use crate::fork::ProcessBound;
use crate::limits::Scopes;
use crate::mock::Mock;
use crate::poll::Call;
use crate::response::{Response, split};

/// A client, and the thread that it works on.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Client {
    client: ProcessBound<reqflow::Client>,
    thread: Arc<OnceLock<ThreadId>>,
}

impl Client {
    /// The client, unless this is its own thread, where a wait for it would never end.
    pub(crate) fn for_waiting(&self) -> PyResult<&reqflow::Client> {
        let client = self.client.get()?;
        match self.thread.get() == Some(&thread::current().id()) {
            true => Err(PyRuntimeError::new_err(
                "a callback cannot send with its own client",
            )),
            false => Ok(client),
        }
    }
}

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python<'_>, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let draft = fold_keywords(Some(options), Draft::default(), Draft::with)?;
        let configure = |builder| draft.steps.into_iter().fold(builder, |it, step| step(it));
        let backend = Backend::new().config(draft.wire);
        let client = py.detach(|| blocking::Client::with(backend, configure));
        let client = client.map_err(|error| invalid(format_args!("{error:#}")))?;
        draft.scopes.apply(&client)?;
        let thread = Arc::<OnceLock<ThreadId>>::default();
        client.spawner().spawn(Box::pin({
            let thread = thread.clone();
            async move { _ = thread.set(thread::current().id()) }
        }));
        let client = ProcessBound::new(reqflow::Client::clone(&client));
        Ok(Self { client, thread })
    }

    fn send(&self, request: &Any<'_>) -> PyResult<Call> {
        let client = self.for_waiting()?.clone();
        let request = crate::request::extract(request)?;
        Ok(Call::new(async move {
            client.send(request).await.map(Response)
        }))
    }

    /// The call gives the reply's head and its `Body`.
    fn send_streaming(&self, request: &Any<'_>) -> PyResult<Call> {
        let client = self.for_waiting()?.clone();
        let request = crate::request::extract(request)?;
        Ok(Call::new(async move {
            split(client.send_streaming(request).await?)
        }))
    }

    fn set_limits(&self, limits: &Bound<'_, PyDict>) -> PyResult<()> {
        fold_keywords(Some(limits), Scopes::default(), Scopes::with)?.apply(self.client.get()?)
    }

    /// The stats, as JSON.
    fn stats(&self) -> PyResult<String> {
        serde_json::to_string(&self.client.get()?.stats()).map_err(invalid)
    }
}

type Step = Box<dyn FnOnce(ClientBuilder) -> ClientBuilder + Send>;

/// A client's keywords, so far. There is no builder until the wire's settings are known.
#[derive(Default)]
struct Draft {
    wire: TransportConfig,
    steps: Vec<Step>,
    scopes: Scopes,
}

impl Draft {
    fn with(mut self, keyword: &str, value: &Any<'_>) -> PyResult<Self> {
        match keyword {
            "retries" => self.then(ClientBuilder::retry, retry(value)?),
            "timeout" => self.then(ClientBuilder::timeout, timeout(value)?),
            "patience" => self.then(ClientBuilder::patience, duration(value)?),
            "breaker" => self.then(ClientBuilder::breaker, value.extract()?),
            "max_redirects" => self.then(ClientBuilder::max_redirects, value.extract()?),
            "max_body" => self.then(ClientBuilder::max_body, size(value)?),
            "max_saved_body" => self.then(ClientBuilder::max_sink_body, size(value)?),
            "max_waiting" => self.then(ClientBuilder::max_waiting, value.extract()?),
            "max_wait" => self.then(ClientBuilder::max_wait, duration(value)?),
            "classify" => self.then(ClientBuilder::classify, classifier(value)?),
            "look_ahead" => self.then(
                |builder, (requests, bytes)| builder.look_ahead(requests, bytes),
                value.extract()?,
            ),
            "headers" => {
                let headers = header_map(value)?;
                if headers.len() > headers.keys_len() {
                    return Err(invalid("a client has one value for each header"));
                }
                for (name, value) in &headers {
                    let header = (name.clone(), value.clone());
                    self.then(|builder, (name, value)| builder.header(name, value), header);
                }
            }
            "transport" => {
                let mock = value.cast::<Mock>()?.get().0.clone();
                self.then(|builder, mock| builder.wrap(|_| mock), mock);
            }
            "connect_timeout" => self.wire.connect_timeout = timeout(value)?,
            "max_sockets" => self.wire.max_sockets = value.extract()?,
            "cacert" => self.wire.extra_roots = vec![read(value)?],
            "cert" => {
                let both = || (value.clone(), value.clone());
                let (certificate, key) = value.extract().unwrap_or_else(|_| both());
                let (certificate, key) = (read(&certificate)?, read(&key)?);
                self.wire.identity = Some(Identity { certificate, key });
            }
            "insecure" => self.wire.insecure = value.extract()?,
            "http1_only" => self.wire.http1_only = value.extract()?,
            "proxy" => {
                self.wire.proxy = match value.extract::<String>()? {
                    url if url.is_empty() => Proxy::None,
                    url => Proxy::Url { url, except: None },
                }
            }
            "resolve" => {
                for entry in one_or_many(value)? {
                    let pinned = entry.extract::<&str>()?.parse().map_err(invalid)?;
                    self.wire.resolve.push(pinned);
                }
            }
            _ => self.scopes = self.scopes.with(keyword, value)?,
        }
        Ok(self)
    }

    fn then<T: Send + 'static>(&mut self, set: fn(ClientBuilder, T) -> ClientBuilder, value: T) {
        self.steps
            .push(Box::new(move |builder| set(builder, value)));
    }
}

fn read(path: &Any<'_>) -> PyResult<Vec<u8>> {
    FileKind::Settings
        .read(path.extract::<PathBuf>()?)
        .map_err(invalid)
}
