//! Values of a reply, by name.

use reqflow_tests::{Reply, Server};
use serde_json::json;

use super::{calls, completion, prompt, prompts};
use crate::harness::{Folder, KEY, column, json_reply};

#[test]
fn a_body_is_kept_only_if_a_pointer_finds_nothing() {
    let server = Server::start(|request| match &*prompt(request) {
        "p2" => json_reply(json!({ "choices": [{ "text": null, "refusal": "no" }] })),
        "p3" => Reply::ok("not JSON"),
        "p4" => Reply::status(400).body("too long"),
        _ => completion(request),
    });
    let job = format!("{} --extract answer=/choices/-1/text", calls(&server));
    let records = prompts(4).run(&job).exits(1).records();
    assert_eq!(
        column(&records, "/fields/answer"),
        json!(["P1", null, null, null])
    );
    assert_eq!(
        column(&records, "/json/choices/0/refusal"),
        json!([null, "no", null, null])
    );
    assert_eq!(
        column(&records, "/body"),
        json!([null, null, "not JSON", "too long"])
    );
    assert!(records[0].get("json").is_none());

    let records = prompts(1).run(format!("{job} --body")).exits(0).records();
    assert_eq!(records[0]["json"]["usage"]["total_tokens"], 200);
    let records = prompts(3)
        .run(format!("{job} --no-body"))
        .exits(0)
        .records();
    assert_eq!(column(&records, "/body"), json!([null, null, null]));
    assert_eq!(records[0]["fields"]["answer"], "P1");
}

#[test]
fn a_table_gets_a_column_for_each_and_the_values_stay_text() {
    let server = Server::start(|_| {
        let body = json!({ "status": "=1+1", "n": -5, "tags": ["a"], "key": KEY });
        json_reply(body).header("x-total", "7")
    });
    let folder = Folder::with("in.csv", format!("url,n\n{},1\n", server.url("/")));
    let fields = [
        "status=/status",
        "n=/n",
        "tags=/tags",
        "key=/key",
        "total=header:X-Total",
    ];
    let options = fields.map(|field| format!("--extract {field}")).join(" ");
    folder
        .run(format!(
            "in.csv {options} -H 'X-Key: {{{{env.KEY}}}}' -o out.csv"
        ))
        .exits(0);
    let output = folder.read("out.csv");
    let (header, record) = output.split_once('\n').unwrap();
    assert!(
        header
            .starts_with("url,n,status,result_n,tags,key,total,line,result_url,ok,result_status,")
    );
    assert!(
        record.contains(r#",1,'=1+1,-5,"[""a""]",{{env.KEY}},7,2,"#),
        "{record}"
    );
}

#[test]
fn in_bulk_a_pointer_starts_at_the_rows_own_answer() {
    let server = Server::start(|_| json_reply(json!([{ "a": 1 }, { "a": 2 }])));
    let job = format!("{} --bulk 2 --by-position --extract a=/a", calls(&server));
    let records = prompts(2).run(job).exits(0).records();
    assert_eq!(column(&records, "/fields/a"), json!([1, 2]));
}

#[test]
fn a_mistake_is_refused_before_anything_is_sent() {
    let server = Server::start(completion);
    for (options, reason) in [
        ("--extract 'a=choices[0].text'", "as in /choices/0/text"),
        ("--extract /a", "as in answer=/text"),
        ("--extract 'a=header:a b'", "a header's name"),
        ("--extract a=/a --extract A=/b", "twice"),
        ("--extract a=/a --format text", "--format jsonl"),
        ("--extract a=/a --save bodies", "no JSON pointer reaches"),
        ("--cost-from usage", "starts with a slash"),
        ("--budget nan", "--budget must be a number"),
        ("--budget 5 --bulk 2 --by-position", "--bulk and --budget"),
        ("--take 0", "above 0"),
        ("--id same", "a row's fields"),
        ("--id '{{sku}}'", "no \"sku\" column"),
        ("--token-command 'echo a'", "nothing sends"),
    ] {
        prompts(2)
            .run(format!("{} {options}", calls(&server)))
            .refuses(reason);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_pointer_that_finds_nothing_is_told_once_and_none_can_change_on_resuming() {
    let (server, folder) = (Server::start(completion), prompts(3));
    let job = format!("{} -o out.jsonl --resume", calls(&server));
    let run = folder.run(format!("{job} --items /choices --extract a=/txt --take 2"));
    assert_eq!(
        run.exits(0)
            .stderr
            .matches("--extract finds nothing for a")
            .count(),
        1
    );
    for options in ["--extract a=/txt", "--items /choices --extract a=/text"] {
        folder
            .run(format!("{job} {options}"))
            .refuses("it was begun as");
    }
}
