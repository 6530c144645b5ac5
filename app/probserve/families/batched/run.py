"""Running fits or regressions batch by batch, and gathering their results."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from probserve.backends.protocol import Cancellation, Compute
from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.fitting import Fixed
from probserve.distributions.common.intervals import Ends
from probserve.distributions.common.observations import Observations
from probserve.domains import refuse_out_of_bounds, refuse_unclear_ends
from probserve.engine.operation import Operation
from probserve.engine.plan import Job, Plan, Result
from probserve.estimation.outcomes import Reason, Status
from probserve.families.batched.batches import Batch, Footprint, Gather, batches
from probserve.families.batched.ends import ends_of
from probserve.families.batched.kernels import observations_of
from probserve.fields import PARTLY_SEEN, WEIGHTS, Role
from probserve.tensors import FLOAT64, INT64, Array, dtype_name
from probserve.threads import in_threads

Part = tuple[Array, Mapping[str, Any]]  # some of a batch's rows, and outputs for them
# From the observations, the parameters that were given and all of the batch's tables.
FitBatch = Callable[[Observations, Fixed, Mapping[str, Array]], Iterator[Part]]
PREDICTOR = "predictor"  # among a part's outputs: what a job's `predictors` keeps


def checked_inputs(job: Job) -> dict[str, Array]:
    """Lined up. Estimators read them before any kernel does."""
    arrays = job.lined_up()
    refuse_out_of_bounds(job.plan.bounds, arrays)
    inputs = dict(zip(job.plan.shapes, arrays, strict=True))
    refuse_unclear_ends(inputs, job.plan.shapes)
    return inputs


@np.errstate(all="ignore")
def run_in_batches(
    job: Job,
    inputs: Mapping[str, Array],
    fit_batch: FitBatch,
    footprint: Footprint,
    compute: Compute,
    cancellation: Cancellation,
) -> Result:
    """An output that no part gives is that of a fit with no observations."""
    plan, layout = job.plan, job.plan.layout
    blanks = {"status": Status.NO_ESTIMATE, "reason": Reason.NO_OBSERVATIONS}
    results: dict[str, Array] = {
        name: np.full(
            (math.prod(layout.shape), *shape[len(layout.shape) :]),
            blanks.get(name, np.nan),
            INT64 if name in blanks else FLOAT64,
        )
        for name, shape in plan.outputs.items()
    }

    def fill_in(gather: Gather) -> int:
        batch = gather()
        data, given, missing = contents(batch, plan, compute, cancellation)
        for rows, outputs in fit_batch(data, given, batch.tables):
            for name in outputs.keys() & results.keys():
                results[name][batch.fits[rows]] = outputs[name]
            if job.predictors is not None and PREDICTOR in outputs:
                job.predictors.append((batch.fits[rows], outputs[PREDICTOR]))
        return missing

    gathers = batches_of(job, inputs, footprint)
    missing = sum(in_threads(fill_in, gathers, job.threads, cancellation.cancel))
    tensors = {name: results[name].reshape(shape) for name, shape in plan.outputs.items()}
    return Result(tensors, {"missing": missing, "dtype": dtype_name(plan.dtype), "device": "cpu"})


def batches_of(job: Job, inputs: Mapping[str, Array], footprint: Footprint) -> Iterator[Gather]:
    groups = job.groups()
    return batches(job.plan.layout, inputs, groups.index.ravel() if groups else None, footprint)


def contents(
    batch: Batch, plan: Plan, compute: Compute, cancellation: Cancellation
) -> tuple[Observations, Fixed, int]:
    """Its observations, the parameters that were given, and how many observations are missing."""
    given = {
        name: batch.tables[name][:, 0].astype(np.float64)
        for name in plan.operation.named(Role.PARAMETER)
        if name in batch.tables
    }
    sample, weights, others, missing = _observations(batch, plan.operation, given)
    if plan.operation.has_components:
        sample = _onto_the_simplex(sample, plan.simplex_tolerance)
    others["exposure"] = others.pop(plan.operation.per, None)
    others["simplex_tolerance"] = plan.simplex_tolerance
    return observations_of(compute, cancellation.check, sample, weights, **others), given, missing


def _onto_the_simplex(sample: Array, tolerance: float) -> Array:
    """A fit would take the rounding in the sums for spread, which lowers a large alpha."""
    totals = sample.sum(-1, keepdims=True)
    return np.asarray(sample / np.where(np.abs(totals - 1) <= tolerance, totals, 1))


def _observations(
    batch: Batch, operation: Operation, fixed: Fixed
) -> tuple[Array, Array, dict[str, Any], int]:
    """The batch's sample, weights and other inputs for each observation, and its missing count."""
    shape = batch.is_padding.shape
    sample = batch.tables[operation.sample].astype(np.float64, copy=False)
    sample = np.broadcast_to(sample, shape + sample.shape[2:])
    given = {  # as [fits, observations or 1], without any components' axis
        name: table.reshape(table.shape[:2]).astype(np.float64, copy=False)
        for name, table in batch.tables.items()
        if name in operation.named(Role.PER_OBSERVATION)
    }
    others: dict[str, Any] = {
        name: np.broadcast_to(table, shape)
        for name, table in given.items()
        if name not in PARTLY_SEEN
    }
    ends, is_blank = None, np.zeros((), bool)
    if given.keys() & PARTLY_SEEN:
        sample, ends, is_blank = ends_of(DISTRIBUTIONS[operation.subject], sample, given, fixed)
    is_missing = np.isnan(sample).any(-1) if sample.ndim == 3 else np.isnan(sample)
    for name, each in others.items():
        if operation.tensors[name].drops_nan:
            is_missing |= np.isnan(each)
    is_missing &= ~batch.is_padding
    is_kept = ~(is_missing | batch.is_padding | is_blank)
    weights = others.pop(WEIGHTS.name, np.broadcast_to(1.0, shape))
    if operation.per in others:  # a count that could only have been 0 says nothing
        is_kept &= (others[operation.per] != 0) | (sample != 0) | np.isnan(weights)
    if not is_kept.all():
        weights = np.where(is_kept, weights, 0.0)
    is_counted = weights != 0
    if not (is_counted | batch.is_padding).all():  # padding is a copy of the first already
        sample = _with_stand_ins(sample, is_counted)
        others = {name: _with_stand_ins(each, is_counted) for name, each in others.items()}
        ends = ends and Ends(*(_with_stand_ins(each, is_counted) for each in ends))
    return sample, weights, others | {"ends": ends}, int(np.count_nonzero(is_missing))


def _with_stand_ins(table: Array, is_counted: Array) -> Array:
    """Each observation that does not count becomes a copy of its row's first that does."""
    if table.shape[1] == 1:
        return table
    first = table[np.arange(len(table)), is_counted.argmax(1), None]
    return np.where(is_counted[..., None] if table.ndim == 3 else is_counted, table, first)
