//! Headers that are made up at random: links, quotas and ranges.

use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

/// A link's relations, and the link as it is written, with `TARGET` for its URL.
fn link() -> impl Strategy<Value = (Vec<&'static str>, String)> {
    let relations = vec(
        select(&["next", "NEXT", "prev", "nextx", "x-next"][..]),
        1..3,
    );
    let others = r#"([ \t]?;[ \t]?(title|xrel|rel\*)( ?= ?(next|"(rel=next|\\["\\]|[<>,; =é']){0,5}"))?){0,2}"#;
    let rel = matching("[ \t]?;[ \t]?(rel|REL) ?= ?");
    let parts = (matching(others), rel, matching(others), any::<bool>());
    (relations, parts).prop_map(|(relations, (before, rel, after, is_quoted))| {
        let value = match relations[..] {
            [only] if !is_quoted => only.into(),
            _ => format!("\"{}\"", relations.join(" ")),
        };
        let text = format!("<TARGET>{before}{rel}{value}{after}; rel=next");
        (relations, text)
    })
}

/// Amounts, waits and moments, of every size and in every form.
fn quantity() -> impl Strategy<Value = String> {
    prop_oneof![
        4 => matching("0|[0-9]|[0-9]{2}"),
        2 => matching(r"0\.0{0,12}[1-9]|[0-9]{3,22}|9{320}|0\.0{320}1|17[0-9]{8}|[0-9]{1,3}(ms|s|m0s|h)"),
        1 => matching("(1969|1970|2030|9999)-12-31T23:59:(00|60)Z|Thu, 01 Jan 1970 00:00:00 GMT|Fri, 31 Dec 9999 23:59:59 GMT"),
        1 => matching("-1|NaN|inf|1e9|[ -~]{0,6}"),
    ]
}

/// The headers of one statement of a quota or a wait.
fn statement() -> impl Strategy<Value = Vec<(String, String)>> {
    let dialects = [
        "ratelimit-{}",
        "x-ratelimit-{}",
        "x-ratelimit-{}-requests",
        "x-ratelimit-{}-tokens",
        "anthropic-ratelimit-tokens-{}",
    ];
    let quantities = prop::array::uniform4(quantity());
    (0..dialects.len() + 5, quantities).prop_map(move |(form, [limit, left, reset, window])| {
        let owned = |(name, value): (&str, String)| (name.to_owned(), value);
        let headers = match form.checked_sub(dialects.len()) {
            None => {
                let parts = [("limit", limit), ("remaining", left), ("reset", reset)];
                let name = |part| dialects[form].replace("{}", part);
                return parts.map(|(part, value)| (name(part), value)).into();
            }
            Some(0) => vec![
                ("ratelimit", format!("a;r={left};t={reset}")),
                ("ratelimit-policy", format!("a;q={limit};w={window}")),
            ],
            Some(1) => vec![
                (
                    "ratelimit",
                    format!("limit={limit}, remaining={left}, reset={reset}"),
                ),
                ("ratelimit-policy", format!("{limit};w={window}")),
            ],
            Some(2) => vec![("retry-after", reset)],
            Some(3) => vec![("retry-after-ms", reset)],
            Some(_) => vec![("date", reset)],
        };
        headers.into_iter().map(owned).collect()
    })
}

const FILE: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";

/// A position that is mostly near the start, the cut or the end of [`FILE`].
fn position() -> impl Strategy<Value = String> {
    prop_oneof![
        9 => select(&["0", "9", "10", "10", "11", "19", "20", "35", "35", "36", "36"][..]).prop_map(String::from),
        1 => matching(r"\*|\+?0?(10|35)|1844674407370955161[456]|[ -~]{0,3}"),
    ]
}

/// A sink in memory, whose writer can wait for the rest.
#[derive(Clone, Default)]
struct Saved {
    partial: Vec<u8>,
    whole: Arc<Mutex<Option<Vec<u8>>>>,
}

impl Sink for Saved {
    fn open(&self) -> io::Result<Box<dyn SinkWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Saved {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.partial.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SinkWriter for Saved {
    fn finish(self: Box<Self>) -> io::Result<()> {
        *self.whole.lock() = Some(self.partial);
        Ok(())
    }

    fn keep(&mut self, _: &str) -> io::Result<bool> {
        Ok(true)
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_next_link_is_the_first_that_names_it(links in vec((link(), select(&[",", " ,\t", ",,", "\n"][..])), 0..5)) {
        let target = |index| format!("{API}{index};a,b?rel=next");
        let written = links.iter().enumerate();
        let written = written.map(|(index, ((_, text), end))| text.replace("TARGET", &target(index)) + end);
        let headers = String::from_iter(written);
        let reply = headers.lines().fold(Reply::ok(""), |reply, line| reply.header("link", line));

        let found = outcome_of(&serving([reply]), API).result.unwrap().link("next").unwrap();

        let is_next = |relation: &&str| relation.eq_ignore_ascii_case("next");
        let first = links.iter().position(|((relations, _), _)| relations.iter().any(is_next));
        prop_assert_eq!(found, first.map(target));
    }

    #[test]
    fn no_run_of_statements_holds_a_batch_for_good_or_runs_a_post_twice(
        replies in vec((select(&[200, 200, 200, 403, 429, 503][..]), vec(statement(), 0..3), 0..300_u64), 1..8),
        cost in select(&[0, 1, 1000, u32::MAX][..]),
        slots in 1..5_usize,
    ) {
        let accepted = Arc::new(Mutex::new(Vec::new()));
        let mock = Mock::new().handle(API, {
            let (accepted, mut replies) = (accepted.clone(), replies.into_iter().cycle());
            move |sent| {
                let (status, statements, delay) = replies.next().unwrap();
                accepted.lock().extend((status == 200).then(|| sent.url.clone()));
                let headers = statements.iter().flatten();
                headers.fold(Reply::status(status).delay(ms(delay)), |reply, (name, value)| reply.header(name, value))
            }
        });
        let (sim, posts) = (Sim::new(), urls(API, 10).map(|url| Request::post(url).cost(cost)));

        let outcomes = sim.run(sim.client(&mock).batch(posts).concurrency(slots).all());

        prop_assert_eq!((outcomes.len(), successes(&outcomes)), (10, accepted.lock().len()));
        prop_assert!(sim.elapsed() < secs(10 * 400), "{:?}", sim.elapsed());
        prop_assert!(mock.sent().len() < 2000, "{} sends", mock.sent().len());
    }

    /// Each range begins with the byte that it says, and may lie about all else.
    #[test]
    fn no_range_makes_a_wrong_file(
        ranges in vec((select(&["bytes ", "bytes ", "BYTES ", "bytes=", "items "][..]), prop::array::uniform3(position()), select(&[0, 1, 10, 26, 40][..]), any::<(bool, bool)>()), 1..4),
    ) {
        let mut ranges = ranges.into_iter().map(|(unit, [first, last, whole], length, (is_stated, is_cut))| {
            let rest = FILE.iter().chain(b"past the end").skip(first.parse().unwrap_or(0));
            let body = Vec::from_iter(rest.take(length).copied());
            let mut reply = Reply::status(206).header("content-range", &format!("{unit}{first}-{last}/{whole}"));
            if is_stated {
                reply = reply.header("content-length", &body.len().to_string());
            }
            if is_cut { reply.body(body).cut() } else { reply.body(body) }
        });
        let mock = Mock::new().handle(API, move |sent| {
            let whole = Reply::ok(FILE).header("content-length", "36");
            let reply = match (ranges.len(), sent.headers.contains_key("range")) {
                (0, _) => whole,
                (_, true) => ranges.next().unwrap(),
                (_, false) => whole.body(&FILE[..10]).cut(),
            };
            reply.header("etag", "\"1\"")
        });
        let saved = Saved::default();

        let outcome = outcome_of(&mock, Request::get(API).sink(saved.clone()));

        prop_assert_eq!(saved.whole.lock().take(), outcome.result.is_ok().then(|| FILE.to_vec()));
        prop_assert!((2..=8).contains(&mock.sent().len()));
    }
}
