//! True costs, budgets, and taking a few rows at a time.

use std::time::Duration;

use reqflow_tests::{Reply, Server};
use serde_json::{Value, json};

use super::{assert_none_paid_twice, calls, completion, prompt, prompts};
use crate::harness::{column, json_reply, parse};

const TRUE_COST: &str = "--cost-from /usage/total_tokens -o out.jsonl --resume";

#[test]
fn a_budget_holds_by_the_estimates_over_all_runs() {
    let (server, folder) = (Server::start(completion), prompts(100));
    let job = format!(
        "{} {TRUE_COST} --cost 1000 --summary sum.json",
        calls(&server)
    );
    folder
        .run(format!("{job} --take 5"))
        .exits(0)
        .says("Stopped early");
    assert_eq!(
        column(&folder.records("out.jsonl"), "/cost"),
        json!(vec![200; 5])
    );

    // The last call that fits starts with 4,000 spent.
    let run = folder.run(format!("{job} --budget 5000"));
    run.exits(3)
        .says("3,200, and 4,200 in all runs, of a budget of 5,000");
    assert_eq!(
        (server.requests().len(), folder.records("out.jsonl").len()),
        (21, 21)
    );
    folder
        .run(format!("{job} --budget 5000"))
        .exits(3)
        .says("Raise that");
    assert_eq!(server.requests().len(), 21);

    folder.run(format!("{job} --budget 1e6")).exits(0);
    let summary: Value = folder.read("sum.json").parse().unwrap();
    assert_eq!(
        summary["cost"],
        json!({ "run": 15800.0, "total": 20000.0, "budget": 1e6 })
    );
    assert_none_paid_twice(&server.requests());
}

#[test]
fn without_an_estimate_a_budget_goes_by_the_costs_so_far() {
    let server =
        Server::start(|_| json_reply(json!({ "usd": 0.1 })).delay(Duration::from_millis(5)));
    let job = format!("{} --cost-from /usd --budget 0.7", calls(&server));
    let run = prompts(100).run(job);
    assert_eq!(
        column(&run.exits(3).records(), "/cost"),
        json!(vec![0.1; 7])
    );
    assert_eq!(server.requests().len(), 7);
}

#[test]
fn a_pointer_that_finds_no_cost_cannot_void_a_budget() {
    let server = Server::start(completion);
    let job = format!("{} --cost-from /usage/tokens", calls(&server));
    prompts(3).run(&job).exits(0).says("finds no number");
    let run = prompts(5000).run(format!("{job} --budget 1000"));
    run.exits(2).says("--budget cannot be kept");
    assert!(server.requests().len() <= 3 + 5);
}

#[test]
fn only_attempts_that_may_have_run_are_charged() {
    let server = Server::start(|request| match (request.path(), &*prompt(request)) {
        ("/", "p1") => Reply::status(400),
        ("/", "p2") => Reply::status(500),
        ("/", _) => Reply::redirect(307, "/moved"),
        _ => completion(request),
    });
    let run = prompts(3).run(format!("{} {TRUE_COST} --cost 1000", calls(&server)));
    run.exits(1).says("cost      1,200\n");
}

#[test]
fn a_redirected_call_counts_once_and_holds_up_no_other() {
    for status in [307, 303] {
        let results = Server::start(|_| json_reply(json!({ "cost": 200 })));
        let target = results.url("/");
        let server = Server::start(move |_| Reply::redirect(status, &target));
        let job = format!(
            "{} --cost 1000 --cost-from /cost --budget 2800 -c 1",
            calls(&server)
        );
        let records = prompts(50).start(job).exit().exits(3).records();
        assert_eq!(column(&records, "/cost"), json!(vec![200; 10]));
        assert_eq!(column(&records, "/attempts"), json!(vec![1; 10]));
    }
}

#[test]
fn shards_share_a_budget() {
    let server = Server::start(completion);
    for shard in 0..2 {
        let options = format!("--budget 10 --shard {shard}/2 --shard-by row");
        let run = prompts(50).run(format!("{} {options}", calls(&server)));
        assert_eq!(run.exits(3).records().len(), 5);
    }
}

#[test]
fn a_dry_run_adds_the_estimates_up_and_takes_as_a_run_would() {
    let server = Server::start(completion);
    let job = format!(
        "{} --cost 1.5 --budget 9 --take 3 --dry-run",
        calls(&server)
    );
    let run = prompts(10).run(job);
    run.exits(0)
        .says("3 rows would be sent")
        .says("add up to 4.5");
    assert_eq!(column(&run.records(), "/cost"), json!([1.5, 1.5, 1.5]));
}

#[test]
fn taking_a_few_at_a_time_ends_in_an_ordered_whole() {
    let (server, folder) = (Server::start(completion), prompts(12));
    let job = format!(
        "{} --take 4 --shuffle --ordered -o out.jsonl --resume",
        calls(&server)
    );
    for taken in [4, 8, 12] {
        let run = folder.run(&job);
        assert_eq!(run.exits(0).stderr.contains("Stopped early"), taken < 12);
        assert_eq!(server.requests().len(), taken);
    }
    assert_eq!(
        column(&parse(&folder.read("out.jsonl")), "/line"),
        (2..=13).collect::<Value>()
    );
}

#[test]
fn taking_from_a_pipe_does_not_wait_for_more() {
    let server = Server::start(|_| Reply::ok(""));
    let mut run = prompts(0).start("--take 1");
    run.type_in(server.url("/") + "\n").exit().exits(0);
}

#[test]
fn a_restart_counts_true_costs_against_the_rate() {
    let (server, folder) = (Server::start(completion), prompts(4));
    // By its estimate, the first call would hold the next run back for a day and a half.
    let job = format!(
        "{} --cost 600000000 --cost-rate 1000000000/2d --take 1",
        calls(&server)
    );
    for _ in 0..3 {
        folder.start(format!("{job} {TRUE_COST}")).exit().exits(0);
    }
}

#[test]
fn kills_neither_pass_the_budget_nor_pay_twice() {
    for method in ["", "--idempotent"] {
        let server = Server::start(|request| completion(request).delay(Duration::from_millis(3)));
        let folder = prompts(1000);
        let job = format!(
            "{} {TRUE_COST} --cost 250 --budget 100000 -c 8 {method}",
            calls(&server)
        );
        folder.kill_repeatedly(&job, &server, 20);
        folder.run(&job).exits(3);

        // A call that a kill cut off counts its estimate, and so wastes some of the budget.
        let paid = server.requests().len() * 200;
        assert!((100_000 - 20 * 8 * 250..=100_000).contains(&paid), "{paid}");
        let mut lines = Vec::from_iter(
            folder
                .records("out.jsonl")
                .into_iter()
                .map(|r| r["line"].clone()),
        );
        let count = lines.len();
        lines.dedup();
        assert_eq!(lines.len(), count);
        if method.is_empty() {
            assert_none_paid_twice(&server.requests());
        }
    }
}

#[test]
fn a_call_of_unknown_cost_stops_a_budget_that_has_no_estimate() {
    for is_killed in [false, true] {
        let delay = Duration::from_secs(if is_killed { 5 } else { 0 });
        let server = Server::start(move |_| Reply::status(500).delay(delay));
        let (folder, job) = (
            prompts(20),
            format!("{} {TRUE_COST} --budget 1000", calls(&server)),
        );
        if is_killed {
            let _running = folder.start(&job);
            reqflow_tests::wait_until("a call", || !server.requests().is_empty());
        }
        for _ in 0..2 {
            folder.run(&job).exits(2).says("give an estimate");
        }
        assert_eq!(server.requests().len(), 1);
    }
}
