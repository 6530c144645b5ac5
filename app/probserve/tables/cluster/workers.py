"""What a Dask task needs on a worker: an engine, and a way back for errors and warnings."""

import contextlib
import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from threadpoolctl import threadpool_limits

from probserve.backends.devices import library_devices
from probserve.engine.runner import Engine
from probserve.errors import InvalidInput
from probserve.tables import extras
from probserve.tables.sources.frames import table_of
from probserve.tables.sources.table import Table
from probserve.tables.task import Task

Info = dict[str, int] | None  # Dask gives it to a function with an argument `partition_info`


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


def delayed(function: Callable[..., Any], *given: Any) -> Any:
    """The function, made lazy. Dask does not look into the first arguments, which are `given`."""
    return extras.load("dask").delayed(functools.partial(function, *given))


@contextlib.contextmanager
def reporting(partition_info: Info) -> Iterator[list[str]]:
    """Takes warnings. They and errors name the partition, from whose start rows are counted."""
    prefix = f"In partition {partition_info['number']}: " if partition_info else ""
    messages: list[str] = []
    try:
        yield messages
    except InvalidInput as error:
        raise InvalidInput(prefix + error.detail, field=error.field) from None
    for message in messages:
        (sys.modules["distributed"].warn if on_a_worker() else warnings.warn)(prefix + message)
