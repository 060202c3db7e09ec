"""wreq on uvloop."""

from collections.abc import Iterator

import uvloop
import wreq

from contest import accepts, in_workers, report


async def main() -> int:
    client = wreq.Client(no_proxy=True)

    async def work(urls: Iterator[str]) -> int:
        replies = 0
        for url in urls:
            reply = await client.get(url)
            replies += accepts(reply.status.as_int(), await reply.bytes())
        return replies

    return await in_workers(work)


report(lambda: uvloop.run(main()))
