"""Limits around any function."""

import asyncio
import inspect
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from reqflow import Error, Throttle


def test_threads_keep_to_a_rate():
    @Throttle("100/s")
    def call(n):
        """Its own words."""
        return n

    start = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(11))) == list(range(11))
    assert time.monotonic() - start >= 0.09
    assert call.__doc__ == "Its own words."


def test_tasks_keep_to_a_concurrency_even_if_they_fail():
    inside, counts = set(), []

    @Throttle(concurrency=3)
    async def call(n):
        inside.add(n)
        await asyncio.sleep(0.001)
        counts.append(len(inside))
        inside.remove(n)
        raise KeyError(n)

    async def main():
        return await asyncio.gather(*map(call, range(20)), return_exceptions=True)

    assert inspect.iscoroutinefunction(call)
    assert [error.args[0] for error in asyncio.run(main())] == list(range(20))
    assert max(counts) == 3


def test_costs_count_and_a_cancelled_wait_gives_its_place_up():
    throttle = Throttle(cost_rate="10/h")

    async def spend(cost):
        async with throttle.acquire(cost):
            return cost

    async def main():
        await spend(10)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(spend(1), 0.01)
        with pytest.raises(Error, match="11"):
            await spend(11)
        throttle.set_limits(cost_rate=[])
        assert await spend(5) == 5

    asyncio.run(main())


def test_a_generator_is_refused():
    with pytest.raises(TypeError, match="generator"):
        Throttle("1/s")(lambda: (yield))


def test_a_plain_function_that_returns_a_coroutine_is_refused():
    with pytest.raises(TypeError, match="returned a coroutine"):
        Throttle(concurrency=1)(lambda: asyncio.sleep(0))()
