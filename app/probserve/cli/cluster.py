"""`--scheduler`: a command's work on a Dask cluster, with the results written here."""

import contextlib
import warnings
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import pyarrow as pa

from probserve.cli.messages import fail, report
from probserve.formats import arrow
from probserve.formats.csv.cells import Progress
from probserve.tables import extras
from probserve.tables.cluster import files, partitions
from probserve.tables.inputs.values import Inputs
from probserve.tables.request import is_by_group
from probserve.tables.sources.csv import CsvTable
from probserve.tables.task import Task


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    distributed = extras.load("distributed")
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        fail(f"There is no Dask scheduler at {address}: {error}")
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        warnings.showwarning = lambda message, *_, **__: report(str(message))
        try:
            yield client
        except (distributed.KilledWorker, CancelledError) as error:
            fail(f"The cluster lost the work: {error}")


def partitioned(task: Task, inputs: Inputs, for_csv: bool) -> tuple[Task, Any]:
    """The task for the table's partitions, and their Dask frame."""
    frame = files.frame_of(inputs, for_csv)
    report(*dict.fromkeys(inputs.table.warnings))
    return replace(task, is_from_csv=isinstance(inputs.table, CsvTable)), frame


def results(client: Any, task: Task, frame: Any, progress: Progress) -> Iterator[pa.Table]:
    """The partitions in order, as Arrow. Unless they are small, few are started ahead."""
    parts, threads = partitions.lazily(task, frame).to_delayed(), sum(client.nthreads().values())
    ahead = len(parts) if is_by_group(task.request.operation) else 2 * max(threads, 1)
    started = deque(client.compute(parts[:ahead]))
    for number in range(len(parts)):
        started += client.compute(parts[number + ahead : number + ahead + 1])
        found = started.popleft().result()
        yield pa.table([_column(series) for _, series in found.items()], list(found))
        progress((number + 1) / len(parts))


def _column(series: Any) -> arrow.Column:
    """NaN stays NaN. Each partition has its own dictionaries, and an Arrow file may have one."""
    return arrow.plain(arrow.chunked(pa.array(series, from_pandas=series.dtype.kind != "f")))
