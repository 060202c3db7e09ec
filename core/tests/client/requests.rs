//! Building requests: URLs as people paste them, bad input, and secrets in what is shown.

use proptest::prelude::*;

use crate::support::*;

fn sent(request: impl Into<Request>) -> Sent {
    let mock = serving([Reply::ok("")]);
    outcome_of(&mock, request).result.unwrap();
    mock.sent().remove(0)
}

#[test]
fn urls_are_sent_as_a_browser_would_send_them() {
    let cases = [
        (
            "  HTTP://Example.TEST:80/a b/{c}?q=é #top ",
            "http://example.test/a%20b/%7Bc%7D?q=%C3%A9%20",
        ),
        ("example.test", "https://example.test/"),
        ("example.test:8080/x", "https://example.test:8080/x"),
        ("//example.test/x", "https://example.test/x"),
        (
            "example.test/go?to=http://other.test",
            "https://example.test/go?to=http://other.test",
        ),
        (
            "https://пример.test/путь",
            "https://xn--e1afmkfd.test/%D0%BF%D1%83%D1%82%D1%8C",
        ),
        ("[::1]:8080", "https://[::1]:8080/"),
        ("https://example.test/a/../b", "https://example.test/b"),
    ];
    for (pasted, expected) in cases {
        assert_eq!(sent(pasted).url, expected);
    }
}

#[test]
fn a_password_in_the_url_becomes_basic_authentication() {
    let (in_url, by_method) = (
        sent("https://ann:p%40ss@api.test/"),
        sent(Request::get(API).basic_auth("ann", "p@ss")),
    );

    assert_eq!(in_url.url, API);
    assert_eq!(in_url.headers["authorization"], "Basic YW5uOnBAc3M=");
    assert_eq!(in_url.headers, by_method.headers);
}

#[test]
fn queries_forms_and_json_keep_text_as_text() {
    let pairs = [("q", "a&b=c d")];
    let form = sent(
        Request::post("https://api.test/?v=1")
            .query(&pairs)
            .form(&pairs),
    );
    let json = sent(Request::post(API).json("\"quoted\"\n"));

    assert_eq!(form.url, "https://api.test/?v=1&q=a%26b%3Dc+d");
    assert_eq!(form.body, "q=a%26b%3Dc+d");
    assert_eq!(
        form.headers["content-type"],
        "application/x-www-form-urlencoded"
    );
    assert_eq!(json.body, r#""\"quoted\"\n""#);
}

#[test]
fn neither_a_request_nor_its_client_can_frame_the_body_or_compress_a_range() {
    let headers = [
        ("content-length", "99"),
        ("transfer-encoding", "chunked"),
        ("range", "bytes=0-9"),
    ];
    let (sim, mock) = (Sim::new(), serving([Reply::ok("")]));
    let (mut builder, mut request) = (sim.builder(&mock), Request::get(API));
    for (name, value) in headers {
        (builder, request) = (builder.header(name, value), request.header(name, value));
    }
    sim.run(builder.build().unwrap().send(API)).unwrap();

    for sent in [mock.sent().remove(0), sent(request)] {
        let kept = headers.map(|(name, _)| sent.headers.contains_key(name));
        assert_eq!(kept, [false, false, true]);
        assert_eq!(sent.headers["accept-encoding"], "identity");
    }
}

#[test]
fn a_bad_request_fails_alone_and_says_why() {
    let cases = [
        (
            Request::get(format!("{API}{}", "x".repeat(70_000))),
            "longer than",
        ),
        (Request::get("https://api.test:99999/"), "port"),
        (Request::get("ftp://api.test/"), "not ftp:"),
        (Request::get("mailto:ann@api.test"), "not mailto:"),
        (Request::get("file:///etc/passwd"), "not file:"),
        (Request::get("/just/a/path"), "empty host"),
        (Request::get(""), "empty host"),
        (
            Request::get(API).header("x-note", "a\r\nx-admin: 1"),
            "x-note",
        ),
        (Request::get(API).header("bad name", "1"), "name"),
        (Request::get(API).query(&7), "query"),
    ];
    for (bad, reason) in cases {
        let (sim, mock) = (Sim::new(), serving([Reply::ok("")]));

        let outcomes = sim.run(sim.client(&mock).batch([bad, API.into()]).all());

        let error = outcomes[0].result.as_ref().unwrap_err();
        assert_eq!(
            (error.kind(), error.may_have_run()),
            (ErrorKind::InvalidRequest, false)
        );
        assert!(error.to_string().contains(reason), "{error}");
        assert_eq!((kind(&outcomes[1]), mock.sent().len()), (None, 1));
    }
}

#[test]
fn the_longest_url_is_sent() {
    let url = format!("{API}{}", "x".repeat(65_534 - API.len()));

    assert_eq!(sent(&url).url, url);
    assert!(Request::get(url + "x").check().is_err());
}

#[test]
fn debug_and_error_messages_show_no_secrets() {
    let mock = serving([Reply::status(400)
        .header("set-cookie", "s3cret")
        .body("s3cret")]);
    let urls = [
        "https://ann:s3cret@api.test/?key=s3cret",
        "https://ann:s3cret@api.test:99999/?s3cret",
        "ann:s3cret@api.test",
    ];
    for url in urls {
        let sim = Sim::new();
        let request = Request::post(url).bearer_auth("s3cret").body("s3cret");

        let failure = sim
            .run(sim.client(&mock).batch([request]).try_all())
            .unwrap_err();

        let shown = format!(
            "{failure} {failure:?} {:#} {:?}",
            failure.error,
            failure.error.response()
        );
        assert!(!shown.contains("s3cret"), "{shown}");
    }
}

#[test]
fn a_url_that_is_not_well_formed_is_redacted_too() {
    for (url, shown) in [
        ("https://ann:s3/cret@api.test/v1", "https://api.test/v1"),
        ("https://ann:s3?cr#et@api.test/", "https://api.test/"),
        ("api.test?to=a@b.test&key=s3cret", "api.test?to=***&key=***"),
        ("http://[::1]/@ann", "http://[::1]/@ann"),
        ("http://api.test:80/@ann", "http://api.test:80/@ann"),
        ("https:/ann:s3cret@api.test/", "https:/api.test/"),
        ("https:///ann:s3cret@api.test/", "https:///api.test/"),
        ("//ann:s3cret@api.test/", "//api.test/"),
    ] {
        assert_eq!(redact(url), shown);
    }
}

#[test]
fn rates_are_read_as_people_write_them() {
    assert_eq!(" 600 / Min ".parse(), Ok(Rate::per_minute(600)));
    assert_eq!("1/2.5s".parse(), Ok(Rate::new(1, ms(2500))));
    for bad in [
        "600",
        "0/s",
        "-1/s",
        "1.5/s",
        "5/0s",
        "5/fortnight",
        "5/999d",
    ] {
        assert!(bad.parse::<Rate>().is_err(), "{bad}");
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    /// Common URLs take a short cut past the full parser, which must never show.
    #[test]
    fn a_url_is_read_exactly_as_the_standard_says(
        text in matching(r"https?://([a-c0-9.-]{1,8}|xn--[a-c]{1,3}\.a|(25[4-6]|0?[0-9]|0x1)(\.[019]){2,3})(:(80|443|0?8|\+8|65536))?/([a/.?]|%2[eE]|[ -~]){0,10}"),
    ) {
        let request = Request::get(&text);
        match url::Url::parse(&text) {
            Ok(mut expected) => {
                expected.set_fragment(None);
                let host = Host { name: expected.host_str().unwrap(), port: expected.port_or_known_default().unwrap() };
                prop_assert_eq!(request.host(), Some(host));
                prop_assert_eq!(sent(request).url, expected.as_str());
            }
            Err(_) => prop_assert!(request.check().is_err()),
        }
    }

    #[test]
    fn any_text_is_a_request_or_an_error(text in matching(r"(https?:/{0,3}|\PC{0,4})[\PC:@/?#\[\]]{0,12}")) {
        let outcome = outcome_of(&serving([Reply::ok("")]), &text);
        prop_assert_eq!(outcome.result.is_ok(), outcome.request.check().is_ok());
        prop_assert!(!redact(&text).contains('#'));
    }

    #[test]
    fn a_rate_that_is_read_is_usable_and_reads_back(text in matching(r"[0-9]{0,21}/[0-9.]{0,12}(ms|s|m|h|d|e9s|\PC)")) {
        if let Ok(rate) = text.parse::<Rate>() {
            prop_assert_eq!(rate.to_string().parse(), Ok(rate));
            let sim = Sim::new();
            let batch = sim.client(&serving([Reply::ok("")])).batch([API; 3]).limits(Limits::new().rate(rate));
            prop_assert_eq!(successes(&sim.run(batch.all())), 3);
        }
    }
}

#[test]
fn credentials_are_marked_sensitive_however_they_are_set() {
    let cookie = http::HeaderMap::from_iter([(http::header::COOKIE, "s3cret".try_into().unwrap())]);
    let request = Request::get(API)
        .bearer_auth("s3cret")
        .header("X-Api-Key", "s3cret");
    let request = request.headers(cookie).header("accept", "text/plain");
    let (sim, mock) = (Sim::new(), serving([Reply::ok("")]));
    let client = sim.builder(&mock).header("private-token", "s3cret");

    sim.run(client.build().unwrap().send(&request)).unwrap();

    for shown in [
        format!("{:?}", request.header_map()),
        format!("{:?}", mock.sent()),
    ] {
        assert!(
            !shown.contains("s3cret") && shown.contains("text/plain"),
            "{shown}"
        );
    }
}

#[test]
fn credentials_are_not_sent_to_a_bare_word() {
    let (sim, mock) = (Sim::new(), serving([Reply::ok("")]));
    let plain = sim.client(&mock);
    let keyed = sim.builder(&mock).header("x-api-key", "k").build().unwrap();
    let with_token = |url| Request::get(url).query(&[("page", 2)]).bearer_auth("t");

    for url in ["repos/o/r", "user", "./user", "12/comments"] {
        for result in [
            sim.run(plain.send(with_token(url))),
            sim.run(keyed.send(url)),
        ] {
            assert!(
                result.unwrap_err().to_string().contains("may be a path"),
                "{url}"
            );
        }
    }
    assert!(mock.sent().is_empty());

    sim.run(plain.send("intranet/page")).unwrap();
    for url in [
        "https://repos/o/r",
        "api.test/user",
        "api:8443/user",
        "localhost/user",
        "10.0.0.1/user",
    ] {
        sim.run(plain.send(with_token(url))).unwrap();
    }
}
