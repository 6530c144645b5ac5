"""`loglik` of censored or truncated data, from the objective that a fit of them maximises."""

import math

import numpy as np

from probserve.backends.protocol import Call, Cancellation, Compute, NotInPlace, Outputs
from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.fitting import derivatives
from probserve.engine.card_arrays import card_of
from probserve.engine.plan import Job, Plan, Result
from probserve.families.batched.batches import Footprint
from probserve.families.batched.run import batches_of, checked_inputs, contents
from probserve.fields import (
    GRAD_OUTPUT,
    OBSERVED,
    PARTLY_SEEN,
    SAMPLE_UPPER,
    TRUNCATED_ABOVE,
    TRUNCATED_BELOW,
    Role,
)
from probserve.tensors import FLOAT64, cast, dtype_name

FOOTPRINT = Footprint(2)


def is_partly_seen(plan: Plan) -> bool:
    return bool(plan.shapes.keys() & PARTLY_SEEN)


def interval_evaluations(plan: Plan, with_hessian: bool) -> int:
    """Of one pass over the tails. A truncation that a sum's observations share is one term."""
    operation, layout = plan.operation, plan.layout
    if not is_partly_seen(plan):
        return 0
    observations, sums = math.prod(layout.space), math.prod(layout.shape)
    tails = observations * ((OBSERVED.name in plan.shapes) + 2 * (SAMPLE_UPPER.name in plan.shapes))
    bounds = [each.name for each in (TRUNCATED_BELOW, TRUNCATED_ABOVE) if each.name in plan.shapes]
    is_shared = operation.per not in plan.shapes and all(
        layout.lined_up[n][-1] == 1 for n in bounds
    )
    tails += len(bounds) * (sums if is_shared else observations)
    distribution = DISTRIBUTIONS[operation.subject]
    return tails * distribution.costs.tail * (1 + 2 * len(distribution.parameters) * with_hessian)


@np.errstate(all="ignore")
def run(job: Job, compute: Compute, cancellation: Cancellation) -> Result:
    if card_of(job.arrays) is not None:
        raise NotInPlace  # the terms are put together on the host
    plan, layout = job.plan, job.plan.layout
    distribution, names = (
        DISTRIBUTIONS[plan.operation.subject],
        plan.operation.named(Role.PARAMETER),
    )
    with_hessian, size = "hessian" in plan.outputs, len(names)
    values, gradients = np.zeros(layout.shape), np.zeros((*layout.shape, size))
    hessians = np.zeros((values.size * with_hessian, size, size))
    totals = Outputs(None, [], 0, device="gpu" if plan.options["device"] == "gpu" else "cpu")

    def counting(call: Call) -> Outputs:
        outputs = compute(call)
        if call.summed_to is not None and not call.formula.is_hessian:
            totals.outside_support += outputs.outside_support
            totals.device = outputs.device
        totals.fell_back |= outputs.fell_back
        return outputs

    for gather in batches_of(job, checked_inputs(job), FOOTPRINT):
        batch = gather()
        data, given, missing = contents(batch, plan, counting, cancellation)
        parameters, units = [given[n][:, None] for n in names], np.ones((len(batch.fits), size))
        found, impossible = derivatives(
            data, distribution.formula_for(data), parameters, [*range(size)], units, with_hessian
        )
        totals.missing += missing
        totals.outside_support += impossible
        values.reshape(-1)[batch.fits], gradients.reshape(-1, size)[batch.fits] = (
            found.value,
            found.gradient,
        )
        if with_hessian:
            hessians[batch.fits] = found.hessian

    tensors = {"loglik": values}
    if GRAD_OUTPUT.name in job.arrays:
        weights = cast(job.arrays[GRAD_OUTPUT.name], FLOAT64, GRAD_OUTPUT.name)
        weights = weights.reshape(*layout.lined_up[GRAD_OUTPUT.name][: values.ndim], 1)
        gradients = np.where(weights == 0, 0, weights * gradients)
    for place, name in enumerate(names):
        shared = tuple(axis for axis in range(values.ndim) if layout.lined_up[name][axis] == 1)
        tensors[f"grad_{name}"] = np.reshape(gradients[..., place].sum(shared), plan.shapes[name])
    if with_hessian:
        tensors["hessian"] = hessians.reshape(plan.outputs["hessian"])
    fields = {name: getattr(totals, name) for name in plan.operation.totals}
    fields |= {"dtype": dtype_name(plan.dtype), "device": totals.device}
    return Result(tensors, fields, totals.fell_back)
