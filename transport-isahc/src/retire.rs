//! Keeps requests off an HTTP/2 connection that has gone silent.
//!
//! Giving up on a stream leaves its connection in libcurl's pool, and nothing can take it out.
//! But libcurl reuses a connection only for a transfer with the same TLS settings. So each origin
//! has a generation, passed as the password of a key that has none. Once it moves on, transfers in
//! flight finish where they are, and new ones open new connections.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use curl::easy::Easy2;
use reqflow_core::http::uri::{Scheme, Uri};

use crate::transfer::Transfer;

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

    /// Confines a transfer to the connections of its origin's present generation.
    pub(crate) fn stamp(&self, easy: &mut Easy2<Transfer>) -> Result<(), curl::Error> {
        let Some(origin) = &mut easy.get_mut().origin else {
            return Ok(());
        };
        let generation = self.0[origin.slot];
        origin.generation = generation;
        easy.key_password(&generation.to_string())
    }

    /// Retires the connections that `transfer` could have used, unless that is done already.
    pub(crate) fn retire(&mut self, transfer: &Transfer) {
        if let Some(Origin { slot, generation }) = transfer.origin {
            self.0[slot] = self.0[slot].max(generation + 1);
        }
    }
}
