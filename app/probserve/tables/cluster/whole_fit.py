"""One fit of a whole Dask frame, of which no process holds more than a partition."""

import contextlib
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from probserve.backends.protocol import Cancellation, Compute
from probserve.distributions.common.fitting import Fixed
from probserve.distributions.common.observations import Observations, Sample
from probserve.engine.plan import Job
from probserve.errors import InvalidInput
from probserve.families.batched.batches import Footprint
from probserve.families.batched.kernels import observations_of
from probserve.families.batched.run import batches_of, checked_inputs, contents
from probserve.families.fit.estimates import fit_batch
from probserve.families.likelihood.partly_seen import is_partly_seen
from probserve.tables import extras
from probserve.tables.cluster import workers
from probserve.tables.task import Task, warnings_of
from probserve.tables.work.summary import HELD_FIXED
from probserve.tensors import Array

_T = TypeVar("_T")


@dataclass(frozen=True)
class _Partitions(Sample):
    task: Task
    partitions: list[Any]  # lazy, and each with observations
    has_exposure: bool = False
    is_partial: bool = False
    changes: tuple[Callable[[Observations], Observations], ...] = ()

    def reduce(
        self, function: Callable[[Observations], _T], combine: Callable[..., _T] = operator.add
    ) -> _T:
        apply = workers.delayed(_apply, self.task, (*self.changes, function))
        found: tuple[_T, ...] = extras.load("dask").compute(*map(apply, self.partitions))
        return functools.reduce(combine, found)

    def map(self, change: Callable[[Observations], Observations]) -> Sample:
        return replace(self, changes=(*self.changes, change))

    def as_exact(self) -> Sample:
        return replace(self, is_partial=False).map(Observations.as_exact)  # type: ignore[arg-type]

    def rows(self, chosen: Array) -> Sample:
        return self

    def stand_in(self, sample: Array) -> Observations:
        return observations_of(_compute(), self.check_limits, sample[:, None], self.size[:, None])

    def check_limits(self) -> None:
        """Dask cancels by dropping tasks."""


@np.errstate(all="ignore")
def whole_fit(task: Task, frame: Any) -> Any:
    """How many passes a fit takes depends on the data, so this one task starts each in turn."""
    work = task.prepare(workers.table_in(frame._meta, task))
    result = workers.engine().run(work.job)  # that of no observations

    # While it waits, this task gives up its thread, which may be the cluster's only one.
    is_remote = workers.on_a_worker()
    with extras.load("distributed").worker_client() if is_remote else contextlib.nullcontext():
        partitions, survey = frame.to_delayed(), workers.delayed(_survey, task)
        surveys = [survey(each, {"number": number}) for number, each in enumerate(partitions)]
        sizes, given, missing = zip(*extras.load("dask").compute(*surveys), strict=True)
        fixed = _same_in_all([*filter(None, given)])
        if observed := [each for each, size in zip(partitions, sizes, strict=True) if size]:
            plan = work.job.plan
            data = _Partitions(
                task, observed, plan.operation.per in plan.shapes, is_partly_seen(plan)
            )
            for rows, outputs in fit_batch(plan, data, fixed, {}):
                result.tensors |= {n: np.asarray(a[0]) for n, a in outputs.items() if len(rows)}
    result.fields["missing"] = sum(missing)
    with workers.reporting(None) as warnings:
        warnings += warnings_of(work, result, in_full=task.in_full)
    return work.inputs.table.as_frame(work.answer(result))


@np.errstate(all="ignore")
def _survey(task: Task, partition: Any, partition_info: workers.Info) -> tuple[float, Fixed, int]:
    """The sum of its weights, the parameters that it holds fixed, and its missing observations."""
    with workers.reporting(partition_info) as warnings:
        work = task.prepare(workers.table_in(partition, task))
        warnings += work.inputs.warnings
        if not len(partition):
            return 0, {}, 0
        data, fixed, missing = _contents(work.job)
        return data.size[0], fixed, missing


@np.errstate(all="ignore")
def _apply(task: Task, functions: tuple[Callable[..., Any], ...], partition: Any) -> Any:
    data = _contents(task.prepare(workers.table_in(partition, task)).job)[0]
    return functools.reduce(lambda given, function: function(given), functions, data)


def _compute() -> Compute:
    return functools.partial(workers.engine().devices.run, "cpu", Cancellation())


def _contents(job: Job) -> tuple[Observations, Fixed, int]:
    [gather] = batches_of(job, checked_inputs(job), Footprint())
    return contents(gather(), job.plan, _compute(), Cancellation())


def _same_in_all(given: list[Fixed]) -> Fixed:
    for fixed in given:
        for name, value in fixed.items():
            if not np.array_equal(value, given[0][name], equal_nan=True):
                raise InvalidInput(f"{name} {HELD_FIXED}, but differs by partition.", field=name)
    return given[0] if given else {}
