"""One fit of a whole Dask frame, of which no process holds more than a partition."""

import contextlib
import functools
import operator
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from probserve.backends.protocol import Cancellation
from probserve.distributions.common.fitting import Fixed
from probserve.distributions.common.observations import Observations, Sample
from probserve.errors import InvalidInput
from probserve.families.fit.batches import Footprint, batches
from probserve.families.fit.estimates import fit_batch
from probserve.families.fit.run import checked_inputs, contents
from probserve.fields import EXPOSURE
from probserve.tables import extras
from probserve.tables.cluster import workers
from probserve.tables.task import Task, warnings_of
from probserve.tables.work.summary import HELD_FIXED
from probserve.tensors import Array

_T = TypeVar("_T")


def whole_fit(task: Task, frame: Any, meta: Any, in_full: bool) -> Any:
    """How many passes a fit takes depends on the data, so one task starts each in turn."""
    lead = _Sealed(functools.partial(_lead, task, frame, in_full))
    return extras.load("dask.dataframe").from_map(lead, [0], meta=meta, enforce_metadata=False)


class _Sealed:
    """A function that Dask neither looks into nor takes for another."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._token = function, uuid.uuid4().hex

    def __call__(self, *arguments: Any, partition_info: Any = None) -> Any:
        return self._function(*arguments, partition_info)

    def __dask_tokenize__(self) -> str:
        return self._token


@dataclass(frozen=True)
class _Partitions(Sample):
    task: Task
    frame: Any
    has_exposure: bool = False
    changes: tuple[Callable[[Observations], Observations], ...] = ()

    def reduce(
        self, function: Callable[[Observations], _T], combine: Callable[..., _T] = operator.add
    ) -> _T:
        in_turn = functools.partial(_apply, self.task, (*self.changes, function))
        found: list[_T | None] = _a_pass(self.frame, in_turn)
        return functools.reduce(combine, [each for each in found if each is not None])

    def map(self, change: Callable[[Observations], Observations]) -> Sample:
        return replace(self, changes=(*self.changes, change))

    def rows(self, chosen: Array) -> Sample:
        return self

    def check_limits(self) -> None:
        """Dask cancels by dropping tasks."""


class _Survey(NamedTuple):
    """What one partition holds."""

    has_observations: bool
    fixed: Fixed
    missing: int
    warnings: list[str]


@np.errstate(all="ignore")
def _lead(task: Task, frame: Any, in_full: bool, *_: Any) -> Any:
    work = task.prepare(workers.table_in(frame._meta, task))
    result = workers.engine().run(work.job)  # that of no observations

    # While it waits, this task gives up its thread, which may be the cluster's only one.
    is_remote = workers.on_a_worker()
    with extras.load("distributed").worker_client() if is_remote else contextlib.nullcontext():
        surveys = _a_pass(frame, functools.partial(_survey, task))
        _refuse_varying([each.fixed for each in surveys if each.fixed])
        if first := next((each for each in surveys if each.has_observations), None):
            data = _Partitions(task, frame, EXPOSURE.name in work.job.arrays)
            for rows, outputs in fit_batch(work.job.plan, data, first.fixed, {}):
                result.tensors |= {
                    name: np.asarray(a[0]) for name, a in outputs.items() if len(rows)
                }
    result.fields["missing"] = sum(each.missing for each in surveys)
    workers.warn([line for each in surveys for line in each.warnings])
    workers.warn(warnings_of(work, result, in_full=in_full))
    return work.inputs.table.as_frame(work.answer(result))


def _a_pass(frame: Any, function: Callable[[Any, Any], Any]) -> list[Any]:
    boxed = _Sealed(lambda *arguments: workers.boxed(function(*arguments)))
    return [box.content for box in workers.map_to_boxes(frame, boxed).compute()]


@np.errstate(all="ignore")
def _read(task: Task, partition: Any) -> tuple[Observations | None, _Survey]:
    work = task.prepare(workers.table_in(partition, task))
    compute = functools.partial(workers.engine().devices.run, "cpu", Cancellation())
    for gather in batches(work.job.plan.layout, checked_inputs(work.job), None, Footprint()):
        data, fixed, missing = contents(gather(), work.job.plan, compute, Cancellation())
        survey = _Survey(data.size[0] != 0, fixed, missing, work.inputs.warnings)
        return data if survey.has_observations else None, survey
    return None, _Survey(False, {}, 0, work.inputs.warnings)


def _survey(task: Task, partition: Any, partition_info: Any) -> _Survey:
    with workers.naming(partition_info):
        survey = _read(task, partition)[1]
    return survey._replace(warnings=workers.named(partition_info, survey.warnings))


@np.errstate(all="ignore")
def _apply(task: Task, functions: tuple[Callable[..., Any], ...], partition: Any, _: Any) -> Any:
    data = _read(task, partition)[0]
    return data and functools.reduce(lambda given, function: function(given), functions, data)


def _refuse_varying(given: list[Fixed]) -> None:
    for fixed in given:
        for name, value in fixed.items():
            if not np.array_equal(value, given[0][name], equal_nan=True):
                raise InvalidInput(f"{name} {HELD_FIXED}, but differs by partition.", field=name)
