//! A pair uses the runtime that it names, and no other.

use std::fs;

use reqflow_tests::Server;

use crate::harness::{Case, Sending, child_input, ok};

on_pairs!(no_tokio_runtime_is_started: hyper_smol);

/// Every reactor has an epoll instance, whichever thread it hides on.
fn reactors() -> usize {
    let files = fs::read_dir("/proc/self/fd").unwrap();
    let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    targets
        .filter(|target| target.as_os_str() == "anon_inode:[eventpoll]")
        .count()
}

async fn no_tokio_runtime_is_started(case: Case) {
    // The servers run on tokio, so they stay in the parent.
    let Some(urls) = child_input() else {
        let (http1, http2) = (Server::start(ok), Server::builder().http2().start(ok));
        let urls = format!("{} {}", http1.url("/"), http2.url("/"));
        return case.run_child(&urls.replace("127.0.0.1", "localhost"), &[]);
    };
    let client = case.client_with(|config| config.insecure = true);
    for url in urls.split(' ') {
        client.success(url).await;
    }

    assert_eq!(reactors(), 1, "smol's, and no other");
    for thread in fs::read_dir("/proc/self/task").unwrap() {
        let name = fs::read_to_string(thread.unwrap().path().join("comm")).unwrap_or_default();
        assert!(!name.starts_with("tokio"), "{name}");
    }
}
