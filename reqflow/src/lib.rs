//! Sends a great many HTTP requests, as fast as each server allows, and accounts for every one.

mod backend;
pub mod blocking;

pub use reqflow_core::*;
#[cfg(feature = "smol")]
pub use reqflow_runtime_smol::Smol;
#[cfg(feature = "tokio")]
pub use reqflow_runtime_tokio::Tokio;
#[cfg(feature = "hyper")]
pub use reqflow_transport_hyper::HyperTransport;
#[cfg(feature = "isahc")]
pub use reqflow_transport_isahc::IsahcTransport;

pub use backend::{Backend, RuntimeKind, TransportKind};

/// Starts building a [`Client`] on the default [`Backend`].
pub fn builder() -> ClientBuilder {
    Backend::new().builder()
}
