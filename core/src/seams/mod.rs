//! The seams: traits through which an HTTP client, a runtime and an observer plug in.

#[cfg(feature = "blocking-pool")]
mod blocking_pool;
mod blocking_transport;
mod body;
mod certificates;
mod config;
mod exchange;
mod keep_alive;
mod observer;
mod outgoing;
mod pinned;
mod proxy;
mod request_body;
mod runtime;
#[cfg(feature = "tower")]
mod service;
mod transport;
mod unblock;

#[cfg(feature = "blocking-pool")]
pub use blocking_pool::BlockingPool;
pub use blocking_transport::BlockingTransport;
pub use body::{Body, BodyReader};
pub use certificates::Identity;
pub use config::TransportConfig;
pub use exchange::Exchange;
pub use keep_alive::keep_alive_timeout;
pub use observer::{Attempt, Observer};
pub use pinned::PinnedHost;
pub use proxy::{Proxies, Proxy};
pub use request_body::RequestBody;
pub use runtime::{Dialer, Socket, Spawner, TCP_KEEPALIVE};
#[cfg(feature = "tower")]
pub use service::ServiceTransport;
pub use transport::{Transport, TransportError};

pub(crate) use outgoing::Outgoing;
pub(crate) use unblock::unblock;
