"""Sends a great many HTTP requests, as fast as each server allows, and accounts for every one.

    client = reqflow.Client(per_host=8, rate="600/m")
    for outcome in client.stream(urls):
        print(outcome.request.url, outcome.error or outcome.value.status)

`Client` and `AsyncClient` send requests, `run` does a job that survives any crash, and `Throttle`
puts the same limits around any function.
"""

import os as _os

from . import _native
from ._async import AsyncClient, AsyncStream, AsyncStreamingResponse
from ._native import Outcome, Request, Response
from ._options import BatchOptions, ClientLimits, ClientOptions, Limits, RequestOptions
from ._run import run
from ._sync import Client, Stream, StreamingResponse
from ._throttle import Throttle
from ._values import BatchError, Error, Headers, JobError

__all__ = [
    "AsyncClient",
    "AsyncStream",
    "AsyncStreamingResponse",
    "BatchError",
    "BatchOptions",
    "Client",
    "ClientLimits",
    "ClientOptions",
    "Error",
    "Headers",
    "JobError",
    "Limits",
    "Outcome",
    "Request",
    "RequestOptions",
    "Response",
    "Stream",
    "StreamingResponse",
    "Throttle",
    "run",
]

__version__ = _native.VERSION

_os.register_at_fork(after_in_child=_native.note_fork)
