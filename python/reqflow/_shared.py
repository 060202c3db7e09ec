"""What plain and async code share: everything about clients and streams that does not wait."""

from __future__ import annotations

import inspect
import json
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from types import CoroutineType
from typing import Any, Final, Generic, TypeVar, Unpack

from . import _native
from ._native import Outcome, Request, Response
from ._options import BatchOptions, ClientLimits, ClientOptions, Limits
from ._values import BatchError, InUseError

NO_FALLBACK: Final[Any] = object()
"""The default of `fallback`, for which `None` is a value like any other."""

Parser = Callable[[Response], Any]
W = TypeVar("W")


class ClientBase:
    def __init__(self, **options: Unpack[ClientOptions]) -> None:
        # The garbage collector cannot see what the client's thread holds. So the client and its
        # streams own the callbacks, and the thread only borrows them.
        self._callbacks = {name: partial(it) for name, it in options.items() if callable(it)}
        borrowed = {name: _borrow(it) for name, it in self._callbacks.items()}
        self._client: _native.Client | None = _native.Client({**options, **borrowed})
        self._concurrency = options.get("concurrency")

    def set_limits(self, **limits: Unpack[ClientLimits]) -> None:
        """Changes the limits named, from now on. A scope's new rates replace its old ones."""
        self._open().set_limits(limits)
        self._concurrency = limits.get("concurrency") or self._concurrency

    def stats(self) -> dict[str, Any]:
        """What the client has done so far, and what it is waiting for. Times are milliseconds."""
        stats: dict[str, Any] = json.loads(self._open().stats())
        return stats

    def close(self) -> None:
        """Refuses new work. Its thread and connections end with the work that is under way."""
        self._client = None

    def _open(self) -> _native.Client:
        if self._client is None:
            raise RuntimeError("the client is closed")
        return self._client

    def _batch(
        self, requests: Iterator[Any], ordered: bool, options: BatchOptions
    ) -> _native.Batch:
        concurrency = options.get("concurrency")
        if concurrency is None:
            concurrency = self._concurrency
        keywords = {**options, "concurrency": concurrency, "ordered": ordered}
        return _native.Batch(self._open(), requests, keywords)


def _borrow(function: Callable[..., Any]) -> Callable[..., Any]:
    """Calls `function` without keeping it alive. Once it is gone, nobody waits for the answer."""
    reference = weakref.ref(function)
    return lambda *arguments: (alive := reference()) and alive(*arguments)


def check_source(requests: object) -> None:
    """Refuses one URL, whose letters would each be taken for a host."""
    if isinstance(requests, str):
        raise TypeError("a batch takes many requests; put this URL in a list, or use send")


def refuse_coroutine(result: Any, reason: str) -> Any:
    """`result`, unless it is work that has yet to be done."""
    if isinstance(result, CoroutineType):
        result.close()
        raise TypeError(reason)
    return result


def _plain(parse: Parser | None) -> Parser | None:
    """`parse`, refused if it is async: at once if that shows, or else at its first result."""
    reason = "parse cannot be async; await your function in a loop over the stream"
    if inspect.iscoroutinefunction(parse):
        raise TypeError(reason)
    return None if parse is None else lambda reply: refuse_coroutine(parse(reply), reason)


class StreamBase(Generic[W]):
    """A running batch, whose reader sleeps on a waiter of type `W`."""

    def __init__(
        self,
        client: ClientBase,
        batch: _native.Batch,
        parse: Parser | None,
        fallback: Any,
        options: BatchOptions,
        waiter: W,
    ) -> None:
        self._waiter = waiter
        self._callbacks = client._callbacks
        self._batch = batch
        self._parse = _plain(parse)
        self._fallback = fallback
        self._fails_fast = options.get("fail_fast")
        self._is_collecting = False
        self._keeps_replies = True
        # The outcomes that the caller has not been given. An exception takes them along.
        self._kept = batch.kept
        self.unread: list[Outcome[Response]] = []
        """The outcomes that it had not yielded when its `with` or an exception ended it."""

    def push(self, request: str | Request) -> None:
        """Adds a request, which is taken ahead of the rest of the source."""
        self._batch.handle.push(request)

    def stop(self) -> None:
        """Starts nothing new, cancels idempotent requests in flight, and lets the others finish.

        The stream still yields an outcome for each request that it had taken.
        """
        self._batch.handle.stop()

    def set_limits(self, **limits: Unpack[Limits]) -> None:
        """Changes the batch's own limits, from now on."""
        self._batch.handle.set_limits(limits)

    def _start_collecting(self, parse: Parser | None, keeps_replies: bool) -> None:
        self._parse, self._is_collecting, self._keeps_replies = _plain(parse), True, keeps_replies

    def _present(self, outcome: Outcome[Any]) -> Any:
        """What the stream yields for `outcome`, which is the last of those kept."""
        if self._parse is not None:
            try:
                outcome._parse(self._parse, self._keeps_replies)
            except (StopIteration, StopAsyncIteration) as error:
                # It would pass for the end of the stream.
                raise RuntimeError("the parser raised StopIteration") from error
            if self._fails_fast and not outcome.ok:
                self.stop()
        item: Any = outcome
        if self._fallback is not NO_FALLBACK:
            item = outcome.value if outcome.ok else self._fallback
        if not self._is_collecting:
            del self._kept[-1]
        return item

    def _is_second_reader(self, error: BaseException | None) -> bool:
        """Whether `error` turned the caller away, who must then leave the batch to its reader."""
        # Nobody else has a stream that is being collected, so there it came from the source.
        return isinstance(error, InUseError) and not self._is_collecting

    def _abandon(self, error: BaseException | None) -> None:
        """Cancels whatever is left, and keeps the outcomes that nobody has seen, on `error` too."""
        unread = in_order(self._kept)
        self.unread += unread
        # It has some already if this batch's source is another batch.
        if error is not None and isinstance(vars(error).setdefault("outcomes", []), list):
            vars(error)["outcomes"] = vars(error)["outcomes"] + unread
        self._kept.clear()
        self._batch.close()


def in_order(outcomes: list[Outcome[Any]]) -> list[Outcome[Any]]:
    return sorted(outcomes, key=attrgetter("index"))


def values_or(fallback: Any, outcomes: list[Outcome[Any]]) -> list[Any]:
    """What `all` returns, given the outcomes as they finished."""
    if fallback is NO_FALLBACK:
        return in_order(outcomes)
    return [outcome.value if outcome.ok else fallback for outcome in in_order(outcomes)]


def values_or_raise(outcomes: list[Outcome[Any]]) -> list[Any]:
    """What `try_all` returns, given the outcomes as they finished."""
    for outcome in outcomes:
        if not outcome.ok:
            raise BatchError(outcome, in_order(outcomes))
    return [outcome.value for outcome in in_order(outcomes)]


class StreamingBase:
    def __init__(self, head: Response, body: _native.Body) -> None:
        self.status = head.status
        self.version = head.version
        self.url = head.url
        self.headers = head.headers
        self._body = body

    def close(self) -> None:
        """Cancels the rest of the reply, and frees its slots."""
        self._body.close()


class LineBuffer:
    """Joins chunks into whole lines."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def add(self, chunk: bytes) -> list[str]:
        """The lines that `chunk` completes."""
        head, newline, tail = chunk.rpartition(b"\n")
        self._rest += head + newline
        lines = self.finish() if newline else []
        self._rest += tail
        return lines

    def finish(self) -> list[str]:
        """The lines that are left."""
        lines, self._rest = self._rest.splitlines(), bytearray()
        return [line.decode(errors="replace") for line in lines]
