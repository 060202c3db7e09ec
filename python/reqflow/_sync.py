"""The client for plain code."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeAlias, TypeVar, Unpack, overload

from ._native import Outcome, Request, Response
from ._options import BatchOptions
from ._shared import (
    NO_FALLBACK,
    ClientBase,
    LineBuffer,
    Parser,
    StreamBase,
    StreamingBase,
    check_source,
    values_or,
    values_or_raise,
)
from ._waiting import ThreadWaiter, finish

T = TypeVar("T")
F = TypeVar("F")
Source: TypeAlias = Iterable[str | Request]


class Client(ClientBase):
    """Sends requests within its limits, retries them safely, and accounts for every one.

    It works on a thread of its own, and any number of threads can share it. `ClientOptions` lists
    the keywords.
    """

    def send(self, request: str | Request) -> Response:
        """Sends one request. Any final reply but a 2xx raises an `Error` that holds it."""
        return finish(self._open().send(request))

    def send_streaming(self, request: str | Request) -> StreamingResponse:
        """Like `send`, but it returns once the head of a successful reply is in."""
        return StreamingResponse(*finish(self._open().send_streaming(request)))

    @overload
    def stream(
        self, requests: Source, *, ordered: bool = False, **options: Unpack[BatchOptions]
    ) -> Stream[Outcome[Response]]: ...
    @overload
    def stream(
        self,
        requests: Source,
        *,
        ordered: bool = False,
        parse: Callable[[Response], T],
        **options: Unpack[BatchOptions],
    ) -> Stream[Outcome[T]]: ...
    @overload
    def stream(
        self,
        requests: Source,
        *,
        ordered: bool = False,
        fallback: F,
        **options: Unpack[BatchOptions],
    ) -> Stream[Response | F]: ...
    @overload
    def stream(
        self,
        requests: Source,
        *,
        ordered: bool = False,
        parse: Callable[[Response], T],
        fallback: F,
        **options: Unpack[BatchOptions],
    ) -> Stream[T | F]: ...
    def stream(
        self,
        requests: Source,
        *,
        ordered: bool = False,
        parse: Parser | None = None,
        fallback: Any = NO_FALLBACK,
        **options: Unpack[BatchOptions],
    ) -> Stream[Any]:
        """Yields an `Outcome` for each request as it finishes, in bounded memory.

        Args:
            requests: URLs or requests. They are read lazily, on the thread that reads the stream.
            ordered: Yields in input order.
            parse: Makes each successful reply's `value`. An `Error` from it fails that request.
            fallback: Yields plain values, with this for each failure.
            options: See `BatchOptions`.
        """
        check_source(requests)
        batch = self._batch(iter(requests), ordered, options)
        return Stream(self, batch, parse, fallback, options, ThreadWaiter())

    @overload
    def all(self, requests: Source, **options: Unpack[BatchOptions]) -> list[Outcome[Response]]: ...
    @overload
    def all(
        self, requests: Source, *, parse: Callable[[Response], T], **options: Unpack[BatchOptions]
    ) -> list[Outcome[T]]: ...
    @overload
    def all(
        self, requests: Source, *, fallback: F, **options: Unpack[BatchOptions]
    ) -> list[Response | F]: ...
    @overload
    def all(
        self,
        requests: Source,
        *,
        parse: Callable[[Response], T],
        fallback: F,
        **options: Unpack[BatchOptions],
    ) -> list[T | F]: ...
    def all(
        self,
        requests: Source,
        *,
        parse: Parser | None = None,
        fallback: Any = NO_FALLBACK,
        **options: Unpack[BatchOptions],
    ) -> list[Any]:
        """Every outcome, in input order; with a `fallback`, every value. See `stream`."""
        stream = self.stream(requests, **options)
        return values_or(fallback, stream._collect(parse, fallback is NO_FALLBACK))

    @overload
    def try_all(self, requests: Source, **options: Unpack[BatchOptions]) -> list[Response]: ...
    @overload
    def try_all(
        self, requests: Source, *, parse: Callable[[Response], T], **options: Unpack[BatchOptions]
    ) -> list[T]: ...
    def try_all(
        self, requests: Source, *, parse: Parser | None = None, **options: Unpack[BatchOptions]
    ) -> list[Any]:
        """Every reply or parsed value, in input order.

        The first failure stops the batch, and is raised as a `BatchError`.
        """
        options["fail_fast"] = True
        return values_or_raise(self.stream(requests, **options)._collect(parse, False))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Stream(StreamBase[ThreadWaiter], Iterator[T]):
    """A running batch. Dropping it cancels all its work; leaving a `with` stops it and waits.

    An exception that ends it, such as `KeyboardInterrupt`, stops it and waits too. The outcomes
    that it had not yielded are then its `unread`, and the exception's `outcomes`.
    """

    def __next__(self) -> T:
        try:
            if (outcome := self._waiter.wait(self._batch)) is not None:
                item: T = self._present(outcome)
                return item
        except BaseException as error:
            self._wind_up(error)
            raise
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._wind_up(error)

    def _collect(self, parse: Parser | None, keeps_replies: bool) -> list[Any]:
        self._start_collecting(parse, keeps_replies)
        with self:
            for _ in self:
                pass
            return self._kept.copy()

    def _wind_up(self, error: BaseException | None) -> None:
        if self._is_second_reader(error):
            return
        try:
            self.stop()
            while self._waiter.wait(self._batch) is not None:
                pass
        except BaseException as another:
            error = another
            raise
        finally:
            self._abandon(error)


class StreamingResponse(StreamingBase, Iterator[bytes]):
    """A reply's `status`, `version`, `url` and `headers`, and an iterator of its body's chunks.

    It holds its slots until it is read to its end, closed or dropped. A body that is cut short
    ends with an `Error`.
    """

    def __next__(self) -> bytes:
        if (chunk := ThreadWaiter().wait(self._body)) is None:
            raise StopIteration
        return chunk

    def lines(self) -> Iterator[str]:
        """The lines of a UTF-8 body as they arrive, without their ends."""
        buffer = LineBuffer()
        for chunk in self:
            yield from buffer.add(chunk)
        yield from buffer.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
