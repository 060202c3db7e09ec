//! Sends a great many HTTP requests, as fast as each server allows, and accounts for every one.
//!
//! ```
//! # use reqflow::testing::{Mock, Reply};
//! use reqflow::{Limits, Rate, StreamExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), reqflow::Error> {
//! # let mock = Mock::new().on("https://", [Reply::ok("hello")]);
//! let client = reqflow::builder()
//!     .per_host(Limits::new().concurrency(8).rate(Rate::per_minute(600)))
//! #   .wrap(|_| mock)
//!     .build()?;
//!
//! let mut outcomes = client.batch(["https://example.com/", "not a URL"]).stream();
//! while let Some(outcome) = outcomes.next().await {
//!     match outcome.result {
//!         Ok(reply) => println!("{} {}", reply.status(), reply.url()),
//!         Err(error) => println!("{}: {error}", outcome.request.url()),
//!     }
//! }
//! assert_eq!((client.stats().succeeded, client.stats().failed), (1, 1));
//! # Ok(()) }
//! ```
//!
//! Start with [`builder`], [`Client`] and [`Batch`], or with [`blocking`] if the program has no
//! async runtime. [`Bulk`] packs many items into each request, and [`Throttle`] puts the same
//! limits around any function.
//!
//! | feature | adds |
//! |---|---|
//! | `hyper` (default), `isahc` | a transport: hyper with rustls, or libcurl |
//! | `tokio` (default), `smol` | a runtime |
//! | `io-uring` | for hyper on Linux, fewer system calls when many small requests are in flight |
//! | `job` | `job::Job`: rows in and one record for each out, resumed after any crash |
//! | `testing` | `testing::Mock` and `testing::Sim`, for tests with no socket and no real clock |
//! | `tower` | [`Client`] as a `Service`, and `ServiceTransport` to send through any HTTP `Service` |
//!
//! With several on, a [`Backend`] names the pair.

mod backend;
pub mod blocking;
mod runtime;

pub use reqflow_core::*;
#[cfg(feature = "job")]
pub use reqflow_job as job;
#[cfg(feature = "smol")]
pub use reqflow_runtime_smol::Smol;
#[cfg(feature = "tokio")]
pub use reqflow_runtime_tokio::Tokio;
#[cfg(feature = "hyper")]
pub use reqflow_transport_hyper::HyperTransport;
#[cfg(feature = "isahc")]
pub use reqflow_transport_isahc::IsahcTransport;

pub use backend::{Backend, RuntimeKind, TransportKind};
pub use runtime::Runtime;

/// Starts building a [`Client`] on the default [`Backend`].
pub fn builder() -> ClientBuilder {
    Backend::new().builder()
}
