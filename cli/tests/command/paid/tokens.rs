//! Tokens that expire.

use std::sync::Mutex;

use reqflow_tests::{Received, Reply, Server};
use serde_json::{Value, json};

use super::{assert_none_paid_twice, calls, completion, prompts};
use crate::harness::{Folder, column, parse};

/// Prints `secret/1/token` the first time, `secret/2/token` the second, and so on.
const COMMAND: &str = r#"--token-command 'n=0; test -f runs && read n < runs; echo $((n+1)) > new; /bin/mv new runs; echo secret/$((n+1))/token'"#;
const BEARER: &str = "-H 'Authorization: Bearer {{token}}'";

fn serial(request: &Received) -> usize {
    let token = request.header("authorization").unwrap();
    token.split('/').nth(1).unwrap().parse().unwrap()
}

/// Takes each token for 50 calls, and quotes it in each reply. Also gives the calls that it took.
fn expiring() -> (Server, std::sync::Arc<Mutex<Vec<Received>>>) {
    let taken = std::sync::Arc::new(Mutex::new(Vec::<Received>::new()));
    let server = Server::start({
        let taken = taken.clone();
        move |request| {
            let mut taken = taken.lock().unwrap();
            if taken
                .iter()
                .filter(|old| serial(old) == serial(request))
                .count()
                == 50
            {
                return Reply::status(401);
            }
            taken.push(request.clone());
            completion(request).header("x-seen", request.header("authorization").unwrap())
        }
    });
    (server, taken)
}

#[test]
fn one_renewal_serves_all_the_requests_that_a_stale_token_failed() {
    let ((server, taken), folder) = (expiring(), prompts(220));
    let job = format!(
        "{} {COMMAND} {BEARER} -c 8 --retries 0 --ordered -i -v",
        calls(&server)
    );
    let run = folder.run(job);
    assert_eq!(
        column(&parse(&run.exits(0).stdout), "/line"),
        (2..=221).collect::<Value>()
    );
    assert_eq!(
        (folder.read("runs").trim(), taken.lock().unwrap().len()),
        ("5", 220)
    );
    assert_eq!(run.records()[0]["headers"]["x-seen"], "Bearer {{token}}");
    assert!(!run.stdout.contains("secret/") && !run.stderr.contains("secret/"));
}

#[test]
fn a_token_is_escaped_for_its_place_and_never_shown() {
    let server = Server::start(|_| Reply::ok(""));
    let folder = Folder::with("in.csv", "token\n{{token}}\n");
    let job = format!(
        r#"in.csv --token-command 'echo "a\"b &cdefgh"' --url '{}' -u 'me:{{{{token}}}}' --json '[{{{{token}}}}]'"#,
        server.url("/?t={{token}}")
    );
    for shown in [folder.run(format!("{job} --dry-run")), folder.run(&job)] {
        assert_eq!(
            shown.exits(0).records()[0]["url"],
            server.url("/?t={{token}}")
        );
        assert!(!shown.stdout.contains("cdefgh"));
    }
    let [request] = &server.requests()[..] else {
        panic!("not one request")
    };
    assert_eq!(request.target, "/?t=a%22b%20%26cdefgh");
    assert_eq!(
        request.header("authorization"),
        Some("Basic bWU6YSJiICZjZGVmZ2g=")
    );
    assert_eq!(request.text(), r#"["a\"b &cdefgh"]"#);
}

#[test]
fn a_token_that_is_never_taken_leaves_the_rows_for_later() {
    let (server, folder) = (Server::start(|_| Reply::status(401)), prompts(200));
    folder
        .run(format!(
            "{} {COMMAND} {BEARER} -o out.jsonl",
            calls(&server)
        ))
        .exits(3)
        .says("denied");
    assert_eq!(folder.read("runs").trim(), "2");
}

#[test]
fn a_row_that_no_token_opens_fails_alone() {
    let server = Server::start(|request| match request.text().contains("\"p2\"") {
        true => Reply::status(401),
        false => completion(request),
    });
    let folder = prompts(3);
    let run = folder.run(format!("{} {COMMAND} {BEARER} -c 1", calls(&server)));
    assert_eq!(
        column(&run.exits(1).records(), "/status"),
        json!([200, 401, 200])
    );
    assert_eq!(folder.read("runs").trim(), "2");
}

#[test]
fn a_command_that_fails_stops_the_run_and_loses_no_row() {
    let ((server, taken), folder) = (expiring(), prompts(80));
    let job = format!("{} {BEARER} -o out.jsonl --resume", calls(&server));
    for (command, reason) in [
        ("exit 7", "exit status: 7"),
        ("true", "printed nothing"),
        ("echo a; echo b", "several lines"),
        (
            "while echo aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa; do :; done",
            "over 64 KiB",
        ),
    ] {
        folder
            .run(format!("{job} --token-command '{command}'"))
            .refuses(reason);
    }
    assert_eq!(folder.names(""), ["in.csv"]);

    let once = "--token-command 'test ! -f ran && : > ran && echo secret/9/token'";
    folder
        .run(format!("{job} {once}"))
        .exits(2)
        .says("--token-command gave no token");
    folder.run(format!("{job} {COMMAND}")).exits(0);
    assert_eq!(
        (
            folder.records("out.jsonl").len(),
            taken.lock().unwrap().len()
        ),
        (80, 80)
    );
}

#[test]
fn kills_during_renewals_pay_for_no_call_twice() {
    let ((server, taken), folder) = (expiring(), prompts(600));
    let job = format!(
        "{} {COMMAND} {BEARER} -c 8 -o out.jsonl --resume",
        calls(&server)
    );
    folder.kill_repeatedly(&job, &server, 10);
    let _ = folder.run(&job);
    assert_eq!(
        column(&folder.records("out.jsonl"), "/line"),
        (2..=601).collect::<Value>()
    );
    assert_none_paid_twice(taken.lock().unwrap().iter());
    assert!(!folder.read("out.jsonl.journal").contains("secret/"));
}

#[test]
fn a_token_is_hidden_in_its_basic_form_too() {
    let server = Server::start(|request| {
        Reply::status(401).body(request.header("authorization").unwrap().to_owned())
    });
    let run = prompts(1).run(format!(
        "{} {COMMAND} -u 'me:{{{{token}}}}'",
        calls(&server)
    ));
    let shown = run.stdout + &run.stderr;
    assert!(
        shown.contains("Basic {{token}}") && !shown.contains("bWU6"),
        "{shown}"
    );
}
