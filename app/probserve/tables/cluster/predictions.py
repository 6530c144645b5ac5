"""Predictions, where the table that is fitted or the one that is predicted is a Dask frame."""

from functools import partial
from typing import Any

from probserve.tables.cluster import workers
from probserve.tables.cluster.partitions import Info, by_label, outline, run_on
from probserve.tables.prediction import Fitted
from probserve.tables.sources.frames import table_of
from probserve.tables.task import Task


def fitted_lazily(task: Task, frame: Any) -> tuple[Fitted, Any]:
    """That of no rows, and a lazy box of that of them all. The task `keeps_predictors`."""
    work, _ = outline(task, frame)
    boxes = by_label(task, work.inputs, frame, _fitted, **workers.OF_BOXES)
    return Fitted.of(work), workers.combined(boxes, Fitted.joined)


def fitted_now(task: Task, frame: Any) -> Fitted:
    fitted: Fitted = fitted_lazily(task, frame)[1].compute().iloc[0].content
    return fitted


def lazily(frame: Any, fitted: Fitted, box: Any = None) -> Any:
    """Given a lazy `box`, `fitted` only shows which columns are needed and made."""
    meta = _predicted(frame._meta, None, workers.Box(fitted))
    own = workers.Box(fitted) if box is None else None
    return frame.map_partitions(_predicted, box, own, meta=meta, align_dataframes=False)


def _fitted(partition: Any, task: Task) -> Any:
    if len(partition):
        work, _ = run_on(partition, task)
    else:  # the shuffle sent it no group, which is nothing to warn of
        work = task.prepare(workers.table_in(partition, task))
    return workers.boxed(Fitted.of(work))


def _predicted(partition: Any, boxes: Any, own: Any, partition_info: Info = None) -> Any:
    fitted: Fitted = (own or boxes.iloc[0]).content
    with workers.naming(partition_info):
        table, answer, warnings = fitted.predict(partial(table_of, partition), is_partition=True)
    workers.warn(workers.named(partition_info, warnings))
    return table.as_frame(answer)
