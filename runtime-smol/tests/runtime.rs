//! The promises of `Spawner` and `Dialer`, on smol.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use reqflow_core::{Dialer, Socket, Spawner};
use reqflow_runtime_smol::Smol;
use smol::future::poll_once;
use smol::io::AsyncReadExt;
use smol::{Executor, block_on};

fn connected_pair() -> (Box<dyn Socket>, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = block_on(Smol::new().dial(listener.local_addr().unwrap())).unwrap();
    (socket, listener.accept().unwrap().0)
}

#[cfg(unix)]
#[test]
fn the_descriptor_is_the_dialled_sockets() {
    let (socket, peer) = connected_pair();

    let copy = socket.descriptor().unwrap().try_clone_to_owned().unwrap();

    let address = TcpStream::from(copy).local_addr().unwrap();
    assert_eq!(address, peer.peer_addr().unwrap());
}

#[test]
fn tasks_jobs_and_timers_run_with_nobody_holding_them() {
    let smol = Smol::new();
    let (sender, receiver) = mpsc::channel();
    let also = sender.clone();
    let deadline = smol.now() + Duration::from_millis(5);

    smol.spawn(Box::pin(async move { sender.send(1).unwrap() }));
    smol.spawn_blocking(Box::new(move || also.send(2).unwrap()));
    block_on(smol.sleep_until(deadline));

    assert!(smol.now() >= deadline);
    assert_eq!(receiver.iter().sum::<u8>(), 3);
}

#[test]
fn tasks_run_on_the_callers_executor_and_end_with_it() {
    let executor = Arc::new(Executor::new());
    let smol = Smol::with_executor(&executor);
    let (sender, receiver) = mpsc::channel();
    let report = |sender: mpsc::Sender<_>| async move {
        sender.send(thread::current().id()).unwrap();
    };

    smol.spawn(Box::pin(report(sender.clone())));
    assert!(executor.try_tick());
    smol.spawn(Box::pin(report(sender.clone())));
    drop(executor);
    smol.spawn(Box::pin(report(sender)));

    assert!(receiver.iter().eq([thread::current().id()]));
}

#[test]
fn every_byte_is_read_whether_or_not_a_read_fills_its_buffer() {
    let (mut socket, mut peer) = connected_pair();
    let mut received = Vec::new();
    let mut buffer = [0; 4];

    for piece in ["ab", "cdef", "ghijklmnop"] {
        peer.write_all(piece.as_bytes()).unwrap();
        while !received.ends_with(piece.as_bytes()) {
            let count = block_on(socket.read(&mut buffer)).unwrap();
            received.extend_from_slice(&buffer[..count]);
        }
    }
    drop(peer);

    assert_eq!(block_on(socket.read(&mut buffer)).unwrap(), 0);
    assert_eq!(received, b"abcdefghijklmnop");
}

#[test]
fn an_empty_read_waits_for_news_and_takes_none_of_it() {
    let (mut socket, mut peer) = connected_pair();
    assert!(block_on(poll_once(socket.read(&mut []))).is_none());

    peer.write_all(b"news").unwrap();
    drop(peer);

    assert_eq!(block_on(socket.read(&mut [])).unwrap(), 0);
    let mut rest = String::new();
    block_on(socket.read_to_string(&mut rest)).unwrap();
    assert_eq!(rest, "news");
}
