//! What the client and a transport tell each other about one exchange.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_channel::oneshot;
use futures_util::future::join_all;
use parking_lot::Mutex;

use super::Spawner;
use crate::values::{Data, Request};

/// What the client and a [`Transport`](super::Transport) tell each other about one exchange.
///
/// A transport calls [`connecting`](Self::connecting) before it waits for a connection,
/// [`connected`](Self::connected) if it had to open one, and [`writing`](Self::writing) before the
/// first byte can leave. From that the client knows whether a timeout left the request unsent.
pub struct Exchange {
    spawner: Arc<dyn Spawner>,
    idempotent: bool,
    left_origin: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) is_rated: bool,
    data: Data,
    progress: AtomicU8,
    connected_at: OnceLock<Instant>,
    holds: Mutex<Vec<oneshot::Receiver<()>>>,
}

// Progress only moves forward: a wrapper's second send cannot unsay that the first one wrote.
const UNREPORTED: u8 = 0;
const CONNECTING: u8 = 1;
const HANDED_OVER: u8 = 2;
const WRITING: u8 = 3;

impl Exchange {
    /// An exchange that no client watches: for testing a transport, or for a request that a
    /// wrapping transport makes on its own account.
    pub fn new(spawner: Arc<dyn Spawner>, idempotent: bool) -> Self {
        Self {
            spawner,
            idempotent,
            left_origin: false,
            timeout: None,
            is_rated: false,
            data: Data::default(),
            progress: AtomicU8::new(UNREPORTED),
            connected_at: OnceLock::new(),
            holds: Mutex::default(),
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

    /// The longest that the client waits on a silent server before it drops the exchange. An HTTP
    /// client that cannot be stopped that way needs a limit of its own, a little longer.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Whether a rate counts this request, and so waits to hear of its [`writing`](Self::writing).
    pub fn is_rated(&self) -> bool {
        self.is_rated
    }

    /// The caller's [`data`](crate::Request::data) of type `T`.
    pub fn data<T: Any>(&self) -> Option<&T> {
        self.data.get()
    }

    /// The client's runtime, for a transport that needs a clock or a blocking thread.
    pub fn spawner(&self) -> &Arc<dyn Spawner> {
        &self.spawner
    }

    /// Reports that nothing is written yet, and promises another report before anything is.
    pub fn connecting(&self) {
        self.progress.fetch_max(CONNECTING, Relaxed);
    }

    /// Reports that a new connection was opened for this exchange, handshakes included.
    pub fn connected(&self) {
        self.connected_at.get_or_init(|| self.spawner.now());
    }

    /// Reports that the request may reach the server at a moment that the transport will not see.
    ///
    /// It counts in every window of its rates until the transport reports `writing`, once it knows
    /// that this moment has passed, or until the attempt ends.
    pub fn handed_over(&self) {
        self.progress.fetch_max(HANDED_OVER, Relaxed);
    }

    /// Reports that the request may reach the server from now on. Rates count it as sent now.
    pub fn writing(&self) {
        self.progress.store(WRITING, Relaxed);
    }

    /// False only if the transport reported `connecting`, and nothing since.
    pub fn may_have_sent(&self) -> bool {
        self.progress.load(Relaxed) != CONNECTING
    }

    /// Whether the moment at which rates count the request has come.
    pub(crate) fn is_written(&self) -> bool {
        matches!(self.progress.load(Relaxed), UNREPORTED | WRITING)
    }

    /// Readies this exchange for its next request.
    pub(crate) fn begin(&mut self, request: &Request, idempotent: bool, left_origin: bool) {
        (self.idempotent, self.left_origin) = (idempotent, left_origin);
        self.data = request.shared_data();
        *self.progress.get_mut() = UNREPORTED;
        self.connected_at.take();
    }

    /// Lets go of the caller's data, which must not outlive its request.
    pub(crate) fn end(&mut self) {
        self.data = Data::default();
    }

    /// Keeps the attempt's slots taken until the result is dropped, for work that outlives it.
    pub(crate) fn hold_slots(&self) -> impl Send + use<> {
        let (hold, released) = oneshot::channel();
        self.holds.lock().push(released);
        hold
    }

    /// Completes once the slots are no longer held. `None` if they are not held now.
    pub(crate) fn take_holds(&mut self) -> Option<impl Future + Send + use<>> {
        let holds = self.holds.get_mut();
        holds.retain_mut(|released| released.try_recv().is_ok());
        (!holds.is_empty()).then(|| join_all(std::mem::take(holds)))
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
