//! The ways to get results out of a batch.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_channel::mpsc;

use crate::support::*;

/// Answers `/N` with `N` after N milliseconds, and `/missing` with 404 after 15.
fn numbers() -> Mock {
    Mock::new().handle(API, |sent| match sent.url[API.len()..].parse() {
        Ok(number) => Reply::ok(format!("{number}")).delay(ms(number)),
        Err(_) => Reply::status(404).delay(ms(15)),
    })
}

fn paths<const N: usize>(paths: [&str; N]) -> [String; N] {
    paths.map(|path| format!("{API}{path}"))
}

#[test]
fn all_gives_every_outcome_in_input_order() {
    let sim = Sim::new();
    let input = paths(["30", "missing", "10", "10"]);

    let outcomes = sim.run(sim.client(&numbers()).batch(&input).all());

    let seen: Vec<_> = outcomes
        .iter()
        .map(|o| (o.index, o.request.url(), kind(o)))
        .collect();
    let expected = [None, Some(ErrorKind::Status), None, None];
    assert_eq!(
        seen,
        (0..4)
            .map(|n| (n, &*input[n], expected[n]))
            .collect::<Vec<_>>()
    );
    assert_eq!(outcomes[1].response().unwrap().status(), 404);
    assert_eq!((outcomes[0].attempts, outcomes[0].in_flight), (1, ms(30)));
}

#[test]
fn stream_yields_as_they_finish_and_stream_ordered_as_they_came() {
    let sim = Sim::new();
    let client = sim.client(&numbers());
    let batch = || client.batch(paths(["30", "10", "20"]));

    let finished: Vec<_> = sim.run(batch().stream().map(|o| o.index).collect());
    let ordered: Vec<_> = sim.run(batch().stream_ordered().map(|o| o.index).collect());

    assert_eq!((finished, ordered), (vec![1, 2, 0], vec![0, 1, 2]));
}

#[test]
fn the_callers_data_comes_back() {
    let outcome = outcome_of(&numbers(), Request::get(format!("{API}1")).data(("row", 7)));

    assert_eq!(outcome.request.data_ref(), Some(&("row", 7)));
}

#[test]
fn an_empty_input_gives_an_empty_result() {
    let sim = Sim::new();
    let client = sim.client(&numbers());

    assert!(sim.run(client.batch(paths([])).all()).is_empty());
    assert!(
        sim.run(client.batch(paths([])).try_all())
            .unwrap()
            .is_empty()
    );
    assert!(
        sim.run(client.batch(paths([])).stream_ordered().next())
            .is_none()
    );
}

#[test]
fn fallbacks_stand_in_for_failures_in_every_mode() {
    let sim = Sim::new();
    let client = sim.client(&numbers());
    let batch = || {
        client
            .batch(paths(["30", "missing", "10"]))
            .parse(|reply| reply.json::<i32>())
    };

    assert_eq!(sim.run(batch().fallback(-1).all()), [30, -1, 10]);
    assert_eq!(
        sim.run(batch().fallback(-1).stream().collect::<Vec<_>>()),
        [10, -1, 30]
    );
    let by_status =
        batch().fallback_with(|_, error| error.response().unwrap().status().as_u16().into());
    assert_eq!(
        sim.run(by_status.stream_ordered().collect::<Vec<_>>()),
        [30, 404, 10]
    );
}

#[test]
fn a_parser_that_fails_or_panics_fails_only_its_request() {
    fn parse(reply: Response) -> Result<u8, BoxError> {
        assert_ne!(reply.body(), "2", "unlucky");
        Ok(reply.text()?.parse()?)
    }
    let sim = Sim::new();
    let client = sim.client(&numbers());
    let batch = || client.batch(paths(["1", "2", "300"]));

    for batch in [
        batch().parse(parse),
        batch().parse_blocking(&client.blocking_pool(2), parse),
    ] {
        let outcomes = sim.run(batch.all());

        let kinds: Vec<_> = outcomes.iter().map(kind).collect();
        assert_eq!(
            kinds,
            [None, Some(ErrorKind::Panic), Some(ErrorKind::Decode)]
        );
        assert!(outcomes[2].result.as_ref().unwrap_err().may_have_run());
    }
}

#[test]
fn try_all_names_the_first_failure_and_holds_the_rest() {
    let sim = Sim::new();
    let mut requests = paths(["10", "50", "missing", "40", "1"]).map(Request::get);
    requests[3] = Request::post(requests[3].url());
    requests[4] = requests[4].clone().delay(secs(1));

    let failure = sim
        .run(sim.client(&numbers()).batch(requests).try_all())
        .unwrap_err();

    assert_eq!(
        (failure.index, failure.error.kind()),
        (2, ErrorKind::Status)
    );
    let others: Vec<_> = failure
        .others
        .iter()
        .map(|o| (o.index, o.attempts, kind(o)))
        .collect();
    let cancelled = Some(ErrorKind::Cancelled);
    assert_eq!(
        others,
        [
            (0, 1, None),
            (1, 1, cancelled),
            (3, 1, None),
            (4, 0, cancelled)
        ]
    );
    assert_eq!(
        sim.elapsed(),
        ms(40),
        "it waits for the POST and for nothing else"
    );
    assert!(
        Error::from(failure)
            .to_string()
            .contains("request 2 (GET https://api.test/missing)")
    );
}

#[test]
fn try_all_starts_nothing_after_a_failure() {
    let (sim, mock) = (Sim::new(), serving([Reply::ok(""), Reply::status(400)]));
    let endless = std::iter::repeat(Request::post(API));

    let failure = sim
        .run(sim.client(&mock).batch(endless).concurrency(1).try_all())
        .unwrap_err();

    assert_eq!((failure.index, mock.sent().len()), (1, 2));
}

#[test]
fn try_all_stops_at_a_parsers_failure_too() {
    let sim = Sim::new();
    let batch = sim.client(&numbers()).batch(paths(["1", "300", "9000"]));

    let failure = sim
        .run(batch.parse(|reply| reply.json::<u8>()).try_all())
        .unwrap_err();

    assert_eq!((failure.index, sim.elapsed()), (1, ms(300)));
}

#[test]
fn stop_accounts_for_everything_taken_from_an_endless_source() {
    let (sim, taken) = (Sim::new(), AtomicUsize::new(0));
    let endless = std::iter::repeat_with(|| format!("{API}{}", 1 + taken.fetch_add(1, SeqCst)));
    let mut outcomes = sim
        .client(&numbers())
        .batch(endless)
        .concurrency(4)
        .stream_ordered();

    sim.run(outcomes.next()).unwrap();
    outcomes.stop();
    let rest: Vec<_> = sim.run(outcomes.collect());

    assert_eq!(1 + rest.len(), taken.load(SeqCst));
    assert!(
        rest.iter()
            .all(|outcome| kind(outcome) == Some(ErrorKind::Cancelled))
    );
}

#[test]
fn a_silent_source_holds_back_neither_requests_nor_results() {
    let sim = Sim::new();
    let (sender, receiver) = mpsc::unbounded();
    let mut outcomes = sim
        .client(&numbers())
        .batch_stream(receiver)
        .stream_ordered();

    for round in 1..=3 {
        sender.unbounded_send(format!("{API}10")).unwrap();
        assert!(sim.run(outcomes.next()).unwrap().result.is_ok());
        assert_eq!(sim.elapsed(), ms(10 * round));
    }
    drop(sender);
    assert!(sim.run(outcomes.next()).is_none());
}

#[test]
fn a_stream_goes_on_while_results_lead_to_pushes() {
    let sim = Sim::new();
    let client = sim.client(&numbers());
    let batch = client
        .batch(paths(["1"]))
        .parse_blocking(&client.blocking_pool(4), |r| r.json::<u32>());
    let (mut pages, mut seen) = (batch.fallback(0).stream_ordered(), Vec::new());

    while let Some(page) = sim.run(pages.next()) {
        seen.push(page);
        if page < 4 {
            pages.push(format!("{API}{}", page + 1));
        }
    }

    assert_eq!(seen, [1, 2, 3, 4]);
}
