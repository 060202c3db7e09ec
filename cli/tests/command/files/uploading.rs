//! Files as bodies, and in forms.

use std::collections::HashMap;
use std::fs;

use reqflow_tests::Received;
use serde_json::json;

use crate::harness::{Folder, column, server};

/// A form's parts, with their heads.
fn parts(request: &Received) -> Vec<String> {
    let (_, boundary) = request
        .header("content-type")
        .unwrap()
        .split_once("boundary=")
        .unwrap();
    let parts = request
        .text()
        .split(&format!("--{boundary}"))
        .map(|part| part.trim().replace("\r\n", "|"))
        .collect::<Vec<_>>();
    let unnamed = |part: &String| part.replace("Content-Disposition: form-data; ", "");
    parts[1..parts.len() - 1].iter().map(unnamed).collect()
}

#[test]
fn each_rows_file_is_put_and_a_missing_one_is_sent_once_it_is_there() {
    let (server, folder) = (
        server(),
        Folder::with("list.txt", "./up/a b.bin\nup/later\n"),
    );
    fs::create_dir(folder.path("up")).unwrap();
    folder.write("up/a b.bin", b"\0\r\n\xff");
    let job = format!(
        "list.txt -T '{{{{url}}}}' --url '{}' -o out.jsonl --resume",
        server.url("/dav/?v=1")
    );

    let shown = folder.run(format!("{job} --dry-run")).exits(1).records();
    assert_eq!(
        (&shown[0]["method"], &shown[0]["upload"]),
        (&json!("PUT"), &json!("./up/a b.bin"))
    );
    assert!(
        shown[1]["error"]["message"]
            .as_str()
            .unwrap()
            .starts_with("cannot read up/later")
    );
    folder.run(&job).exits(1).says("up/later");
    assert_eq!(
        column(&folder.records("out.jsonl"), "/error/kind"),
        json!([null, "upload"])
    );
    folder.write("up/later", "");
    folder.run(&job).exits(0);

    let sent = server.requests().into_iter().map(|request| {
        (
            format!("{} {}", request.method, request.target),
            request.body.to_vec(),
        )
    });
    let expected = [
        ("PUT /dav/a%20b.bin?v=1", &b"\0\r\n\xff"[..]),
        ("PUT /dav/later?v=1", b""),
    ];
    assert_eq!(
        Vec::from_iter(sent),
        expected.map(|(line, body)| (line.to_owned(), body.to_vec()))
    );
}

#[test]
fn a_value_cannot_lead_out_of_the_folder_that_a_template_names() {
    let (server, folder) = (
        server(),
        Folder::with("in.csv", "name\n../secret\na/../../secret\n"),
    );
    fs::create_dir_all(folder.path("up/a")).unwrap();
    folder.write("secret", "s");
    for option in ["-T 'up/{{name}}'", "-F 'f=@up/{{name}}'"] {
        let run = folder.run(format!("in.csv --url {} {option}", server.url("/x")));
        run.exits(1)
            .says("2 × the \"name\" field cannot be used: it would lead out");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_form_has_texts_and_files_and_a_rows_value_stays_text() {
    let rows = "file,note\na.png,@a.png\na.png,<a.png;type=x/y\n";
    let (server, folder) = (server(), Folder::with("in.csv", rows));
    folder.write("a.png", "pixels");
    let form = "-F 'note={{note}}' -F 'f=@{{file}}' -F 'g=@a.png;filename=b.txt;type=text/x' -F 'h=<a.png' -F 'api_key={{env.KEY}}'";
    let job = format!(
        "in.csv --url {} {form} -c 1 -o out.jsonl --resume",
        server.url("/")
    );
    let shown = folder.run(format!("{job} --dry-run")).exits(0).records();
    assert_eq!(shown[0]["form"][1], json!({ "name": "f", "file": "a.png" }));
    assert_eq!(shown[0]["form"][4]["text"], "{{env.KEY}}");

    // The boundary differs from run to run, and that is no change of the requests.
    folder.run(format!("{job} --take 1")).exits(0);
    assert!(!folder.run(&job).exits(0).stderr.contains("another method"));
    let requests = server.requests();
    assert_eq!(requests[0].method, "POST");
    assert_eq!(
        parts(&requests[0]),
        [
            r#"name="note"||@a.png"#,
            r#"name="f"; filename="a.png"|Content-Type: image/png||pixels"#,
            r#"name="g"; filename="b.txt"|Content-Type: text/x||pixels"#,
            r#"name="h"||pixels"#,
            r#"name="api_key"||s3cr3t/K+y"#,
        ]
    );
    assert_eq!(parts(&requests[1])[0], r#"name="note"||<a.png;type=x/y"#);
}

#[test]
fn a_form_string_is_text_and_keeps_its_place() {
    let server = server();
    let form = "--form-string a=@gone -F b=1 --form-string 'c=<p>;type=x/y'";
    Folder::new()
        .run(format!("{} {form}", server.url("/")))
        .exits(0);
    assert_eq!(
        parts(&server.requests()[0]),
        [
            r#"name="a"||@gone"#,
            r#"name="b"||1"#,
            r#"name="c"||<p>;type=x/y"#
        ]
    );
}

#[test]
fn a_mistake_is_refused_before_anything_is_sent() {
    let server = server();
    for (options, reason) in [
        ("-T gone.bin", "cannot read gone.bin"),
        ("-T .", "not a regular file"),
        ("-T -", "name a file"),
        ("-F f=@gone.bin", "cannot read gone.bin"),
        ("-F file", "NAME=@FILE"),
        ("-F a=b --json 1", "--json and --form"),
        ("-T '{{path}}'", "no \"path\" field"),
    ] {
        Folder::new()
            .run(format!("{} {options}", server.url("/")))
            .refuses(reason);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn kills_put_every_file_and_post_no_form_twice() {
    for option in ["-T '{{url}}'", "-F 'f=@{{url}}'"] {
        let (server, folder) = (server(), Folder::new());
        let content = |name: &str| name.repeat(2000);
        let names = Vec::from_iter((0..400).map(|n| format!("{n}.bin")));
        names
            .iter()
            .for_each(|name| folder.write(name, content(name)));
        folder.write("list.txt", names.join("\n"));
        let job = format!(
            "list.txt {option} --url '{}' -c 8 -o out.jsonl --resume",
            server.url("/{{url}}")
        );
        folder.kill_repeatedly(&job, &server, 20);
        let _ = folder.run(&job);

        let (requests, mut sent) = (server.requests(), HashMap::new());
        for request in &requests {
            let is_repeat = sent.insert(&request.path()[1..], request.text()).is_some();
            assert!(!is_repeat || request.method == "PUT");
        }
        let records = folder.records("out.jsonl");
        assert_eq!(records.len(), names.len());
        for (name, record) in names.iter().zip(records) {
            let is_lost = option.starts_with("-F") && record["error"]["kind"] == "interrupted";
            assert!(
                is_lost || sent[&**name].contains(&content(name)),
                "{record}"
            );
        }
    }
}

#[test]
fn two_files_of_one_name_are_not_put_in_one_place() {
    for (id, later) in [("", "a/1\nb/1\n"), ("--id '{{url}}'", "b/1\n")] {
        let (server, folder) = (server(), Folder::with("list.txt", "a/1\nb/1\n"));
        for name in ["a", "b"] {
            fs::create_dir(folder.path(name)).unwrap();
            folder.write(&format!("{name}/1"), name);
        }
        let job = format!(
            "list.txt -T '{{{{url}}}}' --url {} {id} -o out.jsonl",
            server.url("/dav/")
        );
        folder.run(&job).exits(1).says("b/1 would replace");
        folder.write("list.txt", later);
        folder
            .run(format!("{job} --retry-failed"))
            .exits(1)
            .says("b/1 would replace");
        assert_eq!(server.requests().len(), 1);
    }
}
