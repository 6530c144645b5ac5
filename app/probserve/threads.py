"""Spreading NumPy's and Arrow's work, which needs no GIL, over threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain, islice
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_threads(
    function: Callable[[_Item], _Result],
    items: Iterable[_Item],
    threads: int,
    stop: Callable[[], None] = lambda: None,
) -> Iterator[_Result]:
    """Like `map`, a few items ahead. On Ctrl-C, `stop` ends the calls under way."""
    items = iter(items)
    first = list(islice(items, min(threads, 2)))
    if len(first) < 2:
        yield from map(function, chain(first, items))
        return
    started: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads, "probserve") as pool:
        try:
            for item in chain(first, items):
                started.append(pool.submit(copy_context().run, function, item))  # NumPy's errstate
                if len(started) > 2 * threads:
                    yield started.popleft().result()
            yield from map(Future.result, started)
        except (KeyboardInterrupt, SystemExit):
            stop()
            raise
