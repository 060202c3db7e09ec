//! Using the memory of large bodies again, once their callers have dropped them.
//!
//! An allocator gives such memory back to the system, and touching new pages costs more than
//! receiving the bytes that fill them.

use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::Mutex;

use crate::seams::Spawner;

/// The least that is worth keeping.
const LARGE: usize = 16 << 10;
/// The most that is kept.
const MAX_KEPT: usize = 128 << 20;
const LINGER: Duration = Duration::from_secs(1);

/// Finds a client's [`BufferPool`], which is freed at the first moment after [`LINGER`] at which no
/// large body is being read.
#[derive(Default)]
pub(in crate::engine) struct SharedBufferPool(Mutex<Weak<BufferPool>>);

#[derive(Default)]
pub(super) struct BufferPool(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    buffers: Vec<Vec<u8>>,
    /// Their capacity together.
    bytes: usize,
}

/// A body whose buffer goes back to the pool, if that still exists by then.
struct Lent {
    buffer: Vec<u8>,
    home: Weak<BufferPool>,
}

impl SharedBufferPool {
    /// The pool, if a body of `size` bytes has a use for it.
    pub(super) fn for_size(&self, size: usize, spawner: &dyn Spawner) -> Option<Arc<BufferPool>> {
        if size < LARGE {
            return None;
        }
        let mut shared = self.0.lock();
        shared.upgrade().or_else(|| {
            let pool = Arc::<BufferPool>::default();
            *shared = Arc::downgrade(&pool);
            let (held, pause) = (pool.clone(), spawner.sleep_until(spawner.now() + LINGER));
            spawner.spawn(Box::pin(pause.map(|()| drop(held))));
            Some(pool)
        })
    }
}

impl BufferPool {
    /// An empty buffer whose capacity is one of `sizes`: the largest, if it is new.
    pub(super) fn take(&self, sizes: RangeInclusive<usize>) -> Vec<u8> {
        let (least, most) = sizes.into_inner();
        let mut kept = self.0.lock();
        let mut latest = kept.buffers.pop().unwrap_or_default();
        kept.bytes -= latest.capacity();
        drop(kept);
        if latest.capacity() < least {
            return Vec::with_capacity(most);
        }
        latest.shrink_to(most);
        latest
    }

    pub(super) fn lend(self: &Arc<Self>, buffer: Vec<u8>) -> Bytes {
        let home = Arc::downgrade(self);
        Bytes::from_owner(Lent { buffer, home })
    }

    fn keep(&self, mut buffer: Vec<u8>) {
        buffer.clear();
        let mut kept = self.0.lock();
        if kept.bytes + buffer.capacity() <= MAX_KEPT {
            kept.bytes += buffer.capacity();
            kept.buffers.push(buffer);
        }
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(home) = self.home.upgrade() {
            home.keep(std::mem::take(&mut self.buffer));
        }
    }
}
