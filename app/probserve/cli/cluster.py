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
from probserve.tables.cluster import files, partitions, predictions
from probserve.tables.prediction import Fitted
from probserve.tables.request import is_by_group
from probserve.tables.sources.csv import CsvTable
from probserve.tables.sources.table import Table
from probserve.tables.task import Task


def results(
    client: Any, task: Task, table: Table, for_csv: bool, progress: Progress
) -> tuple[Iterator[pa.Table], int]:
    """The partitions of the results, and how many of their columns are labels."""
    task, frame, labels = _partitioned(task, table, for_csv)
    lazy = partitions.lazily(task, frame)
    return _fetched(client, lazy, is_by_group(task.request.operation), progress), labels


def fitted(task: Task, table: Table) -> Fitted:
    task, frame, _ = _partitioned(task, table, for_csv=False)
    return predictions.fitted_now(task, frame)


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


def _partitioned(task: Task, table: Table, for_csv: bool) -> tuple[Task, Any, int]:
    """The task for its partitions, the Dask frame, and the number of columns of labels."""
    inputs = task.inputs(table)
    frame = files.frame_of(inputs, for_csv)
    for line in dict.fromkeys(table.warnings):
        report(line)
    return replace(task, is_from_csv=isinstance(table, CsvTable)), frame, len(inputs.groups)


def _fetched(client: Any, lazy: Any, is_small: bool, progress: Progress) -> Iterator[pa.Table]:
    """The partitions in order, as Arrow. Unless they are small, few are started ahead."""
    parts = lazy.to_delayed()
    ahead = len(parts) if is_small else 2 * max(sum(client.nthreads().values()), 1)
    started = deque(client.compute(parts[:ahead]))
    for number in range(len(parts)):
        started += client.compute(parts[number + ahead : number + ahead + 1])
        found = started.popleft().result()
        yield pa.table([_column(series) for _, series in found.items()], list(found))
        progress((number + 1) / len(parts))


def _column(series: Any) -> arrow.Column:
    """NaN stays NaN. Each partition has its own dictionaries, and an Arrow file may have one."""
    return arrow.plain(arrow.chunked(pa.array(series, from_pandas=series.dtype.kind != "f")))
