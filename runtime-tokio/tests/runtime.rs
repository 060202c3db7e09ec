//! The promises of `Spawner` and `Dialer`, on both of tokio's schedulers.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use futures_executor::block_on;
use futures_util::{AsyncReadExt, AsyncWriteExt, FutureExt};
use reqflow_core::{Dialer, Spawner};
use reqflow_runtime_tokio::Tokio;
use tokio::runtime::{Builder, Runtime};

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
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut socket = block_on(tokio.dial(listener.local_addr().unwrap())).unwrap();
        let (mut peer, _) = listener.accept().unwrap();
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
