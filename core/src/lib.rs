//! The part of reqflow that knows no runtime and no HTTP client.
//!
//! Applications use the `reqflow` crate, which adds both. Depend on this one to write a library
//! that leaves that choice to its users, and takes a [`Client`] from them; or to plug in a
//! [`Transport`] or a [`Spawner`] of your own.
//!
//! - [`Request`], [`Response`], [`Outcome`] and [`Error`] are what goes in and comes out.
//! - [`Client`] sends one request, or a [`Batch`] of any number, within its [`Limits`].
//! - [`Bulk`] packs many items into each request, for APIs that take them so.
//!
//! No feature is on by default, and only `zstd` compiles C. The `reqflow` crate turns on `full`.
//!
//! | feature | adds | without it |
//! |---|---|---|
//! | `gzip`, `brotli`, `zstd` | that coding, and its name in `Accept-Encoding`; each brings gzip and deflate | a body in that coding comes as it is, with its `Content-Encoding` |
//! | `charset` | text in any encoding that a reply declares | text must be UTF-8 |
//! | `cookies` | cookies that a redirect sets go to its later hops | only the caller's `Cookie` is sent |
//! | `tracing` | a span and an event for each attempt | |
//! | `latency` | the distributions of times in [`Stats`] | |
//! | `request-log` | `RequestLog`, a line on disk for each attempt | |
//! | `file-sink` | `FileSink`, which saves a body as a file | |
//! | `throttle` | `Throttle`, the same limits around any function | |
//! | `blocking-pool` | `BlockingPool` and `Batch::parse_blocking` | |
//! | `full` | all of the above | |
//! | `tower` | `Client` as a `Service`, and `ServiceTransport` | |
//! | `testing` | a scripted transport and a virtual clock, for unit tests | |

// The layers, lowest first. Each uses only those above it.
mod values;

mod seams;

mod observers;
mod policy;

mod engine;

pub mod handoff;
#[cfg(feature = "throttle")]
mod throttle;

mod client;

mod batch;

mod bulk;

#[cfg(feature = "testing")]
pub mod testing;

pub use async_trait::async_trait;
pub use bytes::{BufMut, Bytes};
pub use futures_util::future::BoxFuture;
pub use futures_util::stream::{Stream, StreamExt};
pub use http::{self, Method, StatusCode};

pub use batch::{Batch, BatchHandle, FallbackBatch, Outcomes};
pub use bulk::{Answer, Answers, Bulk, BulkEndpoint, BulkHandle, ItemOutcome, ItemOutcomes};
pub use client::{Client, ClientBuilder, Pages, StreamingResponse, WeakClient};
#[cfg(feature = "latency")]
pub use observers::Latency;
pub use observers::{HostStats, Stats};
#[cfg(feature = "request-log")]
pub use observers::{RequestLog, RequestLogBuilder};
pub use seams::*;
#[cfg(feature = "throttle")]
pub use throttle::{Permit, Throttle};
pub use values::*;
