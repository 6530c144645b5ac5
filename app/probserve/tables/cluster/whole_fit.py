"""One fit of a whole Dask frame, of which no process holds more than a partition."""

import contextlib
import functools
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from probserve.backends.protocol import Cancellation
from probserve.errors import InvalidInput
from probserve.families.fit.spread import Block, Recipe, block_of, fit_spread
from probserve.tables import extras
from probserve.tables.cluster import workers
from probserve.tables.task import Task, warnings_of
from probserve.tables.work.summary import HELD_FIXED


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


def _lead(task: Task, frame: Any, in_full: bool, *_: Any) -> Any:
    work = task.prepare(workers.table_in(frame._meta, task))
    result = workers.engine().run(work.job)  # that of no observations

    def gather(recipe: Recipe) -> list[Any]:
        found = _a_pass(frame, functools.partial(_apply, task, recipe))
        return [each for each in found if each is not None]

    # While it waits, this task gives up its thread, which may be the cluster's only one.
    is_remote = workers.on_a_worker()
    with extras.load("distributed").worker_client() if is_remote else contextlib.nullcontext():
        blocks, warnings = zip(*_a_pass(frame, functools.partial(_survey, task)), strict=True)
        _refuse_varying(blocks)
        if first := next((block for block in blocks if block.data), None):
            outputs = fit_spread(work.job.plan, first.data, first.fixed, gather)
            result.tensors |= {name: np.asarray(each) for name, each in outputs.items()}
    result.fields["missing"] = sum(block.missing for block in blocks)
    workers.warn([*(line for each in warnings for line in each)])
    workers.warn(warnings_of(work, result, in_full=in_full))
    return work.inputs.table.as_frame(work.answer(result))


def _a_pass(frame: Any, function: Callable[[Any, Any], Any]) -> list[Any]:
    boxed = _Sealed(lambda *arguments: workers.boxed(function(*arguments)))
    return [box.content for box in workers.map_to_boxes(frame, boxed).compute()]


def _block(task: Task, partition: Any) -> tuple[Block, list[str]]:
    work = task.prepare(workers.table_in(partition, task))
    compute = functools.partial(workers.engine().devices.run, "cpu", Cancellation())
    return block_of(work.job, compute), work.inputs.warnings


def _survey(task: Task, partition: Any, partition_info: Any) -> tuple[Block, list[str]]:
    with workers.naming(partition_info):
        block, warnings = _block(task, partition)
    return block.shortened(), workers.named(partition_info, warnings)


@np.errstate(all="ignore")
def _apply(task: Task, recipe: Recipe, partition: Any, _: Any) -> Any:
    data = _block(task, partition)[0].data
    return recipe(data) if data else None


def _refuse_varying(blocks: tuple[Block, ...]) -> None:
    given = [block.fixed for block in blocks if block.fixed]
    for fixed in given:
        for name, value in fixed.items():
            if not np.array_equal(value, given[0][name], equal_nan=True):
                raise InvalidInput(f"{name} {HELD_FIXED}, but differs by partition.", field=name)
