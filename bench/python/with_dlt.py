"""dlt's REST client, with a thread for each slot, writing each chain's items as JSON Lines."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import BinaryIO

from dlt.common import json
from dlt.sources.helpers.requests import Client
from dlt.sources.helpers.rest_client import RESTClient
from dlt.sources.helpers.rest_client.paginators import HeaderLinkPaginator

from contest import JOB, report, urls


def export(client: RESTClient, output: BinaryIO, url: str) -> int:
    pages = 0
    # It is told the paginator and where the items are, so that it has nothing to detect.
    for items in client.paginate(url, paginator=HeaderLinkPaginator(), data_selector="$"):
        output.write(b"".join(json.dumpb(item) + b"\n" for item in items))
        pages += 1
    return pages


def main() -> int:
    session = Client(max_connections=JOB.concurrency, raise_for_status=False).session
    # Otherwise it searches the environment for a proxy at every request.
    session.trust_env = False
    client = RESTClient("", session=session)
    with open("records.jsonl", "wb") as output, ThreadPoolExecutor(JOB.concurrency) as threads:
        return sum(threads.map(partial(export, client, output), urls()))


report(main)
