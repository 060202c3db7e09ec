//! Bodies: decompression, caps, charsets and sinks.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

use crate::support::*;

macro_rules! compress {
    ($encoder:ident, $bytes:expr) => {{
        let mut encoder = $encoder::new(Vec::new(), Compression::fast());
        encoder.write_all($bytes).unwrap();
        encoder.finish().unwrap()
    }};
}

fn encoded(label: &str, body: Vec<u8>) -> Mock {
    serving([Reply::ok(body).header("content-encoding", label)])
}

#[test]
fn encodings_are_undone_as_leniently_as_browsers_do() {
    let gzip = |bytes: &[u8]| compress!(GzEncoder, bytes);
    let cases = [
        ("gzip", gzip(b"hello")),
        ("X-GZip", gzip(b"hello")),
        ("gzip", [gzip(b"hel"), gzip(b"lo")].concat()),
        ("gzip", [gzip(b"hello"), b"\r\n".into()].concat()),
        ("deflate", compress!(ZlibEncoder, b"hello")),
        ("deflate", compress!(DeflateEncoder, b"hello")),
        (
            "deflate, identity, gzip",
            gzip(&compress!(ZlibEncoder, b"hello")),
        ),
        ("UTF-8", b"hello".into()),
    ];
    for (label, body) in cases {
        assert_eq!(
            outcome_of(&encoded(label, body), API)
                .result
                .unwrap()
                .body(),
            "hello",
            "{label}"
        );
    }
    assert_eq!(
        outcome_of(&encoded("br", Vec::new()), API)
            .result
            .unwrap()
            .body(),
        ""
    );
}

#[test]
fn a_body_cut_anywhere_inside_its_compression_is_an_error() {
    let text = b"the quick brown fox jumps over the lazy dog";
    let wholes = [
        ("gzip", compress!(GzEncoder, text)),
        ("deflate", compress!(ZlibEncoder, text)),
        ("deflate", compress!(DeflateEncoder, text)),
    ];
    for (label, whole) in wholes {
        let without_trailer = (label == "gzip").then(|| whole.len() - 8);
        for length in (1..whole.len()).filter(|&length| Some(length) != without_trailer) {
            let outcome = outcome_of(&encoded(label, whole[..length].into()), API);

            assert_eq!(
                (kind(&outcome), outcome.attempts),
                (Some(ErrorKind::Decode), 4),
                "{label} {length}"
            );
        }
    }
}

#[test]
fn the_cap_applies_after_decompression_and_to_the_byte() {
    let sim = Sim::new();
    for (length, expected) in [(100_000, None), (100_001, Some(ErrorKind::BodyTooLarge))] {
        let zeros = vec![0; length];
        for mock in [
            encoded("gzip", compress!(GzEncoder, &zeros)),
            serving([Reply::ok(zeros)]),
        ] {
            let client = sim.builder(&mock).max_body(100_000).build().unwrap();

            assert_eq!(
                sim.run(client.send(API)).err().map(|error| error.kind()),
                expected
            );
            assert_eq!(mock.sent().len(), 1);
        }
    }
}

#[test]
fn bodies_of_unstated_length_are_whole_in_buffers_that_others_have_used() {
    let mut random = fastrand::Rng::with_seed(1);
    let bodies = Vec::from_iter((0..40).map(|mark| vec![mark; random.usize(1..400_000)]));
    let mock = serving(bodies.iter().map(|body| {
        let chunks = body.chunks(random.usize(1000..100_000));
        chunks.fold(Reply::status(200), |reply, chunk| {
            reply.chunk(std::time::Duration::ZERO, chunk.to_vec())
        })
    }));
    let sim = Sim::new();
    let client = sim.client(&mock);

    for body in bodies {
        assert!(*sim.run(client.send(API)).unwrap().body() == body);
    }
}

#[test]
fn text_follows_the_charset_and_is_never_garbled() {
    let text = |content_type, body: &'static [u8]| {
        let mock = serving([Reply::ok(body).header("content-type", content_type)]);
        outcome_of(&mock, API)
            .result
            .unwrap()
            .text()
            .map_err(|error| error.kind())
    };

    assert_eq!(
        text("text/html; charset=ISO-8859-1", b"caf\xe9").unwrap(),
        "café"
    );
    assert_eq!(
        text("text/html", b"\xef\xbb\xbfcaf\xc3\xa9").unwrap(),
        "café"
    );
    assert_eq!(text("text/html", b"caf\xe9"), Err(ErrorKind::Decode));
}

#[test]
fn a_file_gets_its_name_only_when_the_body_is_whole_and_accepted() {
    let folder = tempfile::tempdir().unwrap();
    let save = |name, replies: Vec<Reply>| {
        kind(&outcome_of(
            &serving(replies),
            Request::get(API).sink(FileSink::new(folder.path().join(name))),
        ))
    };
    let cut = Reply::ok(vec![b'x'; 1 << 20]).cut();

    assert_eq!(save("retried", vec![cut.clone(), Reply::ok("whole")]), None);
    assert_eq!(save("cut", vec![cut]), Some(ErrorKind::Connection));
    assert_eq!(
        save("missing", vec![Reply::status(404).body("no")]),
        Some(ErrorKind::Status)
    );
    assert_eq!(
        save("retried/not-a-folder", vec![Reply::ok("")]),
        Some(ErrorKind::Sink)
    );

    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    assert_eq!(
        std::fs::read(folder.path().join("retried")).unwrap(),
        b"whole"
    );
}

#[test]
fn a_discarded_body_is_not_kept_but_a_small_one_must_still_be_whole() {
    let discard = |reply| outcome_of(&serving([reply]), Request::get(API).discard_body());

    assert_eq!(discard(Reply::ok("page")).result.unwrap().body(), "");
    assert_eq!(
        kind(&discard(Reply::ok("pa").cut())),
        Some(ErrorKind::Connection)
    );
    assert_eq!(
        kind(&discard(
            Reply::ok("pa").header("content-length", "9999999").cut()
        )),
        None
    );
}

#[test]
fn status_only_drops_the_headers_after_they_have_had_their_say() {
    let mock = serving([
        Reply::status(429).header("retry-after", "30"),
        Reply::redirect(302, "/moved"),
        Reply::status(404).header("x-fine", "yes").body("page"),
    ]);
    let is_fine = |reply: &Response| reply.headers().get("x-fine").map(|_| Verdict::Accept);

    let outcome = outcome_of(&mock, Request::get(API).status_only().classify(is_fine));

    assert!(outcome.elapsed >= Duration::from_secs(30));
    let reply = outcome.result.unwrap();
    assert_eq!(reply.status(), 404);
    assert!(reply.url().ends_with("/moved"));
    assert!(reply.headers().is_empty() && reply.body().is_empty());
}

#[test]
fn status_only_keeps_no_headers_in_an_error_either() {
    let mock = serving([Reply::status(404).header("etag", "7")]);

    let outcome = outcome_of(&mock, Request::get(API).status_only());

    let reply = outcome.result.unwrap_err().into_response().unwrap();
    assert_eq!(reply.status(), 404);
    assert!(reply.headers().is_empty());
}

/// Sends `size` bytes every ten seconds, `count` times or for ever.
struct Drip {
    size: usize,
    count: Option<usize>,
}

#[async_trait]
impl Transport for Drip {
    async fn send(
        &self,
        _: http::Request<RequestBody>,
        exchange: &Exchange,
    ) -> Result<http::Response<Body>, TransportError> {
        let (clock, size) = (exchange.spawner().clone(), self.size);
        let chunks = futures_util::stream::iter(0..self.count.unwrap_or(usize::MAX));
        let chunks = chunks.then(move |_| {
            let pause = clock.sleep_until(clock.now() + secs(10));
            async move {
                pause.await;
                Ok(Bytes::from(vec![0; size]))
            }
        });
        let mut reply = http::Response::new(Body::streaming(chunks));
        let length = self
            .count
            .map(|count| (http::header::CONTENT_LENGTH, (count * size).into()));
        reply.headers_mut().extend(length);
        Ok(reply)
    }
}

#[test]
fn by_default_a_download_may_be_long_but_may_not_trickle_or_go_on_for_ever() {
    let folder = tempfile::tempdir().unwrap();
    let download = |size, count| {
        let sim = Sim::new();
        let builder = sim.builder(&Mock::new()).retry(Retry::times(0));
        let client = builder.wrap(|_| Drip { size, count }).build().unwrap();
        let request = Request::get(API).sink(FileSink::new(folder.path().join("body")));
        let outcome = sim.run(client.batch([request]).all()).remove(0);
        (kind(&outcome), outcome.elapsed.as_secs() / 60)
    };
    assert_eq!(download(4000, Some(720)), (None, 120));
    assert_eq!(download(4000, None), (Some(ErrorKind::Timeout), 60));
    assert_eq!(download(10, Some(1 << 20)), (Some(ErrorKind::Timeout), 1));
}
