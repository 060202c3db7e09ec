//! What the client and a transport tell each other about one exchange.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::Spawner;

/// What the client and a [`Transport`](super::Transport) tell each other about one exchange.
///
/// A transport calls [`connecting`](Self::connecting) before it waits for a connection,
/// [`connected`](Self::connected) if it had to open one, and [`writing`](Self::writing) before the
/// first byte can leave. From that the client knows whether a timeout left the request unsent.
pub struct Exchange {
    spawner: Arc<dyn Spawner>,
    idempotent: bool,
    left_origin: bool,
    data: Option<Arc<dyn Any + Send + Sync>>,
    progress: AtomicU8,
    connected_at: OnceLock<Instant>,
}

// Progress only moves forward: a wrapper's second send cannot unsay that the first one wrote.
const UNREPORTED: u8 = 0;
const CONNECTING: u8 = 1;
const WRITING: u8 = 2;

impl Exchange {
    /// An exchange that no client watches: for testing a transport, or for a request that a
    /// wrapping transport makes on its own account.
    pub fn new(spawner: Arc<dyn Spawner>, idempotent: bool) -> Self {
        Self {
            spawner,
            idempotent,
            left_origin: false,
            data: None,
            progress: AtomicU8::new(UNREPORTED),
            connected_at: OnceLock::new(),
        }
    }

    /// Whether running this request twice would be harmless.
    pub fn is_idempotent(&self) -> bool {
        self.idempotent
    }

    /// Whether a redirect has led away from the origin that the caller named.
    pub fn left_origin(&self) -> bool {
        self.left_origin
    }

    /// The caller's [`data`](crate::Request::data), if it is a `T`.
    pub fn data<T: Any>(&self) -> Option<&T> {
        self.data.as_deref()?.downcast_ref()
    }

    /// The client's runtime, for a transport that needs a clock or a blocking thread.
    pub fn spawner(&self) -> &Arc<dyn Spawner> {
        &self.spawner
    }

    /// Reports that nothing is written yet, and promises to report `writing` before anything is.
    pub fn connecting(&self) {
        self.progress.fetch_max(CONNECTING, Relaxed);
    }

    /// Reports that a new connection was opened for this exchange, handshakes included.
    pub fn connected(&self) {
        self.connected_at.get_or_init(|| self.spawner.now());
    }

    /// Reports that the request may reach the server from now on.
    pub fn writing(&self) {
        self.progress.store(WRITING, Relaxed);
    }

    /// False only if the transport reported `connecting`, and not yet `writing`.
    pub fn may_have_sent(&self) -> bool {
        self.progress.load(Relaxed) != CONNECTING
    }

    /// Readies this exchange for its next request.
    pub(crate) fn begin(
        &mut self,
        idempotent: bool,
        left_origin: bool,
        data: Option<Arc<dyn Any + Send + Sync>>,
    ) {
        (self.idempotent, self.left_origin, self.data) = (idempotent, left_origin, data);
        *self.progress.get_mut() = UNREPORTED;
        self.connected_at.take();
    }

    pub(crate) fn connected_at(&self) -> Option<Instant> {
        self.connected_at.get().copied()
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange")
            .field("idempotent", &self.idempotent)
            .field("left_origin", &self.left_origin)
            .field("may_have_sent", &self.may_have_sent())
            .finish_non_exhaustive()
    }
}
