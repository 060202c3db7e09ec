//! Keeps requests off an HTTP/2 connection that has gone silent.
//!
//! Giving up on a stream leaves its connection in libcurl's pool, and nothing can take it out.
//! But libcurl reuses a connection only for a transfer with the same TLS settings. So each origin
//! has a generation, passed as the password of a key that has none. Once it moves on, transfers in
//! flight finish where they are, and new ones open new connections.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use reqflow_core::http::uri::{Scheme, Uri};

/// Origins share this many generations, which bounds memory. A collision costs a handshake.
const SLOTS: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Origin {
    slot: usize,
    generation: u64,
}

impl Origin {
    /// The same for equal origins, and seldom for others.
    pub(crate) fn slot(self) -> usize {
        self.slot
    }

    pub(crate) fn of(uri: &Uri) -> Option<Self> {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        (uri.scheme() == Some(&Scheme::HTTPS)).then(|| Self {
            slot: hasher.hash_one(uri.authority()) as usize % SLOTS,
            generation: 0,
        })
    }
}

pub(crate) struct Generations(Vec<u64>);

impl Generations {
    pub(crate) fn new() -> Self {
        Self(vec![0; SLOTS])
    }

    /// Moves a transfer's origin to the present generation, and returns that generation's password.
    pub(crate) fn stamp(&self, origin: &mut Origin) -> String {
        origin.generation = self.0[origin.slot];
        origin.generation.to_string()
    }

    /// Retires the connections that a transfer could have used, unless that is done already.
    pub(crate) fn retire(&mut self, Origin { slot, generation }: Origin) {
        self.0[slot] = self.0[slot].max(generation + 1);
    }
}
