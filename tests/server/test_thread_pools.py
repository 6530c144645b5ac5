"""Work that outruns its estimate."""

import asyncio
import threading
import time

import httpx
import pytest

from probserve.backends.protocol import Cancellation
from probserve.engine.runner import Engine
from probserve.errors import TooSlow
from probserve.server import create_app
from probserve.server.resources.thread_pools import ThreadPools
from probserve.settings import ServerSettings

SHORT, LONG = 1 << 20, 1 << 30


@pytest.mark.parametrize(("long_work", "starts"), [(0, 1), (2, 2)])
def test_it_makes_way_for_short_work_and_still_finishes(long_work, starts):
    pools, release = (
        ThreadPools(ServerSettings(queue_length=8, queue_timeout=60)),
        threading.Event(),
    )

    def begin(effort):
        cancellation, started = Cancellation(), []

        def work():
            started.append(1)
            while not release.wait(0.005):
                cancellation.check()
            return len(started)

        return asyncio.ensure_future(pools.run(effort, work, cancellation))

    async def scene():
        long = [begin(LONG) for _ in range(long_work)]
        overdue = [begin(SHORT), begin(SHORT)]
        await asyncio.sleep(0)
        try:
            assert await pools.run(SHORT, lambda: "served", Cancellation()) == "served"
            while pools.waiting < long_work:
                await asyncio.sleep(0.005)
        finally:
            release.set()
        await asyncio.gather(*long)
        return await asyncio.gather(*overdue)

    assert asyncio.run(scene()) == [starts, starts]


def test_it_still_stops_at_its_deadline():
    cancellation = Cancellation(time.monotonic() + 0.05)

    def work():
        while True:
            cancellation.check()

    with pytest.raises(TooSlow):
        asyncio.run(
            ThreadPools(ServerSettings(queue_length=8, queue_timeout=60)).run(
                SHORT, work, cancellation
            )
        )


def test_tiny_work_that_is_slow_leaves_the_event_loop(monkeypatch):
    run, threads = Engine.run, []

    def slowly(engine, job, cancellation):
        threads.append(threading.current_thread())
        time.sleep(0.02)
        cancellation.check()
        return run(engine, job, cancellation)

    async def call():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app())) as client:
            body = {"lhs": 1, "rhs": 2, "keep": ["lhs"]}
            return await client.post("http://test/v1/elementwise/add", json=body)

    monkeypatch.setattr(Engine, "run", slowly)
    reply = asyncio.run(call()).json()
    assert (reply["result"]["data"], list(reply["refs"])) == ([3], ["lhs"])
    assert [each is threading.current_thread() for each in threads] == [True, False]
