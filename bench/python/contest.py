"""What the contenders in Python share: the job that comes as JSON, and the tally that goes back."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from types import SimpleNamespace

# The fields are those of `Job` in src/lib.rs.
JOB = SimpleNamespace(**json.loads(sys.argv[1]))


def urls() -> Iterator[str]:
    """The job's URLs, read as they are needed."""
    with open(JOB.urls) as lines:
        yield from map(str.rstrip, lines)


def accepts(status: int, body: bytes | memoryview) -> bool:
    """Whether a reply is the one that the server was set up to give."""
    return status == 200 and len(body) == JOB.reply_size


async def in_workers(work: Callable[[Iterator[str]], Awaitable[int]]) -> int:
    """Runs a worker for each slot, all on one iterator of URLs, and adds up their replies."""
    source = urls()
    return sum(await asyncio.gather(*(work(source) for _ in range(JOB.concurrency))))


def report(count_replies: Callable[[], int]) -> None:
    """Times the job from here, so that starting Python does not weigh on a short run."""
    start = time.perf_counter()
    replies = count_replies()
    print(json.dumps({"replies": replies, "seconds": time.perf_counter() - start}))
