//! One request and its reply, on a connection that is leased from the pool.

pub(crate) mod http1;
pub(crate) mod http2;
mod long;
mod message;
mod upload;

pub(crate) use message::frame;
