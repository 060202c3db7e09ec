//! Sending many requests in one system call, through io_uring.
//!
//! The ring only gets ahead of the corks. What it does not send stays held, and leaves by an
//! ordinary write when its cork is dropped. So errors and full sockets are dealt with there, and
//! nothing is lost on a system that refuses io_uring.
#![expect(
    unsafe_code,
    reason = "the kernel is lent buffers; docs/performance.md has the time that this saves"
)]

use std::cell::LazyCell;
use std::os::fd::{AsRawFd, BorrowedFd};

use io_uring::types::Fd;
use io_uring::{IoUring, opcode, squeue};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Cork, Outflow, Shared};

/// Fewer writes than this are cheaper one by one.
const MIN_WRITES: usize = 8;

/// More gain little, and the last of them would leave too long after its check.
const MAX_WRITES: usize = 16;

/// Opened by the first burst that is large enough, and `None` for good after a failed call.
pub(super) struct Ring(Mutex<LazyCell<Option<IoUring>>>);

impl Default for Ring {
    fn default() -> Self {
        Self(Mutex::new(LazyCell::new(open)))
    }
}

impl Ring {
    /// Sends what it can of the bytes that `corks` hold, without waiting for a socket or a lock.
    pub(super) fn send(&self, corks: &[Cork]) {
        for corks in corks.chunks(MAX_WRITES) {
            let streams: Vec<_> = corks.iter().flat_map(|it| it.stream.upgrade()).collect();
            // One stream can have two corks in a burst, so waiting for its lock might never end.
            let mut locked: Vec<_> = streams.iter().flat_map(|it| it.try_lock()).collect();
            let mut writes: Vec<_> = locked.iter_mut().flat_map(|it| Write::of(it)).collect();
            if writes.len() >= MIN_WRITES
                && let Some(mut ring) = self.0.try_lock()
            {
                **ring = ring.take().and_then(|ring| {
                    check(&mut writes);
                    submit(ring, &mut writes)
                });
            }
        }
    }
}

fn open() -> Option<IoUring> {
    let mut settings = IoUring::builder();
    settings.setup_submit_all().build(MAX_WRITES as u32).ok()
}

struct Write<'a> {
    socket: BorrowedFd<'a>,
    unsent: &'a mut Vec<u8>,
    outflow: &'a mut Outflow,
}

impl<'a> Write<'a> {
    fn of(stream: &'a mut Shared) -> Option<Self> {
        let socket = stream.socket.as_ref()?.descriptor()?;
        let (unsent, outflow) = (&mut stream.held, &mut stream.outflow);
        let is_due = !unsent.is_empty() && *outflow != Outflow::Withdrawn;
        is_due.then_some(Self {
            socket,
            unsent,
            outflow,
        })
    }

    fn is_unchecked(&self) -> bool {
        *self.outflow == Outflow::Unchecked
    }

    fn entry(&self) -> squeue::Entry {
        let (socket, bytes) = (Fd(self.socket.as_raw_fd()), &self.unsent);
        opcode::Send::new(socket, bytes.as_ptr(), bytes.len() as u32)
            .flags(libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL)
            .build()
    }
}

/// Leaves the unchecked writes to their corks, unless one system call finds them all quiet.
fn check(writes: &mut Vec<Write<'_>>) {
    let unchecked = writes.iter().filter(|write| write.is_unchecked());
    let sockets = unchecked.map(|write| PollFd::from_borrowed_fd(write.socket, PollFlags::IN));
    let mut sockets = Vec::from_iter(sockets);
    if !sockets.is_empty() && poll(&mut sockets, Some(&Timespec::default())) != Ok(0) {
        writes.retain(|write| !write.is_unchecked());
    }
}

/// Tries each write once, and removes what was sent. Gives the ring back if it is empty again.
fn submit(mut ring: IoUring, writes: &mut [Write<'_>]) -> Option<IoUring> {
    let entries = (0..).zip(&*writes);
    let entries: Vec<_> = entries
        .map(|(at, write)| write.entry().user_data(at))
        .collect();
    // SAFETY: the entries point to sockets and buffers that `writes` borrows for this whole call.
    // The loop below ends only when each entry has either completed or not been submitted. One of
    // the latter never will be: no kernel thread polls this ring, and it is then dropped.
    unsafe { ring.submission().push_multiple(&entries) }.ok()?;
    let is_empty = loop {
        // No send waits for its socket, so neither does this. The queues tell how far it got.
        let _ = ring.submit_and_wait(entries.len());
        let unsubmitted = ring.submission().len();
        if unsubmitted + ring.completion().len() == entries.len() {
            break unsubmitted == 0;
        }
    };
    for completed in ring.completion() {
        if let Ok(sent) = usize::try_from(completed.result()) {
            let write = &mut writes[completed.user_data() as usize];
            write.unsent.drain(..sent);
            *write.outflow = Outflow::Taken;
        }
    }
    is_empty.then_some(ring)
}

/// Sockets seldom refuse the little that a cork holds, so these tests go below the transport.
#[cfg(test)]
mod tests {
    use std::io::{Read, Write as _};
    use std::net::{Shutdown, TcpListener};
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;
    use std::task::Waker;
    use std::thread;

    use futures_util::{AsyncWriteExt, FutureExt};
    use reqflow_core::Dialer;
    use reqflow_runtime_tokio::Tokio;
    use tokio::task::unconstrained;

    use super::*;
    use crate::tcp::Tcp;

    fn read_all(mut peer: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        peer.read_to_end(&mut bytes).unwrap();
        bytes
    }

    async fn enough_for_the_ring() -> (TcpListener, Vec<Tcp>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let tokio = Tokio::try_current().unwrap();
        let mut streams = Vec::new();
        for _ in 0..=MIN_WRITES {
            streams.push(Tcp::new(tokio.dial(address).await.unwrap()));
        }
        (listener, streams)
    }

    #[tokio::test]
    async fn no_byte_of_a_withdrawn_request_reaches_a_peer_that_still_reads() {
        for closes in [true, false] {
            let (listener, mut streams) = enough_for_the_ring().await;
            let peers = Vec::from_iter(streams.iter().map(|_| listener.accept().unwrap().0));
            let mut corks = Vec::new();
            for tcp in &mut streams {
                tcp.check_before_sending();
                corks.push(tcp.cork(Waker::noop().clone()));
                tcp.write_all(b"pay").await.unwrap();
            }
            match closes {
                true => peers[0].shutdown(Shutdown::Write).unwrap(),
                false => assert!(streams[0].try_withdraw()),
            }

            Ring::default().send(&corks);
            drop(corks);

            for (at, (tcp, peer)) in streams.into_iter().zip(peers).enumerate() {
                assert_eq!(tcp.try_withdraw(), at == 0);
                drop(tcp);
                assert_eq!(read_all(peer), if at == 0 { &b""[..] } else { b"pay" });
            }
        }
    }

    #[tokio::test]
    async fn held_bytes_arrive_once_despite_a_full_socket_and_a_second_cork() {
        let (listener, mut streams) = enough_for_the_ring().await;
        while let Some(written) = unconstrained(streams[0].write(&[0; 8192])).now_or_never() {
            written.unwrap();
        }
        let corked = streams.iter().chain(streams.last());
        let corks: Vec<_> = corked.map(|tcp| tcp.cork(Waker::noop().clone())).collect();
        for tcp in &mut streams {
            tcp.write_all(b"held").await.unwrap();
        }

        Ring::default().send(&corks);
        drop(corks);

        for mut tcp in streams {
            let (peer, _) = listener.accept().unwrap();
            let reader = thread::spawn(|| read_all(peer));
            tcp.flush().await.unwrap();
            drop(tcp);
            let received = reader.join().unwrap();
            let filler = received.strip_suffix(b"held").unwrap();
            assert!(filler.iter().all(|&byte| byte == 0));
        }
    }

    #[test]
    fn what_a_socket_does_not_take_stays_unsent() {
        let Some(ring) = open() else {
            return eprintln!("skipped: this system refuses io_uring");
        };
        let [roomy, tight, mut full, closed] = [(); 4].map(|()| UnixStream::pair().unwrap());
        full.0.set_nonblocking(true).unwrap();
        while full.0.write(&[0; 4096]).is_ok() {}
        drop(closed.1);
        let large: Vec<u8> = (0..=250).cycle().take(16 << 20).collect();
        let mut unsent = [b"closed", &b"full"[..], &large, b"roomy"].map(<[u8]>::to_vec);
        let sockets = [&closed.0, &full.0, &tight.0, &roomy.0].map(AsFd::as_fd);
        let mut outflows = [Outflow::Taken; 4];
        let writes = sockets.into_iter().zip(&mut unsent).zip(&mut outflows);
        let writes = writes.map(|((socket, unsent), outflow)| Write {
            socket,
            unsent,
            outflow,
        });

        assert!(submit(ring, &mut writes.collect::<Vec<_>>()).is_some());

        drop((tight.0, roomy.0));
        let [of_closed, of_full, of_tight, of_roomy] = unsent;
        assert_eq!(of_closed, b"closed");
        assert_eq!(of_full, b"full");
        assert!((1..large.len()).contains(&of_tight.len()));
        assert!([read_all(tight.1), of_tight].concat() == large);
        assert_eq!((read_all(roomy.1), of_roomy), (b"roomy".into(), vec![]));
    }
}
