"""An async iterable as the source of a batch."""

import asyncio
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterator
from typing import Any

from ._native import PENDING, Waker

READ_AHEAD = 256


class Pump:
    """Reads an async iterable in a task, a little ahead of the batch."""

    give_back: Callable[[Any], None]
    """Takes what was read ahead when the batch stops, since that is still owed its outcomes."""

    def __init__(self, source: AsyncIterable[Any], batch: Waker) -> None:
        self._source = source
        self._batch = batch
        self._ready: deque[Any] = deque()
        self._has_room = asyncio.Event()

    def read(self) -> Iterator[Any]:
        """Yields the source's items, and `PENDING` while it has none."""
        task = asyncio.create_task(self._fill())
        task.add_done_callback(lambda _: self._batch.wake())
        try:
            while self._ready or not task.done():
                if self._ready:
                    yield self._ready.popleft()
                else:
                    self._has_room.set()
                    yield PENDING
            task.result()
        finally:
            if not task.get_loop().is_closed():
                task.cancel()
            while self._ready:
                self.give_back(self._ready.popleft())

    async def _fill(self) -> None:
        async for item in self._source:
            self._ready.append(item)
            if len(self._ready) == 1:
                self._batch.wake()
            elif len(self._ready) >= READ_AHEAD:
                self._has_room.clear()
                await self._has_room.wait()
