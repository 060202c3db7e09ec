"""Sleeping between polls of the native module: on a thread, or on an event loop."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Protocol, TypeVar
from weakref import WeakKeyDictionary

from ._native import PENDING, Parker, PendingType, Waker, WakeSocket

if TYPE_CHECKING:
    from ._native import Call

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Pollable(Protocol[T_co]):
    """Answers at once, and wakes `waker` when an answer of `PENDING` may have changed."""

    def poll(self, waker: Waker, /) -> T_co | PendingType: ...


class ThreadWaiter:
    """Waits on the calling thread, without the GIL. Python's signal handlers still run."""

    __slots__ = ("_parker", "_waker")

    def __init__(self) -> None:
        self._parker = Parker()
        self._waker = self._parker.waker()

    def wait(self, source: Pollable[T]) -> T:
        """The next answer of `source`."""
        while (answer := source.poll(self._waker)) is PENDING:
            self._parker.park()
        return answer  # type: ignore[return-value]


class LoopWaiter:
    """Waits on the running event loop, which is woken once for all its waiters that are ready."""

    __slots__ = ("_loop", "_sleepers", "waker")

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._sleepers: list[asyncio.Future[None]] = []
        self.waker = _wake_socket(self._loop).waker(self._sleepers)

    async def wait(self, source: Pollable[T]) -> T:
        """The next answer of `source`."""
        while (answer := source.poll(self.waker)) is PENDING:
            await self.sleep()
        return answer  # type: ignore[return-value]

    async def sleep(self) -> None:
        """Sleeps until `waker` is woken."""
        self._sleepers.append(sleeper := self._loop.create_future())
        try:
            await sleeper
        finally:
            # A cancelled one would keep its loop, and so the socket, for ever.
            if sleeper in self._sleepers:
                self._sleepers.remove(sleeper)


def finish(call: Call[T]) -> T:
    """Waits for `call`. An interrupt cancels it."""
    try:
        return ThreadWaiter().wait(call)
    finally:
        call.close()


async def finish_async(call: Call[T]) -> T:
    """Waits for `call`. Cancelling the task cancels it."""
    try:
        return await LoopWaiter().wait(call)
    finally:
        call.close()


_wake_sockets: WeakKeyDictionary[asyncio.AbstractEventLoop, WakeSocket] = WeakKeyDictionary()


def _wake_socket(loop: asyncio.AbstractEventLoop) -> WakeSocket:
    if (socket := _wake_sockets.get(loop)) is None:
        socket = _wake_sockets[loop] = WakeSocket()
        loop.add_reader(socket.fileno(), _wake, socket)
    return socket


def _wake(socket: WakeSocket) -> None:
    for sleepers in socket.take_woken():
        while sleepers:
            if not (sleeper := sleepers.pop()).done():
                sleeper.set_result(None)
