"""reqflow's Python package, in each of its modes."""

from collections.abc import Iterator

import reqflow
import uvloop

from contest import JOB, accepts, in_workers, report, urls


def stream() -> int:
    replies = 0
    for outcome in reqflow.Client(concurrency=JOB.concurrency).stream(urls()):
        if reply := outcome.response:
            replies += accepts(reply.status, reply.content)
    return replies


async def async_stream() -> int:
    replies = 0
    async with reqflow.AsyncClient(concurrency=JOB.concurrency) as client:
        async for outcome in client.stream(urls()):
            if reply := outcome.response:
                replies += accepts(reply.status, reply.content)
    return replies


async def send() -> int:
    async def work(urls: Iterator[str]) -> int:
        replies = 0
        for url in urls:
            reply = await client.send(url)
            replies += accepts(reply.status, reply.content)
        return replies

    async with reqflow.AsyncClient(concurrency=JOB.concurrency) as client:
        return await in_workers(work)


def report_run() -> None:
    # Here, so that it adds nothing to the other modes' memory.
    import polars

    frame = polars.read_csv(JOB.urls, has_header=False, new_columns=["url"])

    def run() -> int:
        answers = reqflow.run(frame, concurrency=JOB.concurrency, output="records.jsonl")
        return int(((answers["status"] == 200) & answers["json"].is_not_null()).sum())

    report(run)


match JOB.contender:
    case "python-stream":
        report(stream)
    case "python-async-stream":
        report(lambda: uvloop.run(async_stream()))
    case "python-send":
        report(lambda: uvloop.run(send()))
    case "python-run":
        report_run()
