"""The aiohttp peer: does the job given as JSON, and prints its tally."""

import asyncio
import json
import ssl
import sys
import time

import aiohttp
import uvloop


async def work(session, job, urls):
    body = job["body"] and job["body"].encode()
    method = "POST" if body else "GET"
    headers = {"Content-Type": "application/json"} if body else None
    replies = 0
    for url in urls:
        try:
            async with session.request(method, url, data=body, headers=headers) as reply:
                size = len(await reply.read())
                replies += reply.status == 200 and size == job["reply_size"]
        except (aiohttp.ClientError, asyncio.TimeoutError):
            pass  # The harness counts what is missing.
    return replies


async def main(job):
    # Timed from here, so that starting Python does not weigh on a short run.
    start = time.perf_counter()
    connector = aiohttp.TCPConnector(
        limit=job["concurrency"],
        limit_per_host=job["per_host"] or 0,
        ssl=ssl.create_default_context(cafile=job["certificate"]) if job["certificate"] else True,
    )
    async with aiohttp.ClientSession(connector=connector) as session:
        with open(job["urls"]) as lines:
            urls = map(str.rstrip, lines)
            workers = [work(session, job, urls) for _ in range(job["concurrency"])]
            replies = sum(await asyncio.gather(*workers))
        return {"replies": replies, "seconds": time.perf_counter() - start}


print(json.dumps(uvloop.run(main(json.loads(sys.argv[1])))))
