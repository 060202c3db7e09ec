"""The modes and limits of batches, and what exceptions in their callers' code do."""

import gc
import itertools
import sqlite3
import threading
import time
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import reqflow
from reqflow import Client, Request
from reqflow.testing import Mock, Reply

API = "https://api.test/"


@pytest.fixture
def mock():
    return (
        Mock()
        .handle(API, lambda sent: Reply(body=sent.url.removeprefix(API)))
        .on(API + "missing", Reply(404))
        .on(API + "slow", Reply(body="slow", delay=0.2))
        .on(API + "hang", Reply.hang())
    )


def urls(*paths):
    return [f"{API}{path}" for path in paths]


def test_every_request_gets_one_outcome(mock):
    mine = object()
    requests = [*urls("a", "missing"), "not a URL", Request("POST", API, tag="t", meta=mine)]
    good, missing, bad, posted = Client(transport=mock).all(requests)
    assert (good.index, good.ok, good.error, good.value.text) == (0, True, None, "a")
    assert (missing.ok, missing.response.status, missing.attempts) == (False, 404, 1)
    assert (bad.error.kind, bad.response, bad.request.url) == ("invalid_request", None, "not a URL")
    assert (posted.request.tag, posted.request.meta) == ("t", mine)
    with pytest.raises(reqflow.Error, match="404"):
        _ = missing.value


def test_a_stream_yields_as_they_finish_or_in_order(server):
    requests = [server.url + "/hold", server.url + "/quick"]
    stream = Client().stream(requests)
    assert next(stream).index == 1
    server.release.set()
    assert [outcome.index for outcome in stream] == [0]

    mock = Mock().on(API, Reply(delay=0.05), Reply())
    stream = Client(transport=mock).stream(urls(*range(9)), ordered=True)
    assert [outcome.index for outcome in stream] == list(range(9))


def test_parsers_and_fallbacks_give_plain_values(mock):
    client, requests = Client(transport=mock), urls(1, "missing", "no-json")
    assert client.all(requests, parse=lambda r: r.json(), fallback=None) == [1, None, None]
    stream = client.stream(requests, parse=lambda r: r.text, fallback="", ordered=True)
    assert list(stream) == ["1", "", "no-json"]
    parsed, _, failed = client.all(requests, parse=lambda r: r.json())
    assert (parsed.value, parsed.response.status, failed.error.kind) == (1, 200, "decode")


def test_try_all_gives_every_value_or_the_first_failure(mock):
    client = Client(transport=mock)
    assert client.try_all(urls(1, 2), parse=lambda reply: reply.json()) == [1, 2]
    with pytest.raises(reqflow.BatchError, match="request 1 failed") as raised:
        client.try_all(urls("hang", "missing"))
    error = raised.value
    assert (error.kind, error.response.status, error.request.url) == (
        "status",
        404,
        API + "missing",
    )
    assert [outcome.error.kind for outcome in error.outcomes] == ["cancelled", "status"]
    with pytest.raises(reqflow.BatchError, match="not JSON"):
        client.try_all(urls("hang", "text"), parse=lambda reply: reply.json())


def test_an_endless_source_is_read_lazily(mock):
    numbers = itertools.count()
    with Client(transport=mock).stream(f"{API}{n}" for n in numbers) as stream:
        assert len(list(itertools.islice(stream, 10))) == 10
    assert next(numbers) < 40_000


def test_a_source_is_read_on_the_callers_thread(mock):
    database = sqlite3.connect(":memory:")
    rows = database.execute("select 1 union select 2")
    assert len(Client(transport=mock).try_all(f"{API}{n}" for (n,) in rows)) == 2
    database.close()


def test_a_slow_source_does_not_hold_outcomes_back(mock):
    seen = []

    def source():
        for n in range(500):
            yield f"{API}{n}"
            if seen:
                return
            time.sleep(0.01)

    seen.extend(Client(transport=mock).stream(source(), concurrency=1000))
    assert 0 < len(seen) < 500


def test_a_stream_takes_pushed_requests(mock):
    stream, texts = Client(transport=mock).stream(urls(1)), []
    for outcome in stream:
        texts.append(outcome.value.text)
        if len(texts) < 3:
            stream.push(outcome.request.url + "1")
    assert texts == ["1", "11", "111"]


def test_a_deadline_covers_the_batch(mock):
    [outcome] = Client(transport=mock).all(urls("hang"), deadline=0.01)
    assert outcome.error.kind == "timeout"


@pytest.mark.parametrize(
    ("limits", "own", "in_flight"),
    [
        ({}, {}, 64),
        ({"concurrency": 80}, {}, 80),
        ({"concurrency": 80}, {"concurrency": 3}, 3),
        ({"per_host": 4}, {}, 4),
        ({"per_host": 4, "hosts": {"api.test": {"concurrency": 5}}}, {}, 5),
        ({"per_key": 6}, {}, 6),
        ({"keys": {"k": 7}}, {}, 7),
        ({"rate": "2/h", "burst": 2}, {}, 2),
        ({"cost_rate": "10/h"}, {}, 1),
    ],
)
def test_limits_hold(mock, limits, own, in_flight):
    client, counts = Client(transport=mock, **limits), []

    def source():
        yield from [Request("GET", API + "hang", key="k", cost=10)] * 100
        yield "not a URL"

    client.set_limits()
    with client.stream(source(), **own) as stream, ThreadPoolExecutor(1) as pool:
        reading = pool.submit(list, stream)
        while not counts or counts[-1]["waiting"] == 0:
            counts.append(client.stats())
            time.sleep(0.001)
        stream.stop()
        reading.result()
    assert counts[-1]["in_flight"] == in_flight


def test_limits_can_change(mock):
    client = Client(transport=mock, hosts={"api.test": {"pause": "1h"}}, max_wait=0.01)
    with pytest.raises(reqflow.Error) as raised:
        client.send(API)
    assert (raised.value.kind, raised.value.may_have_run) == ("overloaded", False)
    client.set_limits(hosts={"api.test": None})
    assert client.send(API).status == 200


def test_an_exception_in_the_source_comes_after_the_outcomes_before_it(mock):
    def broken_source():
        yield from urls("slow", "a")
        raise KeyError("row 3")

    client, texts = Client(transport=mock), []
    with pytest.raises(KeyError) as raised:
        texts.extend(outcome.value.text for outcome in client.stream(broken_source()))
    assert sorted(texts) == ["a", "slow"]
    assert traceback.extract_tb(raised.tb)[-1].name == "broken_source"

    with pytest.raises(KeyError) as raised:
        client.all(broken_source(), fallback=None)
    assert [outcome.value.text for outcome in raised.value.outcomes] == ["slow", "a"]


def test_an_exception_in_a_parser_stops_the_batch_and_keeps_its_outcomes(server):
    def broken_parser(reply):
        server.wait_for(3)
        server.release.set()
        return reply.json()["nothing"]

    requests = [Request("POST", server.url + "/hold"), server.url, Request("POST", server.url)]
    with pytest.raises(KeyError) as raised:
        Client().all(requests, parse=broken_parser, fallback=None)
    assert traceback.extract_tb(raised.tb)[-1].name == "broken_parser"
    held, _, posted = raised.value.outcomes
    assert (held.response.status, posted.response.status, len(server.seen)) == (200, 200, 3)


def test_a_parsers_stop_iteration_does_not_pass_for_the_end(mock):
    with pytest.raises(RuntimeError, match="StopIteration"):
        Client(transport=mock).all(urls(1, 2), parse=lambda _: next(iter(())))


def test_one_stream_can_be_the_source_of_another(mock):
    client = Client(transport=mock)
    links = client.stream(urls(*range(300)), parse=lambda r: f"{API}x{r.text}", fallback="")
    texts = client.try_all(links, parse=lambda reply: reply.text)
    assert sorted(texts) == sorted(f"x{n}" for n in range(300))


def test_threads_share_a_client_and_wait_without_the_gil(server):
    client = Client()
    with ThreadPoolExecutor(8) as pool:
        singles = [pool.submit(client.send, f"{server.url}/hold{n}") for n in range(4)]
        batches = [pool.submit(client.try_all, [server.url + "/hold"] * 3) for _ in range(4)]
        server.wait_for(16)
        server.release.set()
    assert [it.result().json()["path"] for it in singles] == [f"/hold{n}" for n in range(4)]
    assert [len(it.result()) for it in batches] == [3] * 4
    assert client.stats()["succeeded"] == 16


def test_leaving_a_with_early_keeps_the_replies_to_posts_that_ran(mock):
    posts = [Request("POST", url) for url in urls("slow", "slow", "a")]
    with Client(transport=mock).stream(posts) as stream:
        first = next(stream)
    outcomes = [first, *stream.unread]
    assert sorted(outcome.value.text for outcome in outcomes) == ["a", "slow", "slow"]


def test_a_second_reader_leaves_the_first_its_stream(mock):
    is_reading, was_refused = threading.Event(), threading.Event()

    def source():
        is_reading.set()
        was_refused.wait()
        yield from urls(*range(200))

    stream = Client(transport=mock).stream(source())
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(list, stream)
        is_reading.wait()
        try:
            with pytest.raises(RuntimeError, match="already being read"):
                next(stream)
        finally:
            was_refused.set()
        assert [outcome.ok for outcome in first.result()] == [True] * 200


def test_a_stream_and_a_client_in_a_cycle_are_freed(mock):
    class Crawler:
        def __init__(self):
            self.client = Client(transport=mock, classify=self.classify)
            self.stream = self.client.stream(self.source())

        def classify(self, _reply):
            return None

        def source(self):
            yield API
            yield from itertools.repeat(API + "hang")

    crawler = Crawler()
    assert next(crawler.stream).ok
    reference = weakref.ref(crawler)
    del crawler
    gc.collect()
    assert reference() is None


def test_a_stream_keeps_the_callbacks_of_a_client_that_is_gone(mock):
    stream = Client(transport=mock, classify=lambda _: "accept").stream(urls("missing"))
    gc.collect()
    assert next(stream).ok
