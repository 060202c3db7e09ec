//! The habits of libcurl that this transport has to break, checked on loopback sockets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use futures_util::future::{join_all, select};
use futures_util::{FutureExt, TryStreamExt};
use reqflow_core::{
    Bytes, Client, ErrorKind, Exchange, Proxy, RequestBody, Transport, TransportConfig,
    TransportError, http,
};
use reqflow_runtime_smol::Smol;
use reqflow_tests::{Certificate, Reply, Server, authority_pem};
use reqflow_transport_isahc::IsahcTransport;
use smol::block_on;

const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

fn exchange() -> Exchange {
    Exchange::new(Arc::new(Smol::new()), false)
}

fn transport(adjust: impl FnOnce(&mut TransportConfig)) -> IsahcTransport {
    let mut config = TransportConfig::default();
    config.proxy = Proxy::None;
    adjust(&mut config);
    IsahcTransport::new(&config).unwrap()
}

fn request(method: &str, url: &str, body: &'static str) -> http::Request<RequestBody> {
    let builder = http::Request::builder().method(method).uri(url);
    builder.body(body.into()).unwrap()
}

async fn fetch(
    transport: &IsahcTransport,
    request: http::Request<RequestBody>,
) -> Result<Vec<u8>, TransportError> {
    let body = transport.send(request, &exchange()).await?.into_body();
    body.map_ok(Vec::from).try_concat().await
}

/// Serves each connection on a thread of its own, and returns the server's URL.
fn serve(handle: impl Fn(Peer) + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let handle = handle.clone();
            thread::spawn(move || handle(Peer(BufReader::new(socket))));
        }
    });
    url
}

struct Peer(BufReader<TcpStream>);

impl Peer {
    /// The next request, or `None` once the client hangs up.
    fn read(&mut self) -> Option<String> {
        let mut text = String::new();
        while !text.ends_with("\r\n\r\n") {
            self.0.read_line(&mut text).ok().filter(|&read| read > 0)?;
        }
        let length = (text.lines()).find_map(|line| line.strip_prefix("Content-Length: "));
        let length = length.map_or(0, |digits| digits.parse().unwrap());
        (&mut self.0).take(length).read_to_string(&mut text).ok()?;
        Some(text)
    }

    fn write(&mut self, bytes: &[u8]) -> bool {
        self.0.get_mut().write_all(bytes).is_ok()
    }
}

#[test]
fn no_request_that_must_not_be_repeated_is_sent_again_when_its_connection_dies() {
    let cases = [("POST", "x"), ("POST", ""), ("GET", ""), ("HEAD", "")];
    for (method, body) in cases {
        let (seen, requests) = mpsc::channel();
        let url = serve(move |mut peer| {
            while let Some(request) = peer.read() {
                if request.contains("/fatal") {
                    return seen.send(request).unwrap();
                }
                peer.write(OK);
            }
        });
        let (transport, exchange) = (transport(|_| {}), exchange());
        block_on(fetch(&transport, request(method, &url, body))).unwrap();

        let fatal = request(method, &format!("{url}fatal"), body);
        let error = block_on(transport.send(fatal, &exchange)).unwrap_err();

        assert_eq!(error.kind(), ErrorKind::Connection);
        assert!(error.may_have_run(&exchange));
        assert_eq!(requests.try_iter().count(), 1, "{method} {body:?}");
    }
}

#[test]
fn only_the_callers_headers_and_the_framing_are_sent() {
    let (seen, requests) = mpsc::channel();
    let url = serve(move |mut peer| {
        while let Some(request) = peer.read() {
            seen.send(request).unwrap();
            peer.write(OK);
        }
    });
    let (transport, host) = (transport(|_| {}), &url["http://".len()..url.len() - 1]);
    let large = "x".repeat(2 << 20);
    for body in ["", "x", &large] {
        let request = http::Request::post(&url)
            .header("x-name", "Zoe")
            .header("accept", "text/csv")
            .header("content-type", "text/csv")
            .header("user-agent", "mine")
            .header("x-empty", "")
            .body(body.to_string().into());
        block_on(fetch(&transport, request.unwrap())).unwrap();

        let seen = requests.recv().unwrap();
        let (head, sent) = seen.split_once("\r\n\r\n").unwrap();
        let mut lines: Vec<_> = head.lines().skip(1).collect();
        lines.sort_unstable();
        let length = body.len();
        assert_eq!(
            lines.join("|"),
            format!(
                "Accept: text/csv|Content-Length: {length}|Content-Type: text/csv|Host: {host}|\
                 User-Agent: mine|X-Empty:|X-Name: Zoe"
            )
        );
        assert!(sent == body);
    }
}

#[test]
fn what_libcurl_must_not_or_cannot_send_is_an_invalid_request() {
    let url = serve(|mut peer| drop(peer.read()));
    let latin1 = http::Request::get(&url).header("x-name", &b"Zo\xeb"[..]);
    let transport = transport(|_| {});
    for request in [
        request("GET", "file://localhost/dev/null", ""),
        request("HEAD", &url, "body"),
        latin1.body(RequestBody::default()).unwrap(),
    ] {
        let error = block_on(fetch(&transport, request)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidRequest);
    }
}

#[test]
fn a_post_that_is_given_up_during_its_handshake_is_never_written() {
    let server = Server::builder().tls(Certificate::Good);
    let server = server.start(|_| Reply::ok("ok"));
    let (address, (events, event)) = (server.address(), smol::channel::unbounded());
    let (go_on, wait) = smol::channel::unbounded::<()>();
    let relay = serve(move |Peer(mut client)| {
        events.send_blocking(0).unwrap();
        wait.recv_blocking().unwrap();
        let mut origin = TcpStream::connect(address).unwrap();
        let mut back = (
            origin.try_clone().unwrap(),
            client.get_ref().try_clone().unwrap(),
        );
        thread::spawn(move || std::io::copy(&mut back.0, &mut back.1));
        let passed = std::io::copy(&mut client, &mut origin).unwrap_or(1);
        events.send_blocking(passed).unwrap();
    });
    let transport = transport(|config| config.extra_roots.push(authority_pem().into()));
    let (post, exchange) = (
        request("POST", &relay.replace("http", "https"), "x"),
        exchange(),
    );

    drop(block_on(select(
        transport.send(post, &exchange),
        event.recv().boxed(),
    )));
    go_on.send_blocking(()).unwrap();

    assert!(event.recv_blocking().unwrap() > 0, "the handshake went on");
    assert_eq!((exchange.may_have_sent(), server.hits("/")), (false, 0));
}

#[test]
fn a_body_that_nobody_reads_holds_the_server_back_and_arrives_whole() {
    const MIB: usize = 1 << 20;
    let (done, finished) = mpsc::channel();
    let url = serve(move |mut peer| {
        peer.read();
        peer.write(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", 96 * MIB).as_bytes());
        let whole = (0..96).all(|_| peer.write(&vec![7; MIB]));
        done.send(whole).unwrap();
    });
    let transport = transport(|_| {});
    let reply = block_on(transport.send(request("GET", &url, ""), &exchange())).unwrap();
    drop(transport);

    assert!(finished.recv_timeout(Duration::from_millis(500)).is_err());
    let count = |sum, chunk: Bytes| async move { Ok(sum + chunk.len()) };
    let length = block_on(reply.into_body().try_fold(0, count));
    assert_eq!(length.unwrap(), 96 * MIB);
}

#[test]
fn waiting_for_a_free_socket_is_not_a_failure_to_connect() {
    let url = serve(|mut peer| {
        while peer.read().is_some() {
            thread::sleep(Duration::from_millis(400));
            peer.write(OK);
        }
    });
    let transport = transport(|config| {
        config.max_sockets = 1;
        config.connect_timeout = Duration::from_millis(700);
    });

    let fetches = (0..4).map(|_| fetch(&transport, request("GET", &url, "")));
    for body in block_on(join_all(fetches)) {
        assert_eq!(body.unwrap(), b"ok");
    }
}

#[test]
fn a_refused_tunnel_proves_that_nothing_was_sent() {
    let proxy = serve(|mut peer| {
        peer.read();
        peer.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n");
    });
    let target = serve(|_| {}).replace("http", "https");
    let except = Some(String::new());
    let transport = transport(|config| config.proxy = Proxy::Url { url: proxy, except });
    let exchange = exchange();

    let error = block_on(transport.send(request("POST", &target, "x"), &exchange)).unwrap_err();

    assert!(!error.may_have_run(&exchange), "{error}");
}

#[test]
fn a_stream_that_libcurl_finds_too_slow_ends_in_a_timeout() {
    let pause = Duration::from_millis(1700);
    let server = Server::start(move |_| Reply::ok("").chunks(["\n"; 20]).trickle(pause));
    let builder = Client::builder(transport(|_| ()), Smol::new());
    let client = builder
        .timeout(Duration::from_millis(2900))
        .build()
        .unwrap();

    let read: Result<Vec<_>, _> = block_on(async {
        let reply = client.send_streaming(server.url("/")).await?;
        reply.try_collect().await
    });

    assert_eq!(read.unwrap_err().kind(), ErrorKind::Timeout);
}
