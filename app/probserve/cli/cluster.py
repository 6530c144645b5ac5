"""`--scheduler`: a command's work on a Dask cluster, with the results written here."""

import contextlib
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import pyarrow as pa

from probserve.cli.common import fail
from probserve.cli.streams import Bars, tell
from probserve.formats import arrow
from probserve.tables import extras
from probserve.tables.prediction import Fitted
from probserve.tables.request import is_by_group
from probserve.tables.sources.csv import CsvTable
from probserve.tables.sources.table import Table
from probserve.tables.task import Task


def on_a_cluster(
    address: str,
    task: Task,
    table: Table,
    write: Callable[[Iterable[pa.Table], int], None],
    for_csv: bool,
    bars: Bars,
) -> None:
    """`write` is also told how many of the columns are labels."""
    with _connected(address) as client:
        from probserve.tables.cluster.partitions import lazily

        task, frame, labels = _partitioned(task, table, for_csv)
        results = lazily(task, frame, in_full=True)
        write(_fetched(client, results, is_by_group(task.request.operation), bars), labels)


def fitted_on_a_cluster(address: str, task: Task, table: Table) -> Fitted:
    with _connected(address):
        from probserve.tables.cluster.predictions import fitted_now

        task, frame, _ = _partitioned(task, table, for_csv=False)
        return fitted_now(task, frame, in_full=True)


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    distributed = extras.load("distributed")
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        fail(f"There is no Dask scheduler at {address}: {error}")
    with client, _warnings_as_messages():
        try:
            yield client
        except (distributed.KilledWorker, CancelledError) as error:
            fail(f"The cluster lost the work: {error}")


def _partitioned(task: Task, table: Table, for_csv: bool) -> tuple[Task, Any, int]:
    """The task for its partitions, the Dask frame, and the number of columns of labels."""
    from probserve.tables.cluster.files import frame_of

    inputs = task.inputs(table)
    frame = frame_of(inputs, for_csv)
    for line in dict.fromkeys(table.warnings):
        tell(line)
    return replace(task, is_from_csv=isinstance(table, CsvTable)), frame, len(inputs.groups)


def _fetched(client: Any, results: Any, is_small: bool, bars: Bars) -> Iterator[pa.Table]:
    """The partitions in order, as Arrow. Unless they are small, few are started ahead."""
    partitions = results.to_delayed()
    ahead = len(partitions) if is_small else 2 * max(sum(client.nthreads().values()), 1)
    started = deque(client.compute(partitions[:ahead]))
    for number in range(len(partitions)):
        started += client.compute(partitions[number + ahead : number + ahead + 1])
        found = started.popleft().result()
        yield pa.table([_column(series) for _, series in found.items()], list(found))
        bars.advance((number + 1) / len(partitions))


def _column(series: Any) -> arrow.Column:
    """NaN stays NaN. Each partition has its own dictionaries, and an Arrow file may have one."""
    return arrow.plain(arrow.chunked(pa.array(series, from_pandas=series.dtype.kind != "f")))


@contextlib.contextmanager
def _warnings_as_messages() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        warnings.showwarning = lambda message, *_, **__: tell(str(message))
        yield
