//! The value of a variable reaches the server, and nothing else.

use reqflow_tests::{Fault, Reply, Server};

use crate::harness::{Folder, KEY, server};

const TEMPLATES: &str = r#"-H 'X-Note: {{env.KEY}}' -u 'ann:{{env.KEY}}' --json '["{{env.KEY}}"]'"#;

#[track_caller]
fn assert_hidden(text: &str) {
    let base64 = "YW5uOnMzY3Iz";
    assert!(
        text.contains("{{env.KEY}}") && !text.contains("s3cr3t") && !text.contains(base64),
        "{text}"
    );
}

#[test]
fn a_secret_is_sent_but_never_written() {
    let server = Server::start(|request| match request.path().split('/').nth(1).unwrap() {
        "moved" => Reply::redirect(307, request.path().replace("moved", "here")),
        "astray" => Reply::redirect(307, format!("ftp://x.test{}", request.path())),
        "broken" => Reply::fault(Fault::Reset),
        _ => Reply::status(200).header("link", request.path().replace('%', "%25")),
    });
    let folder = Folder::with("a.csv", "path\nmoved\nastray\nbroken\n..\n");
    let url = server.url("/{{path}}/{{env.KEY}}?k={{env.KEY}}");
    for output in ["out.jsonl -i", "out.csv -i", "out.txt"] {
        let run = folder.run(format!(
            "a.csv --url '{url}' {TEMPLATES} -v --log-dir logs --summary summary -o {output}"
        ));
        assert_hidden(&run.exits(1).stderr);
    }
    for name in [
        "out.jsonl",
        "out.csv",
        "out.txt",
        &format!("logs/{}", folder.names("logs")[0]),
    ] {
        assert_hidden(&folder.read(name));
    }
    assert!(!(folder.read("summary") + &folder.read("out.jsonl.journal")).contains("s3cr3t"));

    let request = &server.requests()[0];
    assert!(request.path().ends_with("/s3cr3t%2FK%2By"));
    assert_eq!(
        (request.header("x-note"), request.text()),
        (Some(KEY), &*format!("[\"{KEY}\"]"))
    );
}

#[test]
fn a_whole_url_can_be_the_secret() {
    let server = server();
    let hook = server
        .url("/hooks/s3cr3t?v=1")
        .replace("http://", "HTTP://ann:pw@");
    let run = Folder::with("a.csv", "id\n1\n")
        .script(&format!(
            "KEY='{hook}' reqflow a.csv -v --no-body --url {{{{env.KEY}}}}"
        ))
        .finish();
    assert_hidden(&run.exits(0).stdout);
    assert_hidden(&run.stderr);
    assert_eq!(server.hits("/hooks/s3cr3t?v=1"), 1);
}

#[test]
fn a_dry_run_hides_secrets_and_touches_nothing() {
    let server = server();
    let folder = Folder::with("a.csv", "id\n1\n");
    let url = server.url("/{{env.KEY}}");
    let run = folder.run(format!("a.csv --url '{url}' {TEMPLATES} -H 'X-Api-Key: s3cr3t' --dry-run -o out --save d --log-dir logs"));
    assert_hidden(&run.exits(0).stdout);
    assert_eq!(
        (server.connections(), folder.names("")),
        (0, vec!["a.csv".into()])
    );
}

#[test]
fn a_secret_that_looks_percent_encoded_is_hidden_too() {
    let server = server();
    let run = Folder::with("a.csv", "id\n1\n")
        .script(&format!(
            "KEY='{}' reqflow a.csv -v --no-body --url {{{{env.KEY}}}}",
            server.url("/100%25/s3cr3t")
        ))
        .finish();
    assert_hidden(&run.exits(0).stderr);
}

#[test]
fn a_bad_url_is_recorded_without_its_password() {
    let urls = ["http://", "http:/", "http:///", "//", ""]
        .map(|start| format!("{start}ann:s3cr3t@a.test:99999/?to=http://b\n"));
    let run = Folder::with("a.txt", urls.concat()).run("a.txt");
    assert!(!run.exits(1).stdout.contains("s3cr3t"), "{}", run.stdout);
    assert_eq!(run.stdout.matches("a.test:99999").count(), 5);
}

#[test]
fn a_secret_that_overlaps_another_is_hidden_too() {
    let server = server();
    let url = server.url("/us{{env.KEY}}");
    let run = Folder::with("a.csv", "id\n1\n")
        .script(&format!(
            "NAME=uss reqflow a.csv -v --url '{url}' -A '{{{{env.NAME}}}}'"
        ))
        .finish();
    assert_hidden(&run.exits(0).stderr);
}
