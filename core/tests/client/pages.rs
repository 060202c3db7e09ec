//! Following a chain of pages to its end, and no further than it can be trusted.

use proptest::prelude::*;

use crate::support::*;

type Page = Result<Response, Error>;

fn by_link(request: &Request, reply: &Response) -> Result<Option<Request>, Error> {
    Ok(reply.link("next")?.map(|url| request.follow(reply, &url)))
}

fn leading_to(url: &str) -> Reply {
    Reply::ok("").header("link", &format!("<{url}>; rel=\"next\""))
}

/// All the pages, from a client that has a credential of its own.
fn pages(
    mock: &Mock,
    first: impl Into<Request>,
    next: impl FnMut(&Request, &Response) -> Result<Option<Request>, Error>,
) -> Vec<Page> {
    let sim = Sim::new();
    let client = sim.builder(mock).header("x-api-key", "k").build().unwrap();
    sim.run(client.pages(first, next).collect())
}

fn kinds(pages: &[Page]) -> Vec<Option<ErrorKind>> {
    Vec::from_iter(
        pages
            .iter()
            .map(|page| page.as_ref().err().map(Error::kind)),
    )
}

/// How many of the client's credential and the request's each send had.
fn credentials(mock: &Mock) -> Vec<usize> {
    let names = ["x-api-key", "authorization"];
    let count = |sent: &Sent| {
        names
            .iter()
            .filter(|&&n| sent.headers.contains_key(n))
            .count()
    };
    mock.sent().iter().map(count).collect()
}

fn next_link(values: &[&str]) -> Result<Option<String>, ErrorKind> {
    let head = (values.iter()).fold(http::Response::builder(), |head, value| {
        head.header("link", value.as_bytes())
    });
    let reply = Response::from(head.body("").unwrap());
    let reply = reply.with_url("https://api.test/a/b?q").unwrap();
    let link = reply.link("next").map_err(|error| error.kind())?;
    Ok(link.map(|url| url.replace("https://api.test", "")))
}

#[test]
fn the_next_link_is_found_however_it_is_written() {
    let cases: [(&[&str], _); _] = [
        (&["<c>; rel=next"], "/a/c"),
        (&["<c>; rel='next'"], "/a/c"),
        (&["<?p=2>;REL = \"Next\""], "/a/b?p=2"),
        (&["</1>; rel=prev", "</2>; rel=\"last next\""], "/2"),
        (
            &[", </1>; rel=prev,,\t</2>;\trel=next, </3>; rel=next"],
            "/2",
        ),
        (&["</x?a=1,2;rel=prev>; rel=next"], "/x?a=1,2;rel=prev"),
        (
            &[r#"</1>; title="a\", </0>; rel=next", </2>; rel=next"#],
            "/2",
        ),
        (
            &["</1>; rel=prev; rel=next, </2>; crossorigin; rel=next"],
            "/2",
        ),
        (
            &["</1>; rel=next; anchor=\"#part\", </2>; rel=next; anchor=\"\""],
            "/2",
        ),
        (&["junk; rel=canonical, </é#top>; rel=next"], "/%C3%A9"),
        (&["</1>; rel=\"last\tnext\""], "/1"),
    ];
    for (values, expected) in cases {
        assert_eq!(next_link(values), Ok(Some(expected.into())), "{values:?}");
    }
    for value in [
        "",
        "junk",
        "</next>",
        "</1>; rel=next-archive",
        "</1>; rel=next; anchor=/",
    ] {
        assert_eq!(next_link(&[value]), Ok(None), "{value}");
    }
}

#[test]
fn a_next_link_that_cannot_be_followed_is_not_taken_for_the_end() {
    for value in [
        "/2; rel=next",
        "</2; rel=next",
        "<file:///x>; rel=next",
        "<//>; rel=next",
    ] {
        assert_eq!(next_link(&[value]), Err(ErrorKind::Redirect), "{value}");
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn nothing_in_another_link_hides_the_next_or_passes_for_it(
        target in matching("(rel=next|[<\",; =\\\\é]){0,8}"),
        title in matching("(rel=next|\\\\[\"\\\\]|[<>,; =é]){0,8}"),
    ) {
        let value = format!("<{target}>; title=\"{title}\"; rel=prev, </2>; rel=next");
        prop_assert_eq!(next_link(&[&value]), Ok(Some("/2".into())));
    }

    #[test]
    fn any_link_header_is_read_without_a_panic(
        value in matching("(rel=|next|anchor=|[<>\",; \t/#\\\\é]){0,16}"),
    ) {
        let found = next_link(&[&value]) != Ok(None);
        prop_assert!(!found || value.contains("next"));
    }
}

#[test]
fn a_page_is_fetched_when_it_is_asked_for_with_the_usual_retries() {
    let mock = serving([leading_to("2"), Reply::status(502), Reply::ok("end")]);
    let sim = Sim::new();
    let mut pages = sim.client(&mock).pages(API, by_link);

    sim.run(pages.next()).unwrap().unwrap();
    assert_eq!(mock.sent().len(), 1);
    assert_eq!(sim.run(pages.next()).unwrap().unwrap().body(), "end");
    assert!(sim.run(pages.next()).is_none());
    assert_eq!(sent_to(&mock, "https://api.test/2").len(), 2);
}

#[test]
fn an_error_comes_after_the_pages_before_it_and_ends_the_chain() {
    let failed = pages(
        &serving([leading_to("2"), Reply::status(404)]),
        API,
        by_link,
    );
    assert_eq!(kinds(&failed), [None, Some(ErrorKind::Status)]);

    let unread = pages(&serving([Reply::ok("{")]), API, |_, reply| {
        Ok(reply.json::<Option<String>>()?.map(Request::get))
    });
    assert_eq!(kinds(&unread), [None, Some(ErrorKind::Decode)]);
}

#[test]
fn a_next_that_repeats_is_an_error_and_is_not_sent() {
    let mock = serving([leading_to("2"), leading_to("3"), leading_to("/")]);
    let first = Request::post(API).header("idempotency-key", "1");

    let pages = pages(&mock, first, by_link);

    assert_eq!(kinds(&pages), [None, None, None, Some(ErrorKind::Redirect)]);
    assert_eq!(mock.sent().len(), 3);
}

#[test]
fn a_cursor_in_the_body_or_a_header_makes_another_page() {
    let places: [fn(Request, Bytes) -> Request; _] = [
        |request, cursor| request.body(cursor),
        |request, cursor| request.header("cursor", &cursor[..]),
    ];
    for place in places {
        let mock = serving(["a", "b", "b"].map(Reply::ok));
        let pages = pages(&mock, Request::post(API), |request, reply| {
            Ok(Some(place(request.clone(), reply.body().clone())))
        });
        assert_eq!(kinds(&pages), [None, None, None, Some(ErrorKind::Redirect)]);
    }
}

#[test]
fn a_loop_that_is_too_long_to_remember_still_ends() {
    let length = 25_000;
    let page = |number: usize| Request::get(format!("{API}{}", number % length));
    let mut chain = Chain::new(page(0));

    let end = (1..4 * length).find(|&number| chain.advance(page(number)).is_err());

    assert!(end.is_some_and(|end| end >= length));
}

#[test]
fn a_next_on_another_origin_gets_no_credentials_nor_does_any_after_it() {
    let by_hand = |_: &Request, reply: &Response| {
        Ok(reply
            .link("next")?
            .map(|url| Request::get(url).bearer_auth("t")))
    };
    for other in [
        "https://other.test/",
        "http://api.test/",
        "https://api.test:8/",
    ] {
        for next in [by_link, by_hand] {
            let back = leading_to("https://api.test/4");
            let mock = serving([leading_to("2"), leading_to(other), back, Reply::ok("")]);

            let pages = pages(&mock, Request::get(API).bearer_auth("t"), next);

            assert_eq!(credentials(&mock), [2, 2, 0, 0]);
            assert!(pages.into_iter().all(|page| !page.unwrap().redirected()));
        }
    }
}

#[test]
fn a_next_is_resolved_against_the_final_url_and_trusted_no_more_than_its_redirects() {
    let mock = serving([
        Reply::redirect(302, "https://other.test/"),
        Reply::redirect(302, "https://api.test/moved/1"),
        leading_to("2"),
        Reply::ok(""),
    ]);

    pages(&mock, Request::get(API).bearer_auth("t"), by_link);

    assert_eq!(mock.sent()[3].url, "https://api.test/moved/2");
    assert_eq!(credentials(&mock), [2, 0, 0, 0]);
}

#[test]
fn a_body_does_not_follow_a_link_to_another_origin() {
    let mock = serving([leading_to("https://other.test/2")]);

    let pages = pages(&mock, Request::post(API).body("key=s3cret"), by_link);

    assert_eq!(kinds(&pages), [None, Some(ErrorKind::InvalidRequest)]);
    assert_eq!(mock.sent().len(), 1);
}

#[test]
fn a_post_pages_on_with_its_body_until_a_redirect_makes_it_a_get() {
    let result = Reply::redirect(303, "/result");
    let mock = serving([leading_to("2"), result, leading_to("3"), Reply::ok("")]);
    let first = Request::post(API).json("x").header("idempotency-key", "1");

    pages(&mock, first, by_link);

    let sent = mock.sent();
    assert_eq!(
        (&sent[1].method, &sent[1].body),
        (&Method::POST, &sent[0].body)
    );
    assert!(!sent[1].headers.contains_key("idempotency-key"));
    assert_eq!((&sent[3].method, sent[3].body.len()), (&Method::GET, 0));
    assert!(!sent[3].headers.contains_key("content-type"));
}
