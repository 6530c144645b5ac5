"""What a Dask task needs on a worker: an engine, and a way back for errors and warnings."""

import contextlib
import functools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from threadpoolctl import threadpool_limits

from probserve.backends.devices import library_devices
from probserve.engine.runner import Engine
from probserve.errors import InvalidInput
from probserve.tables import extras
from probserve.tables.sources.frames import table_of
from probserve.tables.sources.table import Table
from probserve.tables.task import Task

OF_BOXES: dict[str, Any] = {"meta": (None, object), "enforce_metadata": False}


@functools.cache
def engine() -> Engine:
    """Of one thread, for Dask already runs a task on each of its cores."""
    if on_a_worker():
        threadpool_limits(1, "blas")
    return Engine(library_devices(threads=1))


def on_a_worker() -> bool:
    with contextlib.suppress(KeyError, ValueError):
        return bool(sys.modules["distributed"].get_worker())
    return False


def table_in(partition: Any, task: Task) -> Table:
    return table_of(partition, task.reading(is_partition=True))


class Box:
    """Keeps pandas from taking what it holds apart."""

    def __init__(self, content: Any) -> None:
        self.content = content


def boxed(content: Any) -> Any:
    """As a partition of a Dask series."""
    return extras.load("pandas").Series([Box(content)])


def map_to_boxes(frame: Any, function: Callable[..., Any]) -> Any:
    """`function` returns each partition's result `boxed`."""
    return frame.map_partitions(function, **OF_BOXES).clear_divisions()


def combined(boxes: Any, combine: Callable[[list[Any]], Any]) -> Any:
    """One lazy box, of what `combine` makes of the contents of all."""
    together = boxes.clear_divisions().repartition(npartitions=1)
    return map_to_boxes(together, lambda each: boxed(combine([box.content for box in each])))


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        (sys.modules["distributed"].warn if on_a_worker() else warnings.warn)(message)


def named(partition_info: dict[str, int] | None, messages: Iterable[str]) -> list[str]:
    prefix = f"In partition {partition_info['number']}: " if partition_info else ""
    return [prefix + message for message in messages]


@contextlib.contextmanager
def naming(partition_info: dict[str, int] | None) -> Iterator[None]:
    """A row's number counts from the start of its partition."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(*named(partition_info, [error.detail]), field=error.field) from None
