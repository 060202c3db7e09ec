//! Files that are sent, and files that are saved.

mod continuing;
mod saving;
mod updating;
mod uploading;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqflow_tests::{Received, Reply, Server};

use crate::harness::Folder;

/// A server of files, each with a version that a test can change.
#[derive(Clone, Default)]
pub(crate) struct Site {
    versions: Arc<Mutex<HashMap<String, u64>>>,
}

impl Site {
    /// `/SIZE/NAME` has that many random bytes, which differ from version to version.
    pub(crate) fn content(&self, path: &str) -> (Vec<u8>, String) {
        let version = self
            .versions
            .lock()
            .unwrap()
            .get(path)
            .copied()
            .unwrap_or(0);
        let mut bytes = vec![0; path.split('/').nth(1).unwrap().parse().unwrap()];
        let seed = xxhash_rust::xxh3::xxh3_64_with_seed(path.as_bytes(), version);
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        (bytes, format!("\"{seed:x}\""))
    }

    pub(crate) fn change(&self, path: &str) {
        *self
            .versions
            .lock()
            .unwrap()
            .entry(path.into())
            .or_default() += 1;
    }

    /// Heeds `If-None-Match`, `Range` and `If-Range`. A large body comes slowly.
    pub(crate) fn answer(&self, request: &Received) -> Reply {
        let (bytes, etag) = self.content(request.path());
        if request.header("if-none-match") == Some(&etag) {
            return Reply::status(304);
        }
        let size = bytes.len();
        let (reply, start) =
            match start_of(request).filter(|_| request.header("if-range") == Some(&etag)) {
                Some(start) if start >= size => return Reply::status(416),
                Some(start) => (
                    Reply::status(206).header(
                        "content-range",
                        format!("bytes {start}-{}/{size}", size - 1),
                    ),
                    start,
                ),
                None => (Reply::status(200), 0),
            };
        let chunks = Vec::from_iter(bytes[start..].chunks(64 << 10).map(<[u8]>::to_vec));
        let reply = reply
            .header("etag", etag)
            .header("content-length", (size - start).to_string());
        reply.chunks(chunks).trickle(Duration::from_millis(2))
    }

    fn start(&self) -> Server {
        let this = self.clone();
        Server::start(move |request| this.answer(request))
    }

    /// `got` has each of these files as it is now, and nothing else.
    #[track_caller]
    fn assert_saved(&self, folder: &Folder, paths: &[String]) {
        for path in paths {
            let name = path.rsplit('/').next().unwrap();
            assert!(
                folder.bytes(&format!("got/{name}")) == self.content(path).0,
                "{path} differs"
            );
        }
        assert_eq!(
            folder.names("got").len(),
            paths.len(),
            "{:?}",
            folder.names("got")
        );
    }
}

fn start_of(request: &Received) -> Option<usize> {
    request
        .header("range")?
        .strip_prefix("bytes=")?
        .strip_suffix('-')?
        .parse()
        .ok()
}

/// That many paths of files of that size.
pub(crate) fn paths(count: usize, size: usize) -> Vec<String> {
    (0..count).map(|n| format!("/{size}/{n}.bin")).collect()
}

const SAVE: &str = "urls.txt --save got -O -o out.jsonl";
