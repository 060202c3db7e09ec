//! Choosing a transport and a runtime among the enabled features.

use std::fmt;
use std::sync::Arc;

use reqflow_core::{
    Client, ClientBuilder, Dialer, Error, ErrorKind, Spawner, Transport, TransportConfig,
};

/// The transport and runtime that a client is built on, and the settings of the wire.
///
/// Unless told otherwise it takes hyper if that feature is on, else isahc; and tokio if the
/// caller is running on it, else smol.
///
/// ```
/// use reqflow::{Backend, TransportConfig, TransportKind};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let mut config = TransportConfig::default();
/// config.http1_only = true;
/// let backend = Backend::new().transport(TransportKind::Hyper);
/// assert!(backend.clone().config(config.clone()).builder().build().is_ok());
///
/// // A mistake in the settings is reported when the client is built.
/// config.extra_roots.push(b"not a certificate".into());
/// let error = backend.config(config).builder().build().unwrap_err();
/// assert_eq!(error.to_string(), "cannot use a root certificate: it holds no PEM certificate");
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Backend {
    transport: Option<TransportKind>,
    runtime: RuntimeChoice,
    config: TransportConfig,
}

/// The transports that come with reqflow. Each needs the feature of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransportKind {
    /// hyper and rustls, with reqflow's own pool.
    Hyper,
    /// libcurl.
    Isahc,
}

/// The runtimes that come with reqflow. Each needs the feature of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuntimeKind {
    /// The tokio runtime that the caller is running on.
    Tokio,
    /// smol's global executor.
    Smol,
}

#[derive(Clone, Default)]
enum RuntimeChoice {
    #[default]
    Detect,
    Named(RuntimeKind),
    Given(Arc<dyn SpawnAndDial>),
}

trait SpawnAndDial: Spawner + Dialer {}

impl<T: Spawner + Dialer> SpawnAndDial for T {}

impl Backend {
    /// The default transport and runtime, with default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the transport.
    pub fn transport(mut self, kind: TransportKind) -> Self {
        self.transport = Some(kind);
        self
    }

    /// Names the runtime.
    pub fn runtime(mut self, kind: RuntimeKind) -> Self {
        self.runtime = RuntimeChoice::Named(kind);
        self
    }

    /// Runs on this very runtime: a handle to another tokio runtime, an executor of your own.
    pub fn run_on(mut self, runtime: impl Spawner + Dialer) -> Self {
        self.runtime = RuntimeChoice::Given(Arc::new(runtime));
        self
    }

    /// Sets the connect timeout, the socket cap, TLS and the proxy.
    pub fn config(mut self, config: TransportConfig) -> Self {
        self.config = config;
        self
    }

    /// Goes on to the client's own settings. If this backend cannot be had, `build` says why.
    pub fn builder(self) -> ClientBuilder {
        let builder = self
            .start_runtime()
            .and_then(|runtime| Ok(Client::builder(self.start_transport(&runtime)?, runtime)));
        builder.unwrap_or_else(ClientBuilder::failed)
    }

    pub(crate) fn was_given_runtime(&self) -> bool {
        matches!(self.runtime, RuntimeChoice::Given(_))
    }

    pub(crate) fn named_runtime(&self) -> Option<RuntimeKind> {
        match self.runtime {
            RuntimeChoice::Named(kind) => Some(kind),
            RuntimeChoice::Given(_) | RuntimeChoice::Detect => None,
        }
    }

    fn start_runtime(&self) -> Result<Arc<dyn SpawnAndDial>, Error> {
        match &self.runtime {
            RuntimeChoice::Given(runtime) => Ok(runtime.clone()),
            RuntimeChoice::Named(RuntimeKind::Tokio) => tokio(),
            RuntimeChoice::Named(RuntimeKind::Smol) => smol(),
            RuntimeChoice::Detect if cfg!(feature = "smol") => tokio().or_else(|_| smol()),
            RuntimeChoice::Detect => tokio(),
        }
    }

    #[cfg_attr(not(feature = "hyper"), expect(unused_variables))]
    fn start_transport(
        &self,
        runtime: &Arc<dyn SpawnAndDial>,
    ) -> Result<Arc<dyn Transport>, Error> {
        let only_isahc = cfg!(all(feature = "isahc", not(feature = "hyper")));
        match self.transport.unwrap_or(if only_isahc {
            TransportKind::Isahc
        } else {
            TransportKind::Hyper
        }) {
            TransportKind::Hyper => cfg_select! {
                feature = "hyper" => Ok(Arc::new(crate::HyperTransport::new(runtime.clone(), &self.config)?)),
                _ => Err(not_enabled("hyper")),
            },
            TransportKind::Isahc => cfg_select! {
                feature = "isahc" => Ok(Arc::new(crate::IsahcTransport::new(&self.config)?)),
                _ => Err(not_enabled("isahc")),
            },
        }
    }
}

fn tokio() -> Result<Arc<dyn SpawnAndDial>, Error> {
    cfg_select! {
        feature = "tokio" => match crate::Tokio::try_current() {
            Some(tokio) => Ok(Arc::new(tokio)),
            None => Err(Error::new(
                ErrorKind::InvalidRequest,
                "no tokio runtime is running here; build the client inside one, \
                 or use reqflow::blocking::Client",
            )),
        },
        _ => Err(not_enabled("tokio")),
    }
}

fn smol() -> Result<Arc<dyn SpawnAndDial>, Error> {
    cfg_select! {
        feature = "smol" => Ok(Arc::new(crate::Smol::new())),
        _ => Err(not_enabled("smol")),
    }
}

#[allow(dead_code, reason = "with every feature on, nothing can be missing")]
pub(crate) fn not_enabled(feature: &str) -> Error {
    let message =
        format!("this build of reqflow has no {feature}; turn on its \"{feature}\" feature");
    Error::new(ErrorKind::InvalidRequest, message)
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backend")
            .field("transport", &self.transport)
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
