"""A task on a Dask frame, as a lazy frame of its results."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from probserve.engine.plan import Result
from probserve.errors import InvalidInput
from probserve.families.compare import DISTRIBUTIONS_OPTION
from probserve.tables import extras
from probserve.tables.cluster.whole_fit import whole_fit
from probserve.tables.cluster.workers import Info, delayed, engine, reporting, table_in
from probserve.tables.formula.model import FormulaInputs
from probserve.tables.inputs.values import Inputs
from probserve.tables.labels import Groups
from probserve.tables.prediction import Fitted
from probserve.tables.request import takes_a_formula
from probserve.tables.sources.frames import table_of
from probserve.tables.sources.table import Answer
from probserve.tables.task import Task, Work, warnings_of
from probserve.tables.work.ranking import are_counts

_KEY = "probserve partition"


def lazily(task: Task, frame: Any) -> Any:
    """A column that is absent is refused now, and a bad value when the result is computed."""
    work, result = _run(frame._meta, task)
    inputs, how = work.inputs, task.request.operation.family.over_partitions
    meta = inputs.table.as_frame(work.answer(result)).iloc[:0]
    if inputs.chosen_rows is not None:  # which depend on the whole ranking
        frame = frame.repartition(npartitions=1)
    if how == "placed":
        ends = frame.map_partitions(_length, meta=(None, int)).clear_divisions().cumsum()
        return frame.map_partitions(
            _draws, ends, task.seeded(), meta, meta=meta, align_dataframes=False
        )
    if how == "alone":
        return frame.map_partitions(_results, task, meta, meta=meta)
    frame = _narrowed(inputs, frame)
    if how == "added":
        return _added_up(frame.map_partitions(_results, task, meta, meta=meta), len(inputs.groups))
    if how == "passes" and not inputs.groups:
        fit = delayed(whole_fit, task, frame)()
        return extras.load("dask.dataframe").from_delayed([fit], meta, verify_meta=False)
    if not (inputs.groups or takes_a_formula(task.request.operation)):  # a test sorts its sample
        return frame.repartition(npartitions=1).map_partitions(_results, task, meta, meta=meta)
    shuffled, informed = _by_label(task, inputs, frame)
    # The number of a shuffled partition would tell the caller nothing.
    return shuffled.map_partitions(lambda *given: _results(*given), informed, meta, meta=meta)


def fitted(task: Task, frame: Any) -> tuple[Fitted, Any]:
    """That of no rows, and lazily that of them all. The task `keeps_predictors`."""
    work, _ = _run(frame._meta, task)
    shuffled, informed = _by_label(task, work.inputs, _narrowed(work.inputs, frame))
    fit = delayed(lambda *given: Fitted.of(_run(*given)[0]))
    parts = [fit(each, informed) for each in shuffled.to_delayed()]
    return Fitted.of(work), delayed(Fitted.joined)(parts)


def predicted(frame: Any, outline: Fitted, fits: Any) -> Any:
    """`fits` may be lazy, so `outline` shows which columns are needed and made."""
    return frame.map_partitions(_predictions, fits, meta=_predictions(frame._meta, outline))


def _narrowed(inputs: Inputs, frame: Any) -> Any:
    """So that no other column is read or sent."""
    needed = set(inputs.places_needed())
    frame = frame[[name for place, name in enumerate(frame.columns) if place in needed]]
    # Dask on Python 3.11 can deadlock if a shuffle is first to ask for a set_index's partitions.
    return frame.optimize(fuse=False)


def _run(partition: Any, task: Task, partition_info: Info = None) -> tuple[Work, Result]:
    with reporting(partition_info) as warnings:
        work = task.prepare(table_in(partition, task))
        result = engine().run(work.job)
        warnings += warnings_of(work, result, in_full=task.in_full) if len(partition) else ()
    return work, result


def _results(partition: Any, task: Task, meta: Any, partition_info: Info = None) -> Any:
    if not len(partition):
        return meta
    work, result = _run(partition, task, partition_info)
    return work.inputs.table.as_frame(work.answer(result))


def _predictions(partition: Any, fits: Fitted, partition_info: Info = None) -> Any:
    with reporting(partition_info) as warnings:
        table, answer, lines = fits.predict(partial(table_of, partition), is_partition=True)
        warnings += lines
    return table.as_frame(answer)


def _length(partition: Any) -> Any:
    return extras.load("pandas").Series([len(partition)])


def _draws(partition: Any, end: Any, task: Task, meta: Any, partition_info: Info = None) -> Any:
    """A draw depends on its row's place in the whole table."""
    first_row = int(end.iloc[0]) - len(partition)
    return _results(partition, replace(task, first_row=first_row), meta, partition_info)


def _by_label(task: Task, inputs: Inputs, frame: Any) -> tuple[Any, Any]:
    """The rows by group, and lazily the task with what it needs to know of the whole table."""
    if not inputs.groups:
        raise InvalidInput(
            "On Dask, glm needs groups: one regression cannot span partitions. "
            "Give it groups, or compute() the columns that it uses.",
            field=task.request.operation.index,
        )
    informed = delayed(lambda: task)()
    if model := inputs.model:
        part = delayed(_rows_to_learn_from, model, task)
        rows = [part(each, {"number": number}) for number, each in enumerate(frame.to_delayed())]
        informed = delayed(replace, task)(learned=delayed(model.learn)(rows))
    if task.request.options.get(DISTRIBUTIONS_OPTION.name) == ():
        part = delayed(_are_counts, task)
        found = [part(each, {"number": number}) for number, each in enumerate(frame.to_delayed())]
        request = delayed(replace, task.request)(are_counts=delayed(all)(found))
        informed = delayed(replace, task)(request=request)
    return _shuffled(frame, _checked_groups, informed), informed


def _are_counts(task: Task, partition: Any, info: Info) -> bool:
    with reporting(info):
        return are_counts(task.inputs(table_in(partition, task)).read())


def _rows_to_learn_from(model: FormulaInputs, task: Task, partition: Any, info: Info) -> Any:
    with reporting(info):
        return model.rows_to_learn_from(table_in(partition, task))


def _checked_groups(partition: Any, task: Task) -> Groups:
    """Checks the values while the rows are still where the caller can find them."""
    inputs = task.inputs(table_in(partition, task))
    inputs.read()
    return Groups(inputs.labels, inputs.rows)


def _shuffled(frame: Any, groups_of: Callable[[Any, Any], Groups], argument: Any) -> Any:
    """With the rows of each of the `groups_of(partition, argument)` brought together."""

    def keyed(partition: Any, argument: Any, partition_info: Info = None) -> Any:
        with reporting(partition_info):
            groups = groups_of(partition, argument)
        return partition.assign(**{_KEY: groups.fingerprints()[groups.indices]})

    # Dask's quicker shuffle goes through Arrow, and fails on the rarer types or changes them.
    is_text = extras.load("pandas").api.types.is_string_dtype
    kinds = (k.categories.dtype if hasattr(k, "categories") else k for k in frame.dtypes)
    method = None if all(each.kind in "biufmM" or is_text(each) for each in kinds) else "tasks"
    frame = frame.map_partitions(keyed, argument, meta=frame._meta.assign(**{_KEY: 0}))
    return frame.shuffle(_KEY, shuffle_method=method).drop(columns=_KEY)


def _added_up(sums: Any, labels: int) -> Any:
    """From each partition's sums for its groups, whose first columns are labels."""
    meta, sums = sums._meta, sums.clear_divisions()
    together = _shuffled(sums, _groups_of, labels) if labels else sums.repartition(npartitions=1)
    return together.map_partitions(_totals, labels, meta=meta)


def _groups_of(sums: Any, labels: int) -> Groups:
    return Groups(table_of(sums).read({}, range(labels))[1], len(sums))


@np.errstate(all="ignore")
def _totals(sums: Any, labels: int) -> Any:
    groups = _groups_of(sums, labels)
    totals = {
        name: np.bincount(groups.indices, column, len(groups)).astype(column.dtype)
        for name, column in sums.iloc[:, labels:].items()
    }
    return table_of(sums).as_frame(Answer(totals, range(labels), groups.first_rows))
