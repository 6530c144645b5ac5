"""A task on a Dask frame, as a lazy frame of its results."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from probserve.errors import InvalidInput
from probserve.tables import workers
from probserve.tables.formula import Formula
from probserve.tables.frames import table_of
from probserve.tables.labels import Groups, likeness
from probserve.tables.request import is_by_group
from probserve.tables.table import Answer
from probserve.tables.task import Task, warnings_of
from probserve.tables.whole_fit import whole_fit

_KEY = "probserve partition"
Info = dict[str, int] | None  # Dask gives it to a function with an argument `partition_info`


def lazily(task: Task, frame: Any, *, in_full: bool = False) -> Any:
    """A column that is absent is refused now, and a bad value when the result is computed."""
    operation = task.request.operation
    inputs = task.inputs(workers.table_in(frame._meta, task))
    places, family = inputs.places(), operation.family.name
    work = task.prepare(workers.table_in(frame._meta, task))
    meta = work.inputs.table.as_frame(work.answer(workers.engine().run(work.job))).iloc[:0]
    if not is_by_group(operation):
        return frame.map_partitions(_results, task, meta, in_full, meta=meta)
    if task.request.has_header:  # so that no other column is read or sent
        frame = frame[[name for place, name in enumerate(frame.columns) if place in places]]
    # Dask on Python 3.11 can deadlock if a shuffle is first to ask for a set_index's partitions.
    frame = frame.optimize(fuse=False)
    if family == "loglik":
        sums = frame.map_partitions(_results, task, meta, in_full, meta=meta)
        return _added_up(sums, len(inputs.groups))
    if inputs.groups:
        return _by_label(task, frame, meta, in_full)
    if family == "glm":
        raise InvalidInput(
            "On Dask, glm needs groups: one regression cannot span partitions. "
            "Give it groups, or compute() the columns that it uses.",
            field=operation.index,
        )
    return whole_fit(task, frame, meta, in_full)


def _results(
    partition: Any, task: Task, meta: Any, in_full: bool, partition_info: Info = None
) -> Any:
    if not len(partition):
        return meta
    with workers.naming(partition_info):
        work = task.prepare(workers.table_in(partition, task))
        result = workers.engine().run(work.job)
    workers.warn(workers.named(partition_info, warnings_of(work, result, in_full=in_full)))
    return work.inputs.table.as_frame(work.answer(result))


def _by_label(task: Task, frame: Any, meta: Any, in_full: bool) -> Any:
    """Brings each group's rows together, and fits them there."""
    witnesses = task.formula and _witnesses(task, task.formula, frame)
    options = {"meta": frame._meta.assign(**{_KEY: 0}), "align_dataframes": False}
    keyed = frame.map_partitions(_checked_and_keyed, witnesses, task, **options)
    return keyed.shuffle(_KEY).map_partitions(
        _fits, witnesses, task, meta, in_full, meta=meta, align_dataframes=False
    )


def _checked_and_keyed(
    partition: Any, witnesses: Any, task: Task, partition_info: Info = None
) -> Any:
    """Checks the values while the rows are still where the caller can find them."""
    with workers.naming(partition_info):
        inputs = _knowing(task, witnesses).inputs(workers.table_in(partition, task))
        inputs.read(None)
    return _keyed(partition, Groups(inputs.labels, inputs.rows))


def _keyed(partition: Any, groups: Groups) -> Any:
    """Labels that look alike get the same key, so that they meet and can be warned of."""
    labels = zip(*(each.of(groups.first_rows) for each in groups.columns), strict=True)
    keys = [zlib.crc32("\0".join(map(likeness, each)).encode()) for each in labels]
    return partition.assign(**{_KEY: np.array(keys, np.int64)[groups.indices]})


def _fits(partition: Any, witnesses: Any, task: Task, meta: Any, in_full: bool) -> Any:
    return _results(partition.drop(columns=_KEY), _knowing(task, witnesses), meta, in_full)


def _knowing(task: Task, witnesses: Any) -> Task:
    return replace(task, formula=task.formula and replace(task.formula, witnesses=witnesses))


def _witnesses(task: Task, formula: Formula, frame: Any) -> Any:
    meta = formula.witnesses_in(workers.table_in(frame._meta, task))
    options = {"meta": meta, "enforce_metadata": False}
    each = frame.map_partitions(_witnesses_in, task, **options).clear_divisions()
    return each.repartition(npartitions=1).map_partitions(formula.fewest_witnesses, **options)


def _witnesses_in(partition: Any, task: Task, partition_info: Info = None) -> Any:
    assert task.formula
    with workers.naming(partition_info):
        return task.formula.witnesses_in(workers.table_in(partition, task))


def _added_up(sums: Any, labels: int) -> Any:
    """From each partition's sums for its groups, whose first columns are labels."""
    meta, sums = sums._meta, sums.clear_divisions()
    if not labels:
        return sums.repartition(npartitions=1).map_partitions(_totals, 0, meta=meta)
    keyed = sums.map_partitions(_keyed_sums, labels, meta=meta.assign(**{_KEY: 0}))
    return keyed.shuffle(_KEY)[list(meta.columns)].map_partitions(_totals, labels, meta=meta)


def _groups_of(sums: Any, labels: int) -> Groups:
    return Groups(table_of(sums).read({}, range(labels), None).labels, len(sums))


def _keyed_sums(sums: Any, labels: int) -> Any:
    return _keyed(sums, _groups_of(sums, labels))


@np.errstate(all="ignore")
def _totals(sums: Any, labels: int) -> Any:
    groups = _groups_of(sums, labels)
    totals = {
        name: np.bincount(groups.indices, column, len(groups)).astype(column.dtype)
        for name, column in sums.iloc[:, labels:].items()
    }
    return table_of(sums).as_frame(Answer(totals, groups.columns, groups.first_rows))
