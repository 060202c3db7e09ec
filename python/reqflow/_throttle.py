"""The client's limiter, around any function."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, Unpack, cast

from . import _native
from ._options import Limits
from ._shared import refuse_coroutine
from ._waiting import finish, finish_async

Function = TypeVar("Function", bound=Callable[..., Any])

_HIDDEN_COROUTINE = (
    "a plain function returned a coroutine, which would run outside the throttle; "
    "throttle an `async def` that awaits it"
)


class Slot:
    """Holds one of a throttle's slots for each `with` or `async with` that is inside it."""

    def __init__(self, throttle: _native.Throttle, cost: int) -> None:
        self._throttle = throttle
        self._cost = cost
        # They are all alike, so it does not matter whose is given back.
        self._permits: list[_native.Permit] = []

    def __enter__(self) -> None:
        self._permits.append(finish(self._throttle.acquire(self._cost)))

    def __exit__(self, *_: object) -> None:
        self._permits.pop().close()

    async def __aenter__(self) -> None:
        self._permits.append(await finish_async(self._throttle.acquire(self._cost)))

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()


class Throttle(Slot):
    """Holds calls to a rate and a concurrency, as exactly as a client holds requests.

    It is a decorator for plain and async functions, and a context manager. Threads and tasks can
    share it, and go in the order in which they came.

        @reqflow.Throttle("600/m", concurrency=4)
        def call(): ...
    """

    def __init__(self, quota: str | list[str] | None = None, /, **limits: Unpack[Limits]) -> None:
        super().__init__(_native.Throttle({"rate": quota, **limits}), 1)

    def __call__(self, function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator runs after its call; use `with throttle:` inside it")

        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return refuse_coroutine(function(*args, **kwargs), _HIDDEN_COROUTINE)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            async with self:
                return await function(*args, **kwargs)

        wrapper = call_async if inspect.iscoroutinefunction(function) else call
        return cast(Function, functools.wraps(function)(wrapper))

    def acquire(self, cost: int) -> Slot:
        """A context manager that also takes `cost` from the `cost_rate`."""
        return Slot(self._throttle, cost)

    def set_limits(self, **limits: Unpack[Limits]) -> None:
        """Changes the limits named, from now on."""
        self._throttle.set_limits(limits)
