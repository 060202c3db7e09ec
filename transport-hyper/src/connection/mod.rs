//! Open connections, which know nothing of the pool that keeps them.

mod http1;
mod http2;
mod relay;
mod replay;

pub(crate) use http1::{Http1, Peer, lenient};
pub(crate) use http2::{Capacity, Driver, Http2};
