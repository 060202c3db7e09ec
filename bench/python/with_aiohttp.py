"""aiohttp on uvloop."""

import ssl
from collections.abc import Iterator

import aiohttp
import uvloop

from contest import JOB, accepts, in_workers, report


async def main() -> int:
    body = JOB.body and JOB.body.encode()
    method = "POST" if body else "GET"
    headers = {"Content-Type": "application/json"} if body else None
    connector = aiohttp.TCPConnector(
        limit=JOB.concurrency,
        limit_per_host=JOB.per_host or 0,
        ssl=ssl.create_default_context(cafile=JOB.certificate) if JOB.certificate else True,
        ttl_dns_cache=None,
    )

    async def work(urls: Iterator[str]) -> int:
        replies = 0
        for url in urls:
            try:
                async with session.request(method, url, data=body, headers=headers) as reply:
                    replies += accepts(reply.status, await reply.read())
            except (aiohttp.ClientError, TimeoutError):
                pass  # The harness counts what is missing.
        return replies

    async with aiohttp.ClientSession(connector=connector) as session:
        return await in_workers(work)


report(lambda: uvloop.run(main()))
