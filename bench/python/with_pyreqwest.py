"""pyreqwest on uvloop."""

from collections.abc import Iterator

import uvloop
from pyreqwest.client import ClientBuilder

from contest import accepts, in_workers, report


async def main() -> int:
    async def work(urls: Iterator[str]) -> int:
        replies = 0
        for url in urls:
            reply = await client.get(url).build().send()
            replies += accepts(reply.status, await reply.bytes())
        return replies

    async with ClientBuilder().no_proxy().build() as client:
        return await in_workers(work)


report(lambda: uvloop.run(main()))
