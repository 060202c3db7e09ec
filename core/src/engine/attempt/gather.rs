//! Reading a body that arrives in pieces into memory, no faster than the budget allows.

use std::future::poll_fn;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::future::{Either, select};

use super::buffer_pool::BufferPool;
use super::receive::{NO_END, within};
use super::{Failure, Remedy, Runner};
use crate::engine::budget::{Claim, SMALL};
use crate::engine::call::Call;
use crate::seams::{Body, BodyReader};
use crate::values::{Error, ErrorKind, Response};

/// How long a reply waits for room before something else is tried. Servers commonly hang up on a
/// client that has read nothing for a minute.
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// No server hangs up on a client for a shorter pause than this.
const HARMLESS_PAUSE: Duration = Duration::from_secs(1);

/// A buffer from the pool has this much unused room at each end.
///
/// A large allocation starts 16 bytes into a page, and on AMD's Zen 3 the kernel takes several
/// times as long to copy whole pages there. And a read that leaves room shows that the socket is
/// empty, which saves the next.
const MARGIN: usize = 64;

/// A body so far. Its buffer grows only into room that its claim has.
#[derive(Default)]
struct BodyBuffer {
    buffer: Vec<u8>,
    /// Where the body starts in the buffer.
    start: usize,
    /// The weight of the reply's head, which counts too.
    head: usize,
    /// The length that the head states, or else 0.
    stated: usize,
    claim: Option<Claim>,
    pool: Option<Arc<BufferPool>>,
    kept_server_waiting: bool,
}

impl Runner {
    /// Reads `body`, whose length is `stated` unless that is 0.
    pub(super) async fn gather(
        &mut self,
        call: &Call,
        head: &Response,
        mut body: Body,
        stated: u64,
    ) -> Result<Bytes, Failure> {
        let mut gathered = BodyBuffer {
            head: head.weight(),
            stated: isize::try_from(stated).unwrap_or(0) as usize,
            ..BodyBuffer::default()
        };
        loop {
            let chunk = match self.read_on(call, &mut body, &mut gathered).await {
                Ok(Some(chunk)) => chunk,
                Ok(None) => return Ok(gathered.finish(call)),
                Err(failure) => return Err(gathered.forgive_hang_up(failure)),
            };
            if gathered.buffer.len() + chunk.len() > gathered.buffer.capacity() {
                let needed = gathered.len() + chunk.len();
                self.grow(call, &mut gathered, needed).await?;
            }
            gathered.buffer.extend_from_slice(&chunk);
        }
    }

    /// The next chunk, which is empty if its bytes went straight into `gathered`.
    async fn read_on(
        &mut self,
        call: &Call,
        body: &mut Body,
        gathered: &mut BodyBuffer,
    ) -> Result<Option<Bytes>, Failure> {
        // The transport reads in place only into a buffer that has room for the whole body.
        let buffer = match gathered.has_room_for_all() {
            true => &mut gathered.buffer,
            false => &mut Vec::new(),
        };
        let before = buffer.len();
        let next = poll_fn(|cx| body.poll_chunk(cx, buffer));
        let next = self.watch.guard(call, next).await;
        let chunk = next
            .map_err(|interrupt| interrupt.failure(NO_END))?
            .transpose()?;
        let arrived = buffer.len() - before + chunk.as_ref().map_or(0, Bytes::len);
        self.seen.bytes_received += arrived as u64;
        within(self.seen.bytes_received, self.engine.settings.max_body)?;
        Ok(chunk)
    }

    /// Makes room for `needed` bytes of body, and waits if the budget has none.
    async fn grow(
        &mut self,
        call: &Call,
        gathered: &mut BodyBuffer,
        needed: usize,
    ) -> Result<(), Failure> {
        let longest = match gathered.stated {
            stated if stated >= needed => stated,
            _ => usize::try_from(self.engine.settings.max_body).unwrap_or(usize::MAX),
        };
        let (head, stated) = (gathered.head, gathered.stated);
        let size = if head + needed.max(stated) <= SMALL {
            stated.max(2 * needed).min(longest).min(SMALL - head)
        } else {
            let claim = gathered
                .claim
                .get_or_insert_with(|| self.engine.budget.claim(call));
            let wanted = (2 * needed).min(longest);
            let room = match claim.ask(call, head + wanted, head + stated) {
                Some(room) => room,
                None => {
                    let since = self.engine.spawner.now();
                    let room = self.wait_for_room(call, claim).await?;
                    gathered.kept_server_waiting |=
                        self.engine.spawner.now() - since >= HARMLESS_PAUSE;
                    room
                }
            };
            room - head
        };
        // Less room than a stated length shows that memory is short, so that buffer is not kept.
        let is_worth_keeping = size == stated || stated == 0 && gathered.claim.is_some();
        let is_reusable = is_worth_keeping && gathered.buffer.capacity() <= SMALL;
        let engine = &self.engine;
        let pool = is_reusable.then(|| engine.buffer_pool.for_size(size, &*engine.spawner));
        match pool.flatten() {
            Some(pool) => gathered.move_to(pool, needed.max(stated)..=size),
            None => gathered.buffer.reserve_exact(size - gathered.len()),
        }
        Ok(())
    }

    /// A reply that waits holds slots, which the consumer that it waits for may need. So no wait
    /// on a consumer that has stalled lasts.
    async fn wait_for_room(&mut self, call: &Call, claim: &Claim) -> Result<usize, Failure> {
        loop {
            call.mailbox.note_lack_of_room();
            let (read, clock) = (call.mailbox.read(), &self.engine.spawner);
            let room = select(claim.granted(), clock.sleep_until(clock.now() + MAX_PAUSE));
            let room = self.watch.guard_untimed(call, room).await;
            match room.map_err(|interrupt| interrupt.failure(NO_END))? {
                Either::Left((room, _)) => return Ok(room),
                // It cannot be had again, so its server must not be left to hang up.
                Either::Right(_) if !call.hop_is_idempotent() => claim.exempt(),
                Either::Right(_) if call.mailbox.note_stall_at(read) => {
                    let why = "the reply was dropped until earlier outcomes have been read";
                    let error = Error::new(ErrorKind::Connection, why);
                    return Err(Failure::new(error, Remedy::Refetch));
                }
                Either::Right(_) => {}
            }
        }
    }
}

impl BodyBuffer {
    fn len(&self) -> usize {
        self.buffer.len() - self.start
    }

    fn has_room_for_all(&self) -> bool {
        self.stated > 0 && self.pool.is_some()
    }

    /// Goes on in a buffer from `pool`, which has room for a body of one of these `sizes`.
    fn move_to(&mut self, pool: Arc<BufferPool>, sizes: RangeInclusive<usize>) {
        let mut buffer = pool.take(sizes.start() + 2 * MARGIN..=sizes.end() + 2 * MARGIN);
        buffer.resize(MARGIN, 0);
        buffer.extend_from_slice(&self.buffer[self.start..]);
        (self.buffer, self.start, self.pool) = (buffer, MARGIN, Some(pool));
    }

    /// A connection that breaks after it was left unread is not the server's fault, and costs no retry.
    fn forgive_hang_up(&self, failure: Failure) -> Failure {
        if self.kept_server_waiting && failure.error.kind() == ErrorKind::Connection {
            return Failure::new(failure.error, Remedy::Refetch);
        }
        failure
    }

    fn finish(mut self, call: &Call) -> Bytes {
        if let Some(claim) = self.claim.take() {
            claim.settle(self.head + self.len());
            call.mailbox.keep_claim(call.index, claim);
        }
        // It keeps its margins, for the next body of this length.
        self.buffer.shrink_to(self.buffer.len() + self.start);
        let mut body = match self.pool {
            Some(pool) => pool.lend(self.buffer),
            None => self.buffer.into(),
        };
        body.advance(self.start);
        body
    }
}
