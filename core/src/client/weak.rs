//! A handle to a client that does not keep it alive.

use std::fmt;
use std::sync::{Arc, Weak};

use super::{Client, Layer};

/// A handle to a [`Client`] that does not keep it alive.
///
/// A client owns its observers, classifiers and wrapping transports. One of those that held a
/// `Client` would keep it alive for ever, so it holds this instead.
///
/// ```
/// use std::sync::{Arc, OnceLock};
/// use reqflow_core::{Limits, Observer, Outcome, Scope, WeakClient};
///
/// #[derive(Default)]
/// struct Brake(OnceLock<WeakClient>);
///
/// impl Observer for Brake {
///     fn outcome(&self, outcome: &Outcome) {
///         let client = self.0.get().and_then(WeakClient::upgrade);
///         if let (Some(client), Err(_)) = (client, &outcome.result) {
///             let _ = client.set_limits(Scope::Client, Limits::new().concurrency(1));
///         }
///     }
/// }
///
/// # use reqflow_core::testing::{Mock, Sim};
/// # let builder = Sim::new().builder(&Mock::new());
/// let brake = Arc::new(Brake::default());
/// let client = builder.observe(brake.clone()).build()?;
/// brake.0.get_or_init(|| client.downgrade());
///
/// drop(client);
/// assert!(brake.0.get().and_then(WeakClient::upgrade).is_none());
/// # Ok::<(), reqflow_core::Error>(())
/// ```
#[derive(Clone)]
pub struct WeakClient(Weak<Layer>);

impl Client {
    /// A handle that does not keep this client alive.
    pub fn downgrade(&self) -> WeakClient {
        WeakClient(Arc::downgrade(&self.0))
    }
}

impl WeakClient {
    /// The client, unless its last clone and the last of its batches have been dropped.
    pub fn upgrade(&self) -> Option<Client> {
        self.0.upgrade().map(Client)
    }
}

impl fmt::Debug for WeakClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WeakClient").finish_non_exhaustive()
    }
}
