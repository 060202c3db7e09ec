//! Downloads that go on from where they were cut, and never join two versions.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, iter};

use reqflow::{Bytes, Client, ErrorKind, FileSink, Outcome, Request, Sink, SinkWriter};
use reqflow_tests::{Fault, Received, Reply, Server};
use tempfile::TempDir;

use crate::harness::{Case, Sending, drive_until, each_protocol, last};

on_every_pair!(
    a_download_that_gets_further_goes_on_and_uses_no_retry,
    only_a_validator_that_proves_the_bytes_is_relied_on,
    anything_but_the_rest_makes_it_start_afresh,
    a_server_may_send_the_rest_in_ranges_of_its_own_size,
    a_new_version_gets_further_by_its_own_measure,
    a_server_that_gets_nowhere_uses_the_retries,
    a_callers_range_and_a_plain_sink_start_afresh,
    a_named_partial_file_outlasts_its_request,
    a_partial_file_is_continued_only_by_its_own_resource,
    a_partial_file_goes_once_it_is_of_no_use,
    no_cuts_or_changes_ever_join_two_versions,
);

const LENGTH: usize = 3000;
const TAG: (&str, &str) = ("etag", "\"1\"");
const MODIFIED: (&str, &str) = ("last-modified", "Sun, 09 Sep 2001 01:46:40 GMT");
const A_SECOND_LATER: (&str, &str) = ("date", "Sun, 09 Sep 2001 01:46:41 GMT");
const A_DAY_LATER: (&str, &str) = ("date", "Mon, 10 Sep 2001 01:46:40 GMT");
/// As nginx makes it from `MODIFIED` and `LENGTH`.
const TAG_OF_DATE: (&str, &str) = ("etag", "\"3b9aca00-bb8\"");

/// One version of a file, as a server has it.
#[derive(Clone)]
struct File {
    bytes: Bytes,
    headers: Vec<(&'static str, String)>,
}

impl File {
    fn new(seed: u64, length: usize, headers: &[(&'static str, &str)]) -> Self {
        let mut bytes = vec![0; length];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        let headers = headers.iter().map(|&(name, value)| (name, value.into()));
        Self {
            bytes: bytes.into(),
            headers: headers.collect(),
        }
    }

    fn tagged() -> Self {
        Self::new(1, LENGTH, &[TAG])
    }

    fn head(&self, status: u16) -> Reply {
        let headers = self.headers.iter();
        headers.fold(Reply::status(status), |head, (name, value)| {
            head.header(name, value)
        })
    }

    /// The whole or the rest, cut after `most` bytes. `If-Range` is not looked at.
    fn from(&self, offset: Option<usize>, most: usize) -> Reply {
        let length = self.bytes.len();
        let head = match offset {
            None => self.head(200),
            Some(offset) if offset >= length => return Reply::status(416),
            Some(offset) => {
                let range = format!("bytes {offset}-{}/{length}", length - 1);
                self.head(206).header("content-range", range)
            }
        };
        let rest = self.bytes.slice(offset.unwrap_or(0)..);
        let head = head.header("content-length", rest.len().to_string());
        match most < rest.len() {
            true => head.body(rest.slice(..most)).then(Fault::Close),
            false => head.body(rest),
        }
    }

    /// Answers as the RFC says.
    fn answer(&self, request: &Received, most: usize) -> Reply {
        let mut validators = self.headers.iter().map(|(_, value)| value.as_str());
        let is_current = (request.header("if-range"))
            .is_none_or(|validator| validators.any(|own| own == validator));
        self.from(offset(request).filter(|_| is_current), most)
    }

    /// A server that sends at most this much in each reply.
    fn served(&self, most: usize) -> Server {
        let file = self.clone();
        Server::start(move |request| file.answer(request, most))
    }

    /// A server that cuts its first reply at 1000, and gives `second` as its second.
    fn cut_then(&self, second: impl Fn(&Received) -> Reply + Send + Sync + 'static) -> Server {
        let file = self.clone();
        Server::start(move |request| match request.visit {
            1 => file.answer(request, 1000),
            2 => second(request),
            _ => file.answer(request, usize::MAX),
        })
    }
}

fn offset(request: &Received) -> Option<usize> {
    let range = request.header("range")?;
    range
        .strip_prefix("bytes=")?
        .strip_suffix('-')?
        .parse()
        .ok()
}

fn offsets(server: &Server) -> Vec<Option<usize>> {
    server.requests().iter().map(offset).collect()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn request(&self, url: String) -> Request {
        Request::get(url).sink(FileSink::new(self.path("file")).via(self.path("part")))
    }

    async fn fetch(&self, client: &Client, server: &Server) -> Outcome {
        client.outcome(self.request(server.url("/"))).await
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|e| e.unwrap().file_name().display().to_string()));
        names.sort();
        names
    }

    #[track_caller]
    fn assert_holds_only(&self, bytes: &[u8]) {
        assert_eq!(self.names(), ["file"]);
        assert!(fs::read(self.path("file")).unwrap() == bytes);
    }
}

async fn a_download_that_gets_further_goes_on_and_uses_no_retry(case: Case) {
    let (client, file) = (case.client(), File::new(1, 2_000_000, &[TAG]));
    let served = file.clone();
    for server in each_protocol(move |request| served.answer(request, 300_000)) {
        let folder = Folder::new();
        let sink = FileSink::new(folder.path("file"));

        let reply = client
            .success(Request::get(server.url("/")).sink(sink))
            .await;

        folder.assert_holds_only(&file.bytes);
        assert_eq!(reply.status(), 200);
        assert_eq!(reply.headers()["content-length"], "2000000");
        assert!(!reply.headers().contains_key("content-range"));
        assert!(server.hits("/") >= 7 && offsets(&server).is_sorted());
        assert_eq!(last(&server).header("if-range"), Some(TAG.1));
        assert_eq!(last(&server).header("accept-encoding"), Some("identity"));
    }
}

async fn only_a_validator_that_proves_the_bytes_is_relied_on(case: Case) {
    let client = case.client();
    let cases: [(&[_], _); _] = [
        (&[TAG, MODIFIED, A_SECOND_LATER], Some(TAG.1)),
        (&[MODIFIED, A_DAY_LATER], Some(MODIFIED.1)),
        (&[TAG_OF_DATE, MODIFIED, A_DAY_LATER], Some(TAG_OF_DATE.1)),
        (&[], None),
        (&[MODIFIED], None),
        (&[MODIFIED, A_SECOND_LATER], None),
        (&[TAG_OF_DATE, MODIFIED, A_SECOND_LATER], None),
        (&[("etag", "W/\"1\""), MODIFIED, A_DAY_LATER], None),
        (&[TAG, ("etag", "\"2\"")], None),
        (&[TAG, ("content-encoding", "gzip")], None),
    ];
    for (headers, expected) in cases {
        let (file, folder) = (File::new(1, LENGTH, headers), Folder::new());
        let served = file.clone();
        let server = file.cut_then(move |request| served.answer(request, LENGTH));

        client
            .success(folder.request(server.url("/")).decompress(false))
            .await;

        folder.assert_holds_only(&file.bytes);
        assert_eq!(last(&server).header("if-range"), expected, "{headers:?}");
        assert_eq!(offsets(&server), [None, expected.map(|_| 1000)]);
    }
}

async fn anything_but_the_rest_makes_it_start_afresh(case: Case) {
    fn range(headers: &[(&'static str, &str)], range: &str, length: usize) -> Reply {
        let other = File::new(2, length, headers);
        other
            .head(206)
            .header("content-range", range)
            .body(other.bytes)
    }
    const REST: &str = "bytes 1000-2999/3000";
    let replies: [fn() -> Reply; _] = [
        || Reply::status(416),
        || Reply::status(400),
        || range(&[("etag", "\"2\"")], REST, 2000),
        || range(&[("etag", "W/\"1\"")], REST, 2000),
        || range(&[], REST, 2000),
        || range(&[TAG, ("content-encoding", "gzip")], REST, 2000),
        || range(&[TAG, ("content-range", "bytes 0-1999/3000")], REST, 2000),
        || range(&[TAG], REST, 3000),
        || range(&[TAG], REST, 0).chunks([vec![0; 3000]]),
        || range(&[TAG], "bytes 0-1999/3000", 2000),
        || range(&[TAG], "bytes 1001-2999/3000", 1999),
        || range(&[TAG], "bytes 1000-2999/4000", 2000),
        || range(&[TAG], "bytes 1000-3999/*", 3000),
        || range(&[TAG], "bytes 1000-999/3000", 0),
        || range(&[TAG], "bytes 1000-18446744073709551615/3000", 2000),
        || range(&[TAG], "items 1000-2999/3000", 2000),
        || range(&[TAG], "bytes */3000", 2000),
        || File::tagged().head(206).body(vec![0; 2000]),
    ];
    let (client, file) = (case.client(), File::tagged());
    for (number, reply) in replies.into_iter().enumerate() {
        let (server, folder) = (file.cut_then(move |_| reply()), Folder::new());

        folder.fetch(&client, &server).await.result.unwrap();

        assert_eq!(offsets(&server), [None, Some(1000), None], "{number}");
        folder.assert_holds_only(&file.bytes);
    }

    let (changed, folder) = (File::new(2, 500, &[("etag", "\"2\"")]), Folder::new());
    let served = changed.clone();
    let server = file.cut_then(move |request| served.answer(request, LENGTH));
    assert_eq!(folder.fetch(&client, &server).await.attempts, 2);
    folder.assert_holds_only(&changed.bytes);
}

async fn a_server_may_send_the_rest_in_ranges_of_its_own_size(case: Case) {
    let (file, folder) = (File::tagged(), Folder::new());
    let served = file.clone();
    let server = Server::start(move |request| {
        let Some(from) = offset(request) else {
            let start = served.bytes.slice(..500);
            return served.head(200).chunks([start]).then(Fault::Close);
        };
        let range = format!("bytes {from}-{}/{LENGTH}", from + 499);
        let head = served.head(206).header("content-range", range);
        head.body(served.bytes.slice(from..from + 500))
    });

    let capped = case.builder().max_sink_body(2999).build().unwrap();
    let error = folder.fetch(&capped, &server).await.result.unwrap_err();
    assert_eq!(
        (error.kind(), folder.names().len()),
        (ErrorKind::BodyTooLarge, 0)
    );

    assert_eq!(folder.fetch(&case.client(), &server).await.attempts, 6);
    folder.assert_holds_only(&file.bytes);
}

async fn a_new_version_gets_further_by_its_own_measure(case: Case) {
    let (new, folder) = (File::new(2, LENGTH, &[("etag", "\"2\"")]), Folder::new());
    let served = new.clone();
    let server = Server::start(move |request| match request.visit {
        1 => File::tagged().answer(request, LENGTH - 1),
        _ => served.answer(request, 300),
    });
    // The longest name that a file can have leaves no room for a note's.
    let sink = FileSink::new(folder.path("file")).via(folder.path(&"p".repeat(255)));

    case.client()
        .success(Request::get(server.url("/")).sink(sink))
        .await;

    folder.assert_holds_only(&new.bytes);
}

async fn a_server_that_gets_nowhere_uses_the_retries(case: Case) {
    let (client, file) = (case.client(), File::tagged());
    let one_byte = file.served(1);
    let no_ranges = Server::start(move |_| file.from(None, 1000));
    let ever_new = Server::start(|request| {
        let tag = format!("\"{}\"", request.visit);
        File::new(1, LENGTH, &[("etag", &tag)]).from(offset(request), 1000)
    });

    for (server, attempts) in [(one_byte, 104), (no_ranges, 5), (ever_new, 9)] {
        let outcome = Folder::new().fetch(&client, &server).await;

        assert_eq!(outcome.result.unwrap_err().kind(), ErrorKind::Connection);
        assert_eq!(outcome.attempts, attempts);
    }
}

/// A sink that knows nothing of continuing.
#[derive(Clone, Default)]
struct Plain(Arc<Mutex<Vec<u8>>>);

impl Sink for Plain {
    fn open(&self) -> io::Result<Box<dyn SinkWriter>> {
        self.0.lock().unwrap().clear();
        Ok(Box::new(self.clone()))
    }
}

impl Write for Plain {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SinkWriter for Plain {
    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

async fn a_callers_range_and_a_plain_sink_start_afresh(case: Case) {
    let (client, file, folder) = (case.client(), File::tagged(), Folder::new());
    let cut_once = || file.cut_then(|request| File::tagged().answer(request, LENGTH));

    let server = cut_once();
    let ranged = folder.request(server.url("/")).header("range", "bytes=7-");
    assert_eq!(client.success(ranged).await.status(), 206);
    assert_eq!(offsets(&server), [Some(7), Some(7)]);
    folder.assert_holds_only(&file.bytes[7..]);

    let (server, sink) = (cut_once(), Plain::default());
    client
        .success(Request::get(server.url("/")).sink(sink.clone()))
        .await;
    assert_eq!(offsets(&server), [None, None]);
    assert!(*sink.0.lock().unwrap() == file.bytes);
}

async fn a_named_partial_file_outlasts_its_request(case: Case) {
    let (client, file) = (case.client(), File::new(1, 900_000, &[TAG]));
    let served = file.clone();
    let server = Server::start(move |request| match request.visit {
        1 => served.answer(request, 300_000).then(Fault::Stall),
        _ => served.answer(request, usize::MAX),
    });
    let (running, folder) = (Folder::new(), Folder::new());
    let note = || fs::read(running.path("part.version")).unwrap_or_default();

    // The copies are what a kill would leave, with no chance to tidy up.
    drive_until(running.fetch(&client, &server), "a piece is kept", || {
        let copy = |name| fs::copy(running.path(name), folder.path(name)).is_ok();
        note().ends_with(b"\n") && copy("part") && copy("part.version")
    })
    .await;
    let kept = fs::read(folder.path("part")).unwrap().len();
    let outcome = folder.fetch(&client, &server).await;

    assert_eq!(
        outcome.result.unwrap().headers()["content-length"],
        "900000"
    );
    assert_eq!(offsets(&server), [None, Some(kept)]);
    folder.assert_holds_only(&file.bytes);
    assert_eq!(running.names(), ["part", "part.version"]);
}

async fn a_partial_file_is_continued_only_by_its_own_resource(case: Case) {
    let client = case.client_without_retries();
    let digest = "\"9e107d9d372bb6826bd81d3542a419d6\"";
    for (tag, first, second, continues) in [
        (TAG.1, "/a", "/a", true),
        (TAG.1, "/a", "/b", false),
        (digest, "/a", "/b", false),
        (TAG.1, "/a?id=1", "/a?id=2", false),
        (digest, "/a?signature=1", "/a?signature=2", true),
    ] {
        let (file, folder) = (File::new(1, LENGTH, &[("etag", tag)]), Folder::new());
        let served = file.clone();
        let store = Server::start(move |request| served.answer(request, 2000));
        let targets = [store.url(first), store.url(second)];
        let front = Server::start(move |request| Reply::redirect(302, &targets[request.visit - 1]));

        folder.fetch(&client, &front).await.result.unwrap_err();
        let outcome = folder.fetch(&client, &front).await;

        assert_eq!(outcome.result.is_ok(), continues, "{tag} {second}");
        assert_eq!(offsets(&store)[1..].contains(&None), !continues);
    }
}

async fn a_partial_file_goes_once_it_is_of_no_use(case: Case) {
    let (client, file) = (case.client_without_retries(), File::tagged());
    for (status, left) in [(500, 2), (404, 0), (304, 0)] {
        let (server, folder) = (file.cut_then(move |_| Reply::status(status)), Folder::new());

        for _ in 0..2 {
            folder.fetch(&client, &server).await.result.unwrap_err();
        }

        assert_eq!(folder.names().len(), left, "{status}");
    }

    let server = file.cut_then(|request| File::tagged().answer(request, LENGTH));
    let folder = Folder::new();
    folder.fetch(&client, &server).await.result.unwrap_err();
    let request = folder.request(server.url("/"));
    fs::write(folder.path("part"), "another's").unwrap();
    client.success(request).await;
    folder.assert_holds_only(&file.bytes);
}

/// Versions that are as alike as their kind of validator allows.
fn version(kind: usize, number: u64, length: usize) -> File {
    let strong = format!("\"{number}\"");
    let settled = format!(
        "Sun, 09 Sep 2001 01:{:02}:{:02} GMT",
        number / 60,
        number % 60
    );
    let kinds: [&[_]; _] = [
        &[("etag", &strong[..])],
        &[("last-modified", &settled), A_DAY_LATER],
        &[("etag", "W/\"1\"")],
        &[MODIFIED, A_SECOND_LATER],
        &[TAG_OF_DATE, MODIFIED, A_SECOND_LATER],
        &[],
    ];
    File::new(number, length, kinds[kind])
}

async fn no_cuts_or_changes_ever_join_two_versions(case: Case) {
    let clients = [case.client(), case.client_without_retries()];
    let mut continued = 0;
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (kind, folder) = (random.usize(..10) % 8 % 6, Folder::new());
        let length = random.choice([2, 3000, 600_000]).unwrap();
        let mut number = 0;
        let script = Vec::from_iter(
            iter::repeat_with(|| {
                number += u64::from(random.u8(..4) == 0);
                (number, random.u8(..8), random.usize(..length))
            })
            .take(8),
        );
        let step = move |visit: usize| {
            script
                .get(visit - 1)
                .copied()
                .unwrap_or((number, 7, length))
        };
        let played = step.clone();
        let server = Server::start(move |request| {
            let (number, fault, most) = played(request.visit);
            let file = version(kind, number, length);
            match fault {
                0 => Reply::status(500),
                1 => file.from(None, most),
                2 => file.from(offset(request).map(|offset| offset / 2), most),
                3 | 4 => file.from(offset(request), most),
                _ => file.answer(request, most),
            }
        });

        while (folder
            .fetch(&clients[random.usize(..2)], &server)
            .await
            .result)
            .is_err()
        {}

        println!("seed {seed}");
        let last = last(&server);
        folder.assert_holds_only(&version(kind, step(last.visit).0, length).bytes);
        continued += usize::from(offset(&last).is_some());
    }
    assert!(continued >= 15, "only {continued} ended in a range");
}
