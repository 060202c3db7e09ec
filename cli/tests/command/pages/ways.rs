//! The ways from one page to the next, and the records that pages make.

use std::time::Duration;

use reqflow_tests::Server;
use serde_json::{Value, json};

use super::{WAYS, assert_whole, chains, export, listing, page_from, parameter};
use crate::harness::{Folder, column, json_reply, parse};

const COUNTS: [u64; 4] = [25, 0, 30, 3];

#[test]
fn each_way_gives_every_item_once() {
    let server = Server::start(listing);
    for way in WAYS {
        let run = chains(&COUNTS).run(format!("{} {way}", export(&server)));
        assert_whole(
            &parse(&run.exits(0).says("4 rows").says("with 58 items").stdout),
            &COUNTS,
        );
    }
}

#[test]
fn a_page_number_goes_on_from_the_one_in_the_url() {
    let server = Server::start(|request| {
        let page: u64 = parameter(request, "page%5Bnumber%5D")
            .or(parameter(request, "page[number]"))
            .unwrap()
            .parse()
            .unwrap();
        page_from(request, (page - 1) * 10)
    });
    let job = |query| {
        format!(
            "'{}{query}' --next 'page[number]+1' --items /items",
            server.url("/c/15")
        )
    };
    Folder::new()
        .run(job(""))
        .exits(1)
        .says("put page[number]=1");
    assert!(server.requests().is_empty());
    assert_eq!(
        Folder::new()
            .run(job("?page[number]=1&q=a%20b"))
            .exits(0)
            .records()
            .len(),
        15
    );
    assert_eq!(
        server.requests()[2].target,
        "/c/15?page%5Bnumber%5D=3&q=a%20b"
    );
}

#[test]
fn a_cursor_or_count_goes_where_a_template_has_it() {
    for (options, first) in [
        ("--next from=/cursor", "null"),
        ("--next from+10 --while /more --set from:=0", "0"),
    ] {
        let server = Server::start(|request| {
            let body: Value = request.text().parse().unwrap();
            page_from(request, body["from"].as_u64().unwrap_or(0))
        });
        let body = r#"--json '{"from":{{from}}}' -H 'Idempotency-Key: {{chain}}'"#;
        let run = chains(&[25]).run(format!("{} {body} {options}", export(&server)));
        assert_whole(&run.exits(0).records(), &[25]);
        let sent = server.requests().into_iter().map(|request| {
            format!(
                "{} {} {:?}",
                request.target,
                request.text(),
                request.header("idempotency-key")
            )
        });
        let expected = [(first, Some("c0")), ("10", None), ("20", None)];
        let expected = expected.map(|(from, key)| format!("/c0/25 {{\"from\":{from}}} {key:?}"));
        assert_eq!(Vec::from_iter(sent), expected);
    }
}

#[test]
fn without_items_each_page_is_a_record() {
    let server = Server::start(listing);
    let records = Folder::new()
        .run(format!("{} --next link", server.url("/c/25")))
        .exits(0)
        .records();
    assert_eq!(column(&records, "/page"), json!([1, 2, 3]));
    assert_eq!(column(&records, "/json/items/0/n"), json!([0, 10, 20]));
    assert_eq!(records[2]["url"], server.url("/c/25?from=20"));
}

#[test]
fn items_make_a_table_and_only_the_first_of_a_page_has_its_cost() {
    let (server, folder) = (Server::start(listing), chains(&[12]));
    let options = "--next link --extract n=/n --cost-from /items/0/after -o out.csv";
    folder
        .run(format!("{} {options}", export(&server)))
        .exits(0);
    let mut table = csv::Reader::from_path(folder.path("out.csv")).unwrap();
    let header = table.headers().unwrap().clone();
    let cells = |row: csv::StringRecord| {
        ["n", "page", "cost", "body"]
            .map(|name| row[header.iter().position(|own| own == name).unwrap()].to_owned())
    };
    let rows = Vec::from_iter(table.records().map(|row| cells(row.unwrap()).join(",")));
    assert_eq!(rows[8..], ["8,1,,", "9,1,,", "10,2,11,", "11,2,,"]);
}

#[test]
fn ordered_chains_come_out_in_order_though_they_page_side_by_side() {
    for output in ["", "-o out.jsonl"] {
        let server = Server::start(|request| {
            let is_first = request.path().starts_with("/c0");
            listing(request).delay(Duration::from_millis(if is_first { 30 } else { 0 }))
        });
        let folder = chains(&COUNTS);
        let run = folder.run(format!(
            "{} --next link --ordered {output}",
            export(&server)
        ));
        let records = parse(&(run.exits(0).stdout.clone() + &folder.read("out.jsonl")));
        assert_whole(&records, &COUNTS);
        assert!(records.is_sorted_by_key(|record| record["line"].as_u64()));
    }
}

#[test]
fn shards_and_ids_double_no_item() {
    let (server, folder) = (Server::start(listing), chains(&COUNTS));
    folder.append("in.csv", "c0,25\n");
    let shard = |index| {
        let options = format!("--next link --id '{{{{chain}}}}' --shard {index}/2 --shard-by row");
        parse(
            &folder
                .run(format!("{} {options}", export(&server)))
                .exits(0)
                .stdout,
        )
    };
    assert_whole(&[shard(0), shard(1)].concat(), &COUNTS);
}

#[test]
fn a_dry_run_shows_first_pages_and_mistakes_are_refused() {
    let (server, folder) = (Server::start(listing), chains(&[25]));
    let run = folder.run(format!("{} --next from=/cursor --dry-run", export(&server)));
    assert_eq!(
        column(&run.exits(0).records(), "/url"),
        json!([server.url("/c0/25")])
    );
    for (options, reason) in [
        ("--next cursor", "a count such as page+1"),
        ("--next page+0", "a count such as page+1"),
        ("--next after=meta.cursor", "as in /meta/cursor"),
        ("--next page+1", "a way to tell the last page"),
        ("--max-pages 2", "--while and --max-pages need --next"),
        ("--items header:a", "a JSON pointer"),
        ("--next link --save pages", "cannot be used together"),
        ("--items '' --format text", "--format jsonl"),
    ] {
        folder
            .run(format!("{} {options}", server.url("/c/1")))
            .refuses(reason);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_page_too_long_for_memory_reaches_an_output_that_has_another_name() {
    let items = vec!["x".repeat(1000); 5000];
    let server = Server::start(move |_| json_reply(json!(items)));
    let (folder, url) = (Folder::new(), server.url("/"));

    folder
        .run(format!("{url} --items '' -o /dev/fd/3 3>out.jsonl"))
        .exits(0);

    assert_eq!(folder.records("out.jsonl").len(), 5000);
}
