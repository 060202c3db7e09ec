"""The client for asyncio."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from typing import Any, Self, TypeAlias, TypeVar, Unpack, overload

from . import _native
from ._native import Outcome, Request, Response
from ._options import BatchOptions
from ._pump import Pump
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
from ._waiting import LoopWaiter, finish_async

T = TypeVar("T")
F = TypeVar("F")
Source: TypeAlias = Iterable[str | Request] | AsyncIterable[str | Request]


class AsyncClient(ClientBase):
    """A `Client` whose calls are awaited, and whose batches take async iterables too.

    It belongs to no event loop, so it can be made outside one, and serve several.
    """

    async def send(self, request: str | Request) -> Response:
        """As `Client.send`. Cancelling the task cancels the request, which may have run by then."""
        return await finish_async(self._open().send(request))

    async def send_streaming(self, request: str | Request) -> AsyncStreamingResponse:
        """As `Client.send_streaming`."""
        return AsyncStreamingResponse(*await finish_async(self._open().send_streaming(request)))

    @overload
    def stream(
        self, requests: Source, *, ordered: bool = False, **options: Unpack[BatchOptions]
    ) -> AsyncStream[Outcome[Response]]: ...
    @overload
    def stream(
        self,
        requests: Source,
        *,
        ordered: bool = False,
        parse: Callable[[Response], T],
        **options: Unpack[BatchOptions],
    ) -> AsyncStream[Outcome[T]]: ...
    @overload
    def stream(
        self,
        requests: Source,
        *,
        ordered: bool = False,
        fallback: F,
        **options: Unpack[BatchOptions],
    ) -> AsyncStream[Response | F]: ...
    @overload
    def stream(
        self,
        requests: Source,
        *,
        ordered: bool = False,
        parse: Callable[[Response], T],
        fallback: F,
        **options: Unpack[BatchOptions],
    ) -> AsyncStream[T | F]: ...
    def stream(
        self,
        requests: Source,
        *,
        ordered: bool = False,
        parse: Parser | None = None,
        fallback: Any = NO_FALLBACK,
        **options: Unpack[BatchOptions],
    ) -> AsyncStream[Any]:
        """As `Client.stream`, on the running event loop."""
        check_source(requests)
        waiter = LoopWaiter()
        if isinstance(requests, AsyncIterable):
            pump = Pump(requests, waiter.waker)
            batch = self._batch(pump.read(), ordered, options)
            pump.give_back = batch.handle.push
        else:
            batch = self._batch(iter(requests), ordered, options)
        return AsyncStream(self, batch, parse, fallback, options, waiter)

    @overload
    async def all(
        self, requests: Source, **options: Unpack[BatchOptions]
    ) -> list[Outcome[Response]]: ...
    @overload
    async def all(
        self, requests: Source, *, parse: Callable[[Response], T], **options: Unpack[BatchOptions]
    ) -> list[Outcome[T]]: ...
    @overload
    async def all(
        self, requests: Source, *, fallback: F, **options: Unpack[BatchOptions]
    ) -> list[Response | F]: ...
    @overload
    async def all(
        self,
        requests: Source,
        *,
        parse: Callable[[Response], T],
        fallback: F,
        **options: Unpack[BatchOptions],
    ) -> list[T | F]: ...
    async def all(
        self,
        requests: Source,
        *,
        parse: Parser | None = None,
        fallback: Any = NO_FALLBACK,
        **options: Unpack[BatchOptions],
    ) -> list[Any]:
        """As `Client.all`."""
        stream = self.stream(requests, **options)
        return values_or(fallback, await stream._collect(parse, fallback is NO_FALLBACK))

    @overload
    async def try_all(
        self, requests: Source, **options: Unpack[BatchOptions]
    ) -> list[Response]: ...
    @overload
    async def try_all(
        self, requests: Source, *, parse: Callable[[Response], T], **options: Unpack[BatchOptions]
    ) -> list[T]: ...
    async def try_all(
        self, requests: Source, *, parse: Parser | None = None, **options: Unpack[BatchOptions]
    ) -> list[Any]:
        """As `Client.try_all`."""
        options["fail_fast"] = True
        return values_or_raise(await self.stream(requests, **options)._collect(parse, False))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


class AsyncStream(StreamBase[LoopWaiter], AsyncIterator[T]):
    """A `Stream` for `async for` and `async with`. Cancelling its reader is like an interrupt."""

    async def __anext__(self) -> T:
        try:
            # Most outcomes are there already, and need no second coroutine.
            outcome: Any
            while (outcome := self._batch.poll(self._waiter.waker)) is _native.PENDING:
                await self._waiter.sleep()
            if outcome is not None:
                item: T = self._present(outcome)
                return item
        except BaseException as error:
            await self._wind_up(error)
            raise
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, _type: object, error: BaseException | None, _traceback: object
    ) -> None:
        await self._wind_up(error)

    async def _collect(self, parse: Parser | None, keeps_replies: bool) -> list[Any]:
        self._start_collecting(parse, keeps_replies)
        async with self:
            async for _ in self:
                pass
            return self._kept.copy()

    async def _wind_up(self, error: BaseException | None) -> None:
        if self._is_second_reader(error):
            return
        try:
            self.stop()
            # A coroutine that is being closed may not wait.
            if not isinstance(error, GeneratorExit):
                while await self._waiter.wait(self._batch) is not None:
                    pass
        except BaseException as another:
            error = another
            raise
        finally:
            self._abandon(error)


class AsyncStreamingResponse(StreamingBase, AsyncIterator[bytes]):
    """A `StreamingResponse` for `async for` and `async with`."""

    async def __anext__(self) -> bytes:
        if (chunk := await LoopWaiter().wait(self._body)) is None:
            raise StopAsyncIteration
        return chunk

    async def lines(self) -> AsyncIterator[str]:
        """As `StreamingResponse.lines`."""
        buffer = LineBuffer()
        async for chunk in self:
            for line in buffer.add(chunk):
                yield line
        for line in buffer.finish():
            yield line

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
