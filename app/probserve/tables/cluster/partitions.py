"""A task on a Dask frame, as a lazy frame of its results."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from probserve.engine.plan import Result
from probserve.errors import InvalidInput
from probserve.tables import extras
from probserve.tables.allowance import Allowance
from probserve.tables.cluster import workers
from probserve.tables.cluster.whole_fit import whole_fit
from probserve.tables.formula.model import FormulaInputs
from probserve.tables.inputs.values import Inputs
from probserve.tables.labels import Groups
from probserve.tables.sources.frames import table_of
from probserve.tables.sources.table import Answer
from probserve.tables.task import Task, Work, warnings_of

_KEY = "probserve partition"
Info = dict[str, int] | None  # Dask gives it to a function with an argument `partition_info`


def lazily(task: Task, frame: Any) -> Any:
    """A column that is absent is refused now, and a bad value when the result is computed."""
    operation, (work, result) = task.request.operation, outline(task, frame)
    inputs, how = work.inputs, operation.family.over_partitions
    meta = inputs.table.as_frame(work.answer(result)).iloc[:0]
    if how == "placed":
        ends = frame.map_partitions(_length, meta=(None, int)).clear_divisions().cumsum()
        return frame.map_partitions(
            _draws, ends, task.seeded(), meta, meta=meta, align_dataframes=False
        )
    if how == "alone":
        return frame.map_partitions(_results, task, meta, meta=meta)
    if how == "added":
        sums = _narrowed(inputs, frame).map_partitions(_results, task, meta, meta=meta)
        return _added_up(sums, len(inputs.groups))
    if how == "passes" and not inputs.groups:
        return whole_fit(task, _narrowed(inputs, frame), meta, task.in_full)
    return by_label(task, inputs, frame, _results, meta, meta=meta)


def outline(task: Task, frame: Any) -> tuple[Work, Result]:
    """The task on the frame's columns, with no rows."""
    work = task.prepare(workers.table_in(frame._meta, task))
    return work, workers.engine().run(work.job)


def _narrowed(inputs: Inputs, frame: Any) -> Any:
    """So that no other column is read or sent."""
    needed = set(inputs.places_needed())
    frame = frame[[name for place, name in enumerate(frame.columns) if place in needed]]
    # Dask on Python 3.11 can deadlock if a shuffle is first to ask for a set_index's partitions.
    return frame.optimize(fuse=False)


def run_on(partition: Any, task: Task, partition_info: Info = None) -> tuple[Work, Result]:
    with workers.naming(partition_info):
        work = task.prepare(workers.table_in(partition, task))
        result = workers.engine().run(work.job)
    workers.warn(workers.named(partition_info, warnings_of(work, result, in_full=task.in_full)))
    return work, result


def _results(partition: Any, task: Task, meta: Any, partition_info: Info = None) -> Any:
    if not len(partition):
        return meta
    work, result = run_on(partition, task, partition_info)
    return work.inputs.table.as_frame(work.answer(result))


def _length(partition: Any) -> Any:
    return extras.load("pandas").Series([len(partition)])


def _draws(partition: Any, end: Any, task: Task, meta: Any, partition_info: Info = None) -> Any:
    """A draw depends on its row's place in the whole table."""
    first_row = int(end.iloc[0]) - len(partition)
    return _results(partition, replace(task, first_row=first_row), meta, partition_info)


def _learned(task: Task, model: FormulaInputs, frame: Any) -> Any:
    """A lazy box, for each partition to open, of what a formula needs of the whole table."""

    def part(partition: Any, partition_info: Info = None) -> Any:
        with workers.naming(partition_info):
            return workers.boxed(model.rows_to_learn_from(workers.table_in(partition, task)))

    return workers.combined(workers.map_to_boxes(frame, part), model.learn)


def _shuffled(keyed: Any) -> Any:
    """Dask's quicker shuffle goes through Arrow, and fails on the rarer types or changes them."""
    is_text = extras.load("pandas").api.types.is_string_dtype
    kinds = (
        each.categories.dtype if hasattr(each, "categories") else each for each in keyed.dtypes
    )
    are_common = all(each.kind in "biufmM" or is_text(each) for each in kinds)
    return keyed.shuffle(_KEY, shuffle_method=None if are_common else "tasks")


def by_label(
    task: Task, inputs: Inputs, frame: Any, fit: Callable[..., Any], *others: Any, **options: Any
) -> Any:
    """Brings each group's rows together, and there calls `fit(partition, task, *others)`."""
    if not inputs.groups:
        raise InvalidInput(
            "On Dask, glm needs groups: one regression cannot span partitions. "
            "Give it groups, or compute() the columns that it uses.",
            field=task.request.operation.index,
        )
    frame, model = _narrowed(inputs, frame), FormulaInputs.among(inputs)
    learned, meta = model and _learned(task, model, frame), frame._meta.assign(**{_KEY: 0})
    keyed = frame.map_partitions(
        _checked_and_keyed, learned, task, meta=meta, align_dataframes=False
    )
    return _shuffled(keyed).map_partitions(
        _fits, learned, task, fit, *others, **options, align_dataframes=False
    )


def _checked_and_keyed(
    partition: Any, learned: Any, task: Task, partition_info: Info = None
) -> Any:
    """Checks the values while the rows are still where the caller can find them."""
    with workers.naming(partition_info):
        inputs = _with_learned(task, learned).inputs(workers.table_in(partition, task))
        inputs.read(Allowance())
    return _keyed(partition, Groups(inputs.labels, inputs.rows))


def _keyed(partition: Any, groups: Groups) -> Any:
    return partition.assign(**{_KEY: groups.fingerprints()[groups.indices]})


def _fits(partition: Any, learned: Any, task: Task, fit: Callable[..., Any], *others: Any) -> Any:
    return fit(partition.drop(columns=_KEY), _with_learned(task, learned), *others)


def _with_learned(task: Task, learned: Any) -> Task:
    return task if learned is None else replace(task, learned=learned.iloc[0].content)


def _added_up(sums: Any, labels: int) -> Any:
    """From each partition's sums for its groups, whose first columns are labels."""
    meta, sums = sums._meta, sums.clear_divisions()
    if not labels:
        return sums.repartition(npartitions=1).map_partitions(_totals, 0, meta=meta)
    keyed = sums.map_partitions(_keyed_sums, labels, meta=meta.assign(**{_KEY: 0}))
    return _shuffled(keyed)[list(meta.columns)].map_partitions(_totals, labels, meta=meta)


def _groups_of(sums: Any, labels: int) -> Groups:
    return Groups(table_of(sums).read({}, range(labels))[1], len(sums))


def _keyed_sums(sums: Any, labels: int) -> Any:
    return _keyed(sums, _groups_of(sums, labels))


@np.errstate(all="ignore")
def _totals(sums: Any, labels: int) -> Any:
    groups = _groups_of(sums, labels)
    totals = {
        name: np.bincount(groups.indices, column, len(groups)).astype(column.dtype)
        for name, column in sums.iloc[:, labels:].items()
    }
    return table_of(sums).as_frame(Answer(totals, range(labels), groups.first_rows))
