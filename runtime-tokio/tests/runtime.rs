//! The promises of `Spawner` and `Dialer`, on both of tokio's schedulers.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::Duration;

use futures_executor::block_on;
use futures_util::{AsyncReadExt, AsyncWriteExt, FutureExt};
use reqflow_core::{Dialer, Socket, Spawner};
use reqflow_runtime_tokio::Tokio;
use socket2::SockRef;
use tokio::runtime::{Builder, Runtime};

const PATIENCE: Duration = Duration::from_secs(20);

fn current_thread() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// Runs `test` on a thread that is no part of the runtime, once for each scheduler.
fn from_outside(test: fn(Tokio)) {
    for runtime in [current_thread(), Runtime::new().unwrap()] {
        let tokio = Tokio::new(runtime.handle().clone());
        let outside = thread::spawn(move || test(tokio));
        let finished = runtime.block_on(runtime.spawn_blocking(|| outside.join()));
        finished.unwrap().unwrap();
    }
}

fn connect(tokio: &Tokio) -> (Box<dyn Socket>, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = block_on(tokio.dial(listener.local_addr().unwrap())).unwrap();
    let (peer, _) = listener.accept().unwrap();
    peer.set_read_timeout(Some(PATIENCE)).unwrap();
    (socket, peer)
}

/// Starts a read, does `event`, and returns once the reader has been woken.
fn wake_reader(socket: &mut Box<dyn Socket>, event: impl FnOnce()) {
    let (sender, woken) = mpsc::channel();
    let waker = Waker::from(Arc::new(Notify(sender)));
    // Only the latest waker counts.
    for waker in [Waker::noop(), &waker] {
        let mut cx = Context::from_waker(waker);
        assert!(socket.read(&mut [0]).poll_unpin(&mut cx).is_pending());
    }
    event();
    woken.recv_timeout(PATIENCE).unwrap();
}

struct Notify(mpsc::Sender<()>);

impl Wake for Notify {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

#[test]
fn tasks_jobs_and_timers_work_from_any_thread() {
    from_outside(|tokio| {
        assert!(Tokio::try_current().is_none());
        let (sender, receiver) = mpsc::channel();
        let also = sender.clone();
        let deadline = tokio.now() + Duration::from_millis(5);

        tokio.spawn(Box::pin(async move { sender.send(1).unwrap() }));
        tokio.spawn_blocking(Box::new(move || also.send(2).unwrap()));
        block_on(tokio.sleep_until(deadline));

        assert!(tokio.now() >= deadline);
        assert_eq!(receiver.iter().sum::<u8>(), 3);
    });
}

#[test]
fn sockets_work_from_any_thread() {
    from_outside(|tokio| {
        let (mut socket, mut peer) = connect(&tokio);
        let mut word = [0; 4];

        block_on(socket.write_all(b"ping")).unwrap();
        peer.read_exact(&mut word).unwrap();
        peer.write_all(&word).unwrap();
        drop(peer);

        let mut echo = String::new();
        block_on(socket.read_to_string(&mut echo)).unwrap();
        assert_eq!(echo, "ping");
    });
}

#[cfg(unix)]
#[test]
fn what_is_sent_to_the_descriptor_joins_the_stream() {
    from_outside(|tokio| {
        let (mut socket, peer) = connect(&tokio);

        let descriptor = socket.descriptor().unwrap();
        SockRef::from(&descriptor).send(b"pi").unwrap();
        block_on(socket.write_all(b"ng")).unwrap();
        drop(socket);

        assert_eq!(std::io::read_to_string(peer).unwrap(), "ping");
    });
}

#[test]
fn an_empty_read_sees_a_close_that_the_reactor_has_not() {
    let runtime = current_thread();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let dial = Tokio::new(runtime.handle().clone()).dial(listener.local_addr().unwrap());
    let mut socket = runtime.block_on(dial).unwrap();
    let mut cx = Context::from_waker(Waker::noop());
    let mut is_quiet = || socket.read(&mut []).poll_unpin(&mut cx).is_pending();
    assert!(is_quiet());

    drop(listener.accept());

    let pauses = std::iter::repeat_n(Duration::from_millis(10), 2000);
    assert!(pauses.map(thread::sleep).any(|()| !is_quiet()));
}

#[test]
fn what_arrives_while_the_reader_is_away_comes_whole_and_in_order() {
    from_outside(|tokio| {
        for size in [1, 100, 4096, 10_000] {
            let sent: Vec<u8> = (0..=250).cycle().take(size).collect();
            let (mut socket, mut peer) = connect(&tokio);
            wake_reader(&mut socket, || peer.write_all(&sent).unwrap());
            drop(peer);

            assert_eq!(block_on(socket.read(&mut [])).unwrap(), 0);
            let (mut received, mut piece) = (Vec::new(), [0; 7]);
            while let count @ 1.. = block_on(socket.read(&mut piece)).unwrap() {
                received.extend_from_slice(&piece[..count]);
            }
            assert_eq!(received, sent);
        }
    });
}

#[test]
fn a_reset_while_the_reader_is_away_is_not_taken_for_the_end() {
    from_outside(|tokio| {
        let (mut socket, peer) = connect(&tokio);
        let no_time = Some(Duration::ZERO);
        SockRef::from(&peer).set_linger(no_time).unwrap();

        wake_reader(&mut socket, || drop(peer));

        let error = block_on(socket.read(&mut [0])).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_socket_that_is_dropped_while_it_waits_closes() {
    from_outside(|tokio| {
        let (mut socket, mut peer) = connect(&tokio);
        assert!(socket.read(&mut [0]).now_or_never().is_none());

        drop(socket);

        assert_eq!(peer.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn the_clock_is_the_runtimes_own() {
    let mut builder = Builder::new_current_thread();
    let runtime = builder.enable_all().start_paused(true).build().unwrap();
    let tokio = Tokio::new(runtime.handle().clone());
    let tomorrow = tokio.now() + Duration::from_secs(86_400);

    runtime.block_on(tokio.sleep_until(tomorrow));

    assert!(tokio.now() >= tomorrow);
}

#[test]
fn a_runtime_that_has_shut_down_drops_what_it_is_given() {
    let tokio = Tokio::new(current_thread().handle().clone());
    let (sender, receiver) = mpsc::channel();
    let also = sender.clone();

    tokio.spawn(Box::pin(async move { sender.send(()).unwrap() }));
    tokio.spawn_blocking(Box::new(move || also.send(()).unwrap()));

    assert_eq!(receiver.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}
