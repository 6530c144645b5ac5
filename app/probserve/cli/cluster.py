"""`--scheduler`: a command's work on a Dask cluster, with the results written here."""

import contextlib
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from probserve.cli.aligned import aligned
from probserve.cli.common import fail
from probserve.cli.streams import STANDARD_STREAM, Bars, tell, write, write_tables
from probserve.tables import extras
from probserve.tables.files import is_parquet
from probserve.tables.frames import table_of
from probserve.tables.parquet import partitioning_of
from probserve.tables.request import is_by_group
from probserve.tables.table import Answer, Table
from probserve.tables.task import Task

_ROWS_A_PARTITION = 1 << 20


def run_on_cluster(
    address: str,
    task: Task,
    source: Path | bytes,
    opened: Callable[[], Table],
    output: Path | None,
    bars: Bars,
) -> None:
    distributed, dataframe = extras.load("distributed"), extras.load("dask.dataframe")
    from probserve.tables.partitions import lazily

    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        fail(f"There is no Dask scheduler at {address}: {error}")
    with client, _warnings_as_messages():
        if isinstance(source, Path) and is_parquet(source):  # the workers read it themselves
            folders = {"partitioning": partitioning_of(source)}
            frame = dataframe.read_parquet(
                source.resolve(), index=False, dtype_backend="pyarrow", dataset=folders
            )
        else:
            with bars.step("Reading"):
                frame = dataframe.from_pandas(_whole(task, opened()), chunksize=_ROWS_A_PARTITION)
        results = lazily(task, frame, in_full=True)
        with bars.step("Computing", output or STANDARD_STREAM):
            if output:
                is_small = is_by_group(task.request.operation)
                write_tables(_fetched(client, results, is_small, bars), output)
            else:
                found = results.compute()
                columns = [(name, column.tolist()) for name, column in found.items()]
                labels = len(task.inputs(table_of(frame._meta)).groups)
                write(aligned(columns[:labels], columns[labels:]), STANDARD_STREAM)


def _whole(task: Task, table: Table) -> Any:
    """Read as it would be for work here, so that labels are text and numbers are checked."""
    task.inputs(table).read(None)
    for line in table.warnings:
        tell(line)
    return table.as_arrow(Answer({})).to_pandas(types_mapper=extras.load("pandas").ArrowDtype)


def _fetched(client: Any, results: Any, is_small: bool, bars: Bars) -> Iterator[Any]:
    """The partitions in order, as Arrow. Unless they are small, few are started ahead."""
    partitions = results.to_delayed()
    ahead = len(partitions) if is_small else 2 * max(sum(client.nthreads().values()), 1)
    started = deque(client.compute(partitions[:ahead]))
    for number in range(len(partitions)):
        started += client.compute(partitions[number + ahead : number + ahead + 1])
        yield table_of(started.popleft().result().reset_index(drop=True)).as_arrow(Answer({}))
        bars.advance((number + 1) / len(partitions))


@contextlib.contextmanager
def _warnings_as_messages() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        warnings.showwarning = lambda message, *_, **__: tell(str(message))
        yield
