"""The keywords of clients, batches and requests. `None` always means the default."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

from ._native import Mock, Response
from ._values import Error

Duration: TypeAlias = float | timedelta | str
"""Seconds, or text such as "500ms"."""

Path: TypeAlias = str | PathLike[str]
Pairs: TypeAlias = Mapping[str, Any] | Iterable[tuple[str, Any]]
Content: TypeAlias = bytes | bytearray | str | PathLike[str]
File: TypeAlias = PathLike[str] | tuple[str, Content] | tuple[str, Content, str]

Retries: TypeAlias = int | Callable[[int, Error], Duration | None]
"""How many, or a function from the failures so far and the latest to a wait, or `None` to stop."""

Verdict: TypeAlias = (
    Literal["accept", "fail", "reject", "retry", "unavailable", "pushback", "deny"]
    | tuple[Literal["retry", "pushback"], Duration]
)
Classifier: TypeAlias = Callable[[Response], Verdict | None]


class Limits(TypedDict, total=False):
    """How much one scope lets through.

    Attributes:
        concurrency: The most attempts in flight.
        rate: One rate or several, such as "600/m", each exact in any window.
        burst: How many requests the rates may save up while idle.
        cost_rate: Like `rate`, but it counts each request's `cost`.
        reserve: Slots that only requests of high priority may use.
        adaptive: Whether the concurrency follows the latency of replies.
        pause: For how long, from now, nothing starts.
    """

    concurrency: int | None
    rate: str | list[str] | None
    burst: int | None
    cost_rate: str | list[str] | None
    reserve: int | None
    adaptive: bool | None
    pause: Duration | None


Scope: TypeAlias = Limits | int | str
"""Limits, or just a concurrency, a rate, or "auto" for an adaptive concurrency."""


class ClientLimits(Limits, total=False):
    """The limits of a whole client, and those of its hosts and keys.

    Attributes:
        per_host: For each host on its own.
        per_key: For each request `key` on its own.
        hosts: For the hosts named, as "name" or "name:port". `None` forgets a host's limits.
        keys: The same for keys.
    """

    per_host: Scope | None
    per_key: Scope | None
    hosts: Mapping[str, Scope | None] | None
    keys: Mapping[str, Scope | None] | None


class ClientOptions(ClientLimits, total=False):
    """The keywords of a client, besides its limits.

    Attributes:
        headers: For every request that does not set them.
        retries: After a transient failure. The default is 3.
        timeout: For each attempt. The default is 60 s, or 10 minutes if it is not idempotent.
        connect_timeout: The default is 10 s.
        patience: How long to wait for a host that refuses or is down. The default is 120 s.
        breaker: Whether a host that stops answering is held and probed. It is by default.
        classify: Rules on each final reply, on the client's thread.
        max_redirects: The default is 10. With 0, a redirect is the reply.
        max_body: The largest body in memory, in bytes or as "64M", which is the default.
        max_saved_body: The largest body that is saved as a file. The default is "16G".
        max_waiting: How many single sends may wait, before the next fails as "overloaded".
        max_wait: How long one may wait for its first attempt, before it does.
        look_ahead: How many requests, and bytes of them, a batch may read ahead.
        max_sockets: The default is three quarters of the limit on open files.
        cacert: PEM certificates to trust besides the system's.
        cert: A client certificate with its key, or the two files.
        insecure: Accepts any server certificate.
        http1_only: Never speaks HTTP/2.
        proxy: A URL, or "" for none. The default is the environment's.
        resolve: Addresses for names, each as "NAME:PORT:ADDRESS".
        transport: A `reqflow.testing.Mock`, in place of the network.
    """

    headers: Pairs | None
    retries: Retries | None
    timeout: Duration | None
    connect_timeout: Duration | None
    patience: Duration | None
    breaker: bool | None
    classify: Classifier | None
    max_redirects: int | None
    max_body: int | str | None
    max_saved_body: int | str | None
    max_waiting: int | None
    max_wait: Duration | None
    look_ahead: tuple[int, int] | None
    max_sockets: int | None
    cacert: Path | None
    cert: Path | tuple[Path, Path] | None
    insecure: bool | None
    http1_only: bool | None
    proxy: str | None
    resolve: str | list[str] | None
    transport: Mock | None


class BatchOptions(Limits, total=False):
    """The keywords of a batch. Its limits hold within the client's.

    Attributes:
        deadline: For the whole batch. What its source yields after that fails unsent.
        fail_fast: Stops the batch at its first failure.
    """

    deadline: Duration | None
    fail_fast: bool | None


class RequestOptions(TypedDict, total=False):
    """The keywords of a request.

    Attributes:
        params: Added to the query. A list repeats its name, and `None` leaves it out.
        headers: The same for headers.
        auth: A user and password, for basic authentication.
        bearer: A token for `Authorization`.
        json: A JSON body.
        form: A form body, or the text fields beside `files`.
        files: The files of a multipart form: each a `Path`, or its name, content and type.
        body: Bytes or text, or a `Path` to upload.
        timeout: For each attempt.
        deadline: For everything, waits and retries included.
        delay: Before the first attempt.
        key: What it counts against besides its host, such as an account.
        cost: What each attempt takes from a `cost_rate`. The default is 1.
        cost_from: Reads the true cost from a reply, on the client's thread.
        priority: Its place among the waiting requests.
        idempotent: Whether running twice is harmless, whatever its method.
        retries: In place of the client's.
        max_redirects: In place of the client's.
        classify: Rules on its reply before the client's classifier does.
        decompress: Whether a compressed body is decompressed. It is by default.
        save: Streams the body to this file, which gets its name once it is whole.
        discard_body: Keeps only the status and headers.
        tag: A label.
        meta: Any object, which comes back with the outcome.
    """

    params: Pairs | None
    headers: Pairs | None
    auth: tuple[str, str] | None
    bearer: str | None
    json: Any
    form: Pairs | None
    files: Mapping[str, File] | Iterable[tuple[str, File]] | None
    body: Content | None
    timeout: Duration | None
    deadline: Duration | None
    delay: Duration | None
    key: str | None
    cost: int | None
    cost_from: Callable[[Response], int | None] | None
    priority: Literal["low", "normal", "high"] | None
    idempotent: bool | None
    retries: Retries | None
    max_redirects: int | None
    classify: Classifier | None
    decompress: bool | None
    save: Path | None
    discard_body: bool | None
    tag: str | None
    meta: Any
