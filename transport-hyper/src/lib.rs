//! HTTP/1.1 and HTTP/2 for reqflow, on hyper, h2 and rustls, with its own pool, on any runtime.
//!
//! A request asks the pool for a connection to its origin. It gets an idle HTTP/1 connection, a
//! stream on an HTTP/2 connection, or leave to open a new one, and waits its turn if it can have
//! none of them. An HTTP/1 connection runs inside the task of the request that holds it. An
//! HTTP/2 connection is shared, so it has a task of its own.
//!
//! With the `io-uring` feature, on Linux, small HTTP/1 requests that are ready together leave in
//! one system call.

mod cache;
mod connect;
mod connection;
mod exchange;
mod failure;
mod habits;
mod io;
mod origin;
mod pool;
mod stake;
mod tcp;
mod transport;

pub use connect::{Resolver, SystemResolver};
pub use transport::HyperTransport;
