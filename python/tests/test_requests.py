"""What a request sends, and what its reply or error says."""

import datetime
import decimal
import pickle
from pathlib import Path

import pytest

import reqflow
from reqflow import Client, Request
from reqflow.testing import Mock, Reply

API = "https://api.test/"


def scripted(*replies, **options):
    return Client(transport=Mock().on(API, *replies), **options)


def test_a_reply_has_its_status_headers_and_body(server):
    server.replies["/a"] = '{"n": 123456789012345678901234567890, "é": 0.1}'
    reply = Client().send(server.url + "/a")
    assert (reply.status, reply.version, reply.url) == (200, "HTTP/1.1", server.url + "/a")
    assert reply.headers["Content-Type"] == "application/json"
    assert reply.content == reply.text.encode()
    assert reply.json() == {"n": 123456789012345678901234567890, "é": 0.1}


def test_repeated_headers_are_joined_or_listed():
    headers = scripted(Reply(headers={"set-cookie": ["a=1", "b=2"]})).send(API).headers
    assert headers["Set-Cookie"] == "a=1, b=2"
    assert headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    assert "a=1" not in repr(headers)


def test_params_headers_and_credentials_are_sent(server):
    params = {"q": "a&b c", "n": [1, 2.5], "on": True, "no": None, "d": datetime.date(2024, 1, 2)}
    request = Request("get", server.url, params=params, headers={"X-Own": "1"}, auth=("a", "b"))
    echo = Client(headers={"X-All": "2"}).send(request).json()
    assert echo["path"] == "/?q=a%26b+c&n=1&n=2.5&on=true&d=2024-01-02"
    assert echo["headers"].items() >= {
        ("x-own", "1"),
        ("x-all", "2"),
        ("authorization", "Basic YTpi"),
    }


def test_json_keeps_what_values_are(server):
    value = {"big": -(2**70), "nan": float("nan"), "exact": decimal.Decimal("0.10"), 7: ("é\n",)}
    echo = Client().send(Request("POST", server.url, json=value)).json()
    assert echo["body"] == '{"big":-1180591620717411303424,"nan":null,"exact":0.10,"7":["é\\n"]}'
    assert echo["headers"]["content-type"] == "application/json"


def test_bodies_come_from_forms_bytes_and_files(server):
    Path("a.txt").write_text("from disk")

    def body(**options):
        return Client().send(Request("POST", server.url, **options)).json()["body"]

    assert body(form={"a": "1 2"}) == "a=1+2"
    assert body(body=b"raw") == "raw"
    assert body(body=Path("a.txt")) == "from disk"
    form = body(form={"k": "v"}, files={"f": Path("a.txt"), "g": ("g.csv", b"1,2", "text/csv")})
    for part in ['name="k"\r\n\r\nv', 'filename="a.txt"', "from disk", "text/csv\r\n\r\n1,2"]:
        assert part in form


def test_a_body_can_be_saved():
    reply = scripted(Reply(body="whole")).send(Request("GET", API, save="out"))
    assert (reply.content, Path("out").read_text()) == (b"", "whole")


def test_a_failure_says_what_it_was_and_whether_it_ran():
    with pytest.raises(reqflow.Error) as raised:
        scripted(Reply(404, "gone")).send(API)
    assert (raised.value.kind, raised.value.response.text) == ("status", "gone")

    mock = Mock().on(API, Reply.error("connection"))
    with pytest.raises(reqflow.Error) as raised:
        Client(transport=mock).send(Request("POST", API))
    assert (raised.value.kind, raised.value.may_have_run, len(mock.sent)) == ("connection", True, 1)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (str(copy), copy.kind) == (str(raised.value), "connection")


@pytest.mark.parametrize(
    ("kind", "reply", "options"),
    [
        ("timeout", Reply.hang(), {"timeout": "10ms"}),
        ("body_too_large", Reply(body="x" * 2000), {"max_body": "1K"}),
        ("redirect", Reply(302, headers={"location": API}), {"max_redirects": 2}),
        ("tls", Reply.error("tls"), {}),
        ("throttled", Reply(429), {}),
    ],
)
def test_errors_have_their_kinds(kind, reply, options):
    with pytest.raises(reqflow.Error) as raised:
        scripted(reply, retries=0, **options).send(API)
    assert raised.value.kind == kind


def test_a_body_that_is_not_json_is_a_decode_error():
    with pytest.raises(reqflow.Error, match="not JSON") as raised:
        scripted(Reply(body="<html>")).send(API).json()
    assert (raised.value.kind, raised.value.response.text) == ("decode", "<html>")


def test_retries_can_follow_a_function():
    asked = []
    client = scripted(Reply(500), Reply(500), Reply(), retries=lambda *it: asked.append(it) or 0)
    assert client.send(API).status == 200
    assert [(count, error.response.status) for count, error in asked] == [(1, 500), (2, 500)]


def test_a_classifier_rules_on_replies():
    verdicts = {404: "accept", 200: ("retry", 0)}
    client = scripted(Reply(), Reply(404), classify=lambda reply: verdicts[reply.status])
    assert client.send(API).status == 404
    assert client.stats()["retries"] == 1


def test_a_classifier_that_raises_fails_its_request_and_is_shown(monkeypatch):
    shown = []
    monkeypatch.setattr("sys.unraisablehook", shown.append)
    with pytest.raises(reqflow.Error, match="ZeroDivisionError") as raised:
        scripted(Reply(), classify=lambda _: 1 / 0).send(API)
    assert (raised.value.kind, shown[0].exc_type) == ("panic", ZeroDivisionError)


def test_a_callback_cannot_wait_for_its_own_client(monkeypatch):
    monkeypatch.setattr("sys.unraisablehook", lambda _: None)
    client = scripted(Reply(), classify=lambda _: client.send(API))
    with pytest.raises(reqflow.Error, match="its own client"):
        client.send(API)


def test_a_mocks_failed_assertion_reaches_the_test():
    def handler(sent):
        assert sent.body == b"expected"
        return Reply(201)

    client = Client(transport=Mock().handle(API, handler, method="POST"))
    assert client.send(Request("POST", API, body="expected")).status == 201
    with pytest.raises(AssertionError):
        client.send(Request("POST", API, body="other"))


def test_a_streamed_reply_comes_in_chunks_or_lines():
    client = scripted(Reply(body="a\r\nb", chunks=[(0, b"\xc3"), (0.001, b"\xa9\n\nend")]))
    with client.send_streaming(API) as reply:
        assert (reply.status, reply.url) == (200, API)
        assert b"".join(reply) == "a\r\nbé\n\nend".encode()
    assert list(client.send_streaming(API).lines()) == ["a", "bé", "", "end"]


def test_a_streamed_reply_that_is_cut_ends_with_an_error():
    reply = scripted(Reply(body="start", cut=True)).send_streaming(API)
    assert next(reply) == b"start"
    with pytest.raises(reqflow.Error, match="connection"):
        next(reply)


def test_closing_a_streamed_reply_frees_its_slot():
    client = scripted(Reply(body="a", chunks=[("1h", "b")]), Reply(201), concurrency=1)
    with client.send_streaming(API) as reply:
        assert next(reply) == b"a"
    assert client.send(API).status == 201


def circular():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Client(concurency=1), TypeError, "concurency: there is no such keyword"),
        (lambda: Client(concurrency=0), ValueError, "concurrency: 0 lets nothing"),
        (lambda: Client(retries=-1), ValueError, "retries: "),
        (lambda: Client(rate=5), ValueError, "rate: .* 600/m"),
        (lambda: Client(hosts={"a.test": "x"}), ValueError, "hosts: a.test: "),
        (lambda: Client(timeout=0), ValueError, "timeout: "),
        (lambda: Client(cacert="missing.pem"), ValueError, "cacert: cannot read missing.pem"),
        (lambda: Client().send(7), TypeError, "a URL or a Request, not int"),
        (lambda: Client().all(API), TypeError, "many requests"),
        (lambda: Request("GET", API, headers={"a": "b\nc"}), ValueError, "headers: a has a line"),
        (lambda: Request("PUT", API, json=1, form={}), ValueError, "one body"),
        (lambda: Request("PUT", API, json={"a": b""}), TypeError, "json: a: .* bytes"),
        (lambda: Request("PUT", API, json=circular()), ValueError, "holds itself"),
    ],
)
def test_mistakes_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_a_closed_client_refuses_work():
    with scripted(Reply()) as client:
        client.send(API)
    with pytest.raises(RuntimeError, match="closed"):
        client.send(API)
