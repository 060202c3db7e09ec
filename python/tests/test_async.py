"""The client on an event loop."""

import asyncio
import functools
import gc
import itertools
import os
import traceback

import pytest

import reqflow
from reqflow import AsyncClient, Request
from reqflow.testing import Mock, Reply

API = "https://api.test/"


def on_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@pytest.fixture
def client():
    mock = Mock().handle(API, lambda sent: Reply(body=sent.url.removeprefix(API)))
    return AsyncClient(transport=mock.on(API + "missing", Reply(404)))


@on_a_loop
async def test_many_sends_each_get_their_own_reply(server):
    async with AsyncClient(concurrency=16) as client:
        replies = await asyncio.gather(*(client.send(f"{server.url}/{n}") for n in range(200)))
    assert [reply.json()["path"] for reply in replies] == [f"/{n}" for n in range(200)]


@on_a_loop
async def test_every_mode_takes_plain_and_async_sources(client):
    async def source():
        for n in range(1000):
            yield f"{API}{n}"
            if n % 300 == 0:
                await asyncio.sleep(0.001)

    assert await client.try_all(source(), parse=lambda r: r.json()) == list(range(1000))
    assert [it.index async for it in client.stream(source(), ordered=True)] == list(range(1000))
    assert await client.all([API + "missing"], fallback="none") == ["none"]
    with pytest.raises(reqflow.BatchError):
        await client.try_all([API + "missing"])


@on_a_loop
async def test_outcomes_do_not_wait_for_a_silent_source(client):
    queue = asyncio.Queue()

    async def source():
        yield API + "a"
        while url := await queue.get():
            yield url

    texts = []
    async for outcome in client.stream(source()):
        texts.append(outcome.value.text)
        queue.put_nowait(API + "b" if len(texts) < 2 else None)
    assert texts == ["a", "b"]


@on_a_loop
async def test_several_tasks_can_read_one_stream(client):
    stream = client.stream(f"{API}{n}" for n in range(500))

    async def read():
        return [outcome.index async for outcome in stream]

    parts = await asyncio.gather(read(), read(), read())
    assert sorted(itertools.chain(*parts)) == list(range(500))


@on_a_loop
async def test_an_exception_in_an_async_source_comes_with_the_outcomes(client):
    async def broken_source():
        yield API + "a"
        raise KeyError("row 2")

    with pytest.raises(KeyError) as raised:
        await client.all(broken_source())
    assert traceback.extract_tb(raised.tb)[-1].name == "broken_source"
    assert [outcome.value.text for outcome in raised.value.outcomes] == ["a"]


@on_a_loop
async def test_a_stop_accounts_for_all_that_was_read_ahead(client):
    taken = 0

    async def source():
        nonlocal taken
        while True:
            taken += 1
            yield API

    stream = client.stream(source())
    await anext(stream)
    stream.stop()
    assert 1 + len([outcome async for outcome in stream]) == taken


@on_a_loop
async def test_cancelling_ends_gets_and_lets_posts_finish(server):
    client = AsyncClient(concurrency=2)
    hold = server.url + "/hold"
    task = asyncio.create_task(client.all([Request("POST", hold), hold, Request("POST", hold)]))
    await asyncio.to_thread(server.wait_for, 2)
    task.cancel()
    while client.stats()["errors"].get("cancelled") != 2:
        await asyncio.sleep(0.001)
    assert not task.done()
    server.release.set()
    with pytest.raises(asyncio.CancelledError) as raised:
        await task
    assert [outcome.ok for outcome in raised.value.outcomes] == [True, False, False]
    assert len(server.seen) == 2


@on_a_loop
async def test_cancelling_twice_waits_for_nothing(server):
    task = asyncio.create_task(AsyncClient().all([Request("POST", server.url + "/hold")]))
    await asyncio.to_thread(server.wait_for, 1)
    task.cancel()
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError) as raised:
        await task
    assert raised.value.outcomes == []


@on_a_loop
async def test_cancelling_a_send_frees_its_slot():
    client = AsyncClient(transport=Mock().on(API, Reply()).on(API + "hang", Reply.hang()))
    client.set_limits(concurrency=1)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(client.send(API + "hang"), 0.01)
    assert (await client.send(API)).status == 200


@on_a_loop
async def test_a_busy_stream_lets_other_tasks_run(client):
    other = asyncio.create_task(asyncio.sleep(0.01))
    async for _ in client.stream(itertools.repeat("not a URL")):
        if other.done():
            break


@on_a_loop
async def test_a_streamed_reply_is_an_async_iterator():
    client = AsyncClient(transport=Mock().on(API, Reply(body="a\nb", chunks=[(0.001, "c\n")])))
    async with await client.send_streaming(API) as reply:
        assert [line async for line in reply.lines()] == ["a", "bc"]


@on_a_loop
async def test_the_plain_client_and_run_work_inside_a_running_loop(server):
    assert len(reqflow.Client().try_all([server.url] * 3)) == 3
    assert [record["status"] for record in reqflow.run([server.url])] == [200]


def test_a_client_serves_one_loop_after_another_and_leaks_no_file(client):
    def open_files_after(loops):
        for _ in range(loops):
            assert asyncio.run(client.send(API)).status == 200
            with pytest.raises(TimeoutError):
                asyncio.run(asyncio.wait_for(client.send(Request("GET", API, delay="1h")), 0.001))
        gc.collect()
        return len(os.listdir("/dev/fd"))

    assert open_files_after(1) + 10 > open_files_after(50)


@on_a_loop
async def test_an_async_parser_is_refused():
    async def parse(reply):
        return reply.text

    mock = Mock().on(API, Reply())
    client = AsyncClient(transport=mock)
    with pytest.raises(TypeError, match="parse cannot be async"):
        await client.all([API], parse=parse)
    assert mock.sent == []
    with pytest.raises(TypeError, match="parse cannot be async"):
        await anext(client.stream([API], parse=lambda reply: parse(reply)))


@on_a_loop
async def test_a_timeouts_cause_has_the_outcomes():
    client = AsyncClient(transport=Mock().on(API, Reply.hang()))
    with pytest.raises(TimeoutError) as raised:
        async with asyncio.timeout(0.01):
            await client.all([API])
    assert [outcome.error.kind for outcome in raised.value.__cause__.outcomes] == ["cancelled"]
