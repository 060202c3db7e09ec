//! Downloads that go on from where they were cut, and the names that they get.

use reqflow_tests::{Fault, Reply, Server, wait_until};
use serde_json::json;

use super::{SAVE, Site, paths, start_of};
use crate::harness::{Folder, column, list, server};

const SIZE: usize = 1 << 20;

/// Kills a download of the site's one file once half has come, and runs it again against `rest`.
fn kill_halfway(
    site: &Site,
    change: bool,
    rest: fn(&Site, &reqflow_tests::Received) -> Reply,
) -> Vec<Option<usize>> {
    let paths = paths(1, SIZE);
    let server = Server::start({
        let site = site.clone();
        move |request| match request.visit {
            1 => {
                let (bytes, etag) = site.content(request.path());
                let head = Reply::status(200)
                    .header("etag", etag)
                    .header("content-length", SIZE.to_string());
                head.chunks([bytes[..SIZE / 2].to_vec()]).then(Fault::Stall)
            }
            _ => rest(&site, request),
        }
    });
    let folder = Folder::with("urls.txt", list(&server, &paths));
    let run = folder.start(SAVE);
    let has_note = || {
        folder.names("got").iter().any(|name| {
            !folder.bytes(&format!("got/{name}")).is_empty() && name.ends_with(".version")
        })
    };
    wait_until("a part that can be continued", || {
        folder.path("got").exists() && has_note()
    });
    drop(run);
    if change {
        site.change(&paths[0]);
    }
    folder.run(format!("{SAVE} --resume")).exits(0);
    site.assert_saved(&folder, &paths);
    server.requests()[1..].iter().map(start_of).collect()
}

#[test]
fn a_killed_download_goes_on_unless_its_file_has_changed() {
    for change in [false, true] {
        let starts = kill_halfway(&Site::default(), change, Site::answer);
        assert!(matches!(starts[..], [Some(1..)]), "{starts:?}");
    }
}

#[test]
fn a_wrong_range_is_never_joined() {
    let starts = kill_halfway(&Site::default(), false, |site, request| {
        match start_of(request) {
            Some(_) => {
                let range = format!("bytes 1-3/{SIZE}");
                Reply::status(206)
                    .header("etag", site.content(request.path()).1)
                    .header("content-range", range)
                    .body("abc")
            }
            None => site.answer(request),
        }
    });
    assert!(matches!(starts[..], [Some(_), None]), "{starts:?}");
}

#[test]
fn kills_leave_every_file_right_though_files_change() {
    let (site, paths) = (Site::default(), paths(150, 600_000));
    let server = site.start();
    let folder = Folder::with("urls.txt", list(&server, &paths));
    for round in 0..4 {
        folder.kill_repeatedly(&format!("{SAVE} --resume -c 8"), &server, 5);
        paths
            .iter()
            .skip(round)
            .step_by(7)
            .for_each(|path| site.change(path));
    }
    folder.run(format!("{SAVE} --update")).exits(0);
    site.assert_saved(&folder, &paths);
    assert_eq!(folder.records("out.jsonl").len(), paths.len());
}

#[test]
fn a_urls_last_segment_names_a_file_inside_the_folder() {
    let server = server();
    let urls = [
        "/a/x.txt?v=1",
        "/b/X.txt",
        "/caf%C3%A9%20a.csv",
        "/..%2F..%2Fout.jsonl",
        "/a/%2e%2e",
        "/.profile",
        "/a%00%0Ab",
        "/5",
    ];
    let folder = Folder::with("urls.txt", list(&server, urls));
    folder.run(SAVE).exits(0);
    let names = [
        "x.txt",
        "X~2.txt",
        "café a.csv",
        "_._.._out.jsonl",
        "5",
        "_profile",
        "a__b",
        "5~8",
    ];
    assert_eq!(
        column(&folder.records("out.jsonl"), "/file"),
        json!(names.map(|name| format!("got/{name}")))
    );
    assert_eq!(folder.names("got").len(), names.len());
    folder
        .run("urls.txt -O --save-as a")
        .refuses("--save-as and --remote-name");
}
