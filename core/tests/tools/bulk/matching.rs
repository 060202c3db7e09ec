//! Which items share a request, and which answer each of them gets.

use reqflow_core::testing::{Mock, Reply, Sim};
use reqflow_core::{ErrorKind, ItemOutcome, Retry};

use super::{Api, INVALID, PANICS_IN_ID, PANICS_IN_PACK, api, packs, results, server};
use crate::secs;

fn run(mock: &Mock, api: Api, items: &[u32]) -> Vec<ItemOutcome<u32, String>> {
    let sim = Sim::new();
    let bulk = sim.client(mock).bulk(api, items.iter().copied());
    sim.run(bulk.item_retry(Retry::times(2)).all())
}

fn replying(body: &'static str) -> Mock {
    Mock::new().on("https://", [Reply::ok(body)])
}

#[test]
fn each_item_gets_its_own_answer_whatever_their_order() {
    let mock = server(|item| (item == 4).then_some("fail"));

    let outcomes = run(&mock, api(2), &[1, 2, 3, 4, 5]);

    assert_eq!(results(&outcomes), ["#1", "#2", "#3", "item: fail", "#5"]);
    assert_eq!(packs(&mock), [&[1, 2][..], &[3, 4], &[5]]);
    assert_eq!(outcomes[3].carrier.as_ref().unwrap().index, 1);
}

#[test]
fn an_item_left_out_or_answered_twice_fails_and_is_not_sent_again() {
    let mock = replying(r#"[[3,"a"],[1,"b"],[3,"c"],[77,"stray"]]"#);

    let outcomes = run(&mock, api(3), &[1, 2, 3]);

    let expected = [
        "b",
        "item: the reply leaves this item out",
        "item: the reply has more than one answer for this item",
    ];
    assert_eq!(results(&outcomes), expected);
    assert!(outcomes[1].result.as_ref().unwrap_err().may_have_run());
    assert_eq!(mock.sent().len(), 1);
}

#[test]
fn a_reply_that_cannot_be_unpacked_fails_its_items() {
    let outcomes = run(&replying("{}"), api(2), &[1, 2]);

    let expected = "decode: the body is not the JSON expected";
    assert_eq!(results(&outcomes), [expected; 2]);
}

#[test]
fn matching_by_position_needs_the_counts_to_agree() {
    let by_position = Api {
        by_position: true,
        ..api(3)
    };
    let mock = replying(r#"[[0,"a"],[0,"b"]]"#);

    assert_eq!(results(&run(&mock, by_position, &[7, 7])), ["a", "b"]);

    let expected = "item: the reply has 2 answers for 3 items, so none can be matched by position";
    assert_eq!(results(&run(&mock, by_position, &[1, 2, 3])), [expected; 3]);
}

#[test]
fn items_with_equal_ids_never_share_a_request_and_packs_still_fill() {
    let mock = server(|_| None);

    let outcomes = run(&mock, api(3), &[1, 1, 2, 2, 3, 3]);

    assert_eq!(results(&outcomes), ["#1", "#1", "#2", "#2", "#3", "#3"]);
    assert_eq!(packs(&mock), [[1, 2, 3]; 2]);
}

#[test]
fn items_that_cannot_share_fill_separate_requests() {
    let mock = server(|_| None);

    run(&mock, Api { kinds: 2, ..api(2) }, &[1, 2, 3, 4]);

    assert_eq!(packs(&mock), [[1, 3], [2, 4]]);
}

#[test]
fn a_bad_item_or_a_panic_fails_only_the_items_concerned() {
    let mock = server(|_| None);

    let items = [1, INVALID, PANICS_IN_ID, 2, 3, PANICS_IN_PACK, 4];
    let outcomes = run(&mock, api(2), &items);

    let kinds = outcomes.iter().map(|o| o.result.as_ref().err());
    let kinds: Vec<_> = kinds.map(|error| error.map(|e| e.kind())).collect();
    let (invalid, panic) = (Some(ErrorKind::InvalidRequest), Some(ErrorKind::Panic));
    assert_eq!(kinds, [None, invalid, panic, None, panic, panic, None]);
    assert_eq!(packs(&mock), [&[1, 2][..], &[4]]);
}

#[test]
fn a_pack_size_of_zero_fails_each_item_with_the_reason() {
    let outcomes = run(&Mock::new(), api(0), &[1]);

    let expected = "invalid_request: a pack size of 0 lets nothing through";
    assert_eq!(results(&outcomes), [expected]);
}

#[test]
fn only_the_failed_items_go_again_together_until_their_retries_run_out() {
    let mock = server(|item| (item % 2 == 0).then_some("retry"));

    let outcomes = run(&mock, api(4), &[1, 2, 3, 4]);

    assert_eq!(packs(&mock), [&[1, 2, 3, 4][..], &[2, 4], &[2, 4]]);
    assert_eq!(results(&outcomes)[..2], ["#1", "item: retry"]);
    assert_eq!((outcomes[0].attempts, outcomes[1].attempts), (1, 3));
    assert_eq!(outcomes[1].in_flight, secs(3));
}

#[test]
fn items_are_not_retried_by_default() {
    let (sim, mock) = (Sim::new(), server(|_| Some("wait 7")));

    let outcomes = sim.run(sim.client(&mock).bulk(api(2), [1]).all());

    let error = outcomes[0].result.as_ref().unwrap_err();
    assert_eq!(error.retry_after(), Some(secs(7)));
    assert_eq!(mock.sent().len(), 1);
}

#[test]
fn no_policy_repeats_an_item_that_failed_for_good() {
    let (sim, mock) = (Sim::new(), server(|_| Some("fail")));
    let always = Retry::custom(|_, _| Some(secs(1)));

    sim.run(sim.client(&mock).bulk(api(2), [1]).item_retry(always).all());

    assert_eq!(mock.sent().len(), 1);
}

#[test]
fn a_request_that_may_have_run_goes_again_only_if_it_is_idempotent() {
    for (idempotent, expected) in [(false, "connection"), (true, "a")] {
        let replies = [
            Reply::error(ErrorKind::Connection),
            Reply::ok(r#"[[1,"a"]]"#),
        ];
        let mock = Mock::new().on("https://", replies);

        let outcomes = run(
            &mock,
            Api {
                idempotent,
                ..api(2)
            },
            &[1],
        );

        assert_eq!(results(&outcomes)[0].split(':').next(), Some(expected));
        assert_eq!(mock.sent().len(), 1 + usize::from(idempotent));
    }
}
