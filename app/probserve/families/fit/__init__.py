"""`fit`: maximum-likelihood parameters, for many rows or groups at once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from probserve.backends.protocol import Cancellation, Compute
from probserve.distributions import DISTRIBUTIONS
from probserve.engine.operation import BaseResult, Operation, OverPartitions
from probserve.engine.plan import Job, Plan, Result
from probserve.estimation.outcomes import WORDS
from probserve.families.batched.batches import Footprint, working_bytes
from probserve.families.batched.run import checked_inputs, run_in_batches
from probserve.families.fit.estimates import fit_batch
from probserve.families.likelihood import LOGLIK, Likelihood
from probserve.families.likelihood.partly_seen import (
    FOOTPRINT,
    interval_evaluations,
    is_partly_seen,
)
from probserve.fields import GRAD_OUTPUT, NUM_GROUPS, Input, Option, Output
from probserve.tensors import Array

STATUS = Output(
    "status",
    "0: converged. 1: on the domain's boundary. 2: no estimate exists. 3: not converged.",
    is_integer=True,
)
REASON = Output(
    "reason", " ".join(f"{each.value}: {words}." for each, words in WORDS.items()), is_integer=True
)
INCLUDE_COVARIANCE = Option(
    "include_covariance", "Whether to add the covariance matrices. Default: false.", default=False
)
COVARIANCE = Output(
    "covariance",
    "Of the estimates, in their order, on two last axes. NaN where a standard error is.",
    on_request=INCLUDE_COVARIANCE.name,
    unknowns_axes=2,
)
INCLUDE_REASON = Option(
    "include_reason", "Whether to say why each fit has its status. Default: false.", default=False
)
_STEPS = 10  # that the solver usually takes on data that are seen in part
_FIXED = "A parameter that is given is held fixed"


@dataclass(frozen=True, eq=False)
class FitResult(BaseResult):
    parameters: dict[str, Array]
    standard_errors: dict[str, Array]
    loglik: Array
    status: Array
    missing: int
    reason: Array | None = None
    covariance: Array | None = None


def estimates_of(parameters: Sequence[Input]) -> Iterator[Output]:
    for each in parameters:
        yield Output(each.name, each.meaning, "parameters")
    for each in parameters:
        yield Output(each.name, "NaN where there is none.", "standard_errors", "se_")


def passes_of(plan: Plan) -> int:
    """What a fit costs, in evaluations of each observation."""
    passes = DISTRIBUTIONS[plan.operation.subject].fit_passes
    if not is_partly_seen(plan):
        return passes
    tails = interval_evaluations(plan, with_hessian=True) // max(math.prod(plan.layout.space), 1)
    return passes + _STEPS * (plan.operation.formulas[0].hessian.cost + tails)


class Fit(Likelihood):
    name = "fit"
    description = "Maximum-likelihood parameters and their standard errors, for each row or group."
    devices = ("cpu",)
    over_partitions: OverPartitions = "passes"
    is_iterative = True

    def operations(self) -> Iterator[Operation]:
        for likelihood in super().operations():
            distribution = DISTRIBUTIONS[likelihood.subject]
            if distribution.estimator:
                yield replace(
                    likelihood,
                    summary=f"Maximum-likelihood fit of {distribution.title}. {_FIXED}",
                    outputs=(
                        *estimates_of(distribution.parameters),
                        LOGLIK,
                        STATUS,
                        replace(REASON, on_request=INCLUDE_REASON.name),
                        COVARIANCE,
                    ),
                    result_type=FitResult,
                    optional=tuple(each.name for each in distribution.parameters),
                    extra_inputs=tuple(e for e in likelihood.extra_inputs if e is not GRAD_OUTPUT),
                    own_options=(NUM_GROUPS, INCLUDE_REASON, INCLUDE_COVARIANCE),
                    totals=("missing",),
                )

    def caution(self, plan: Plan) -> str | None:
        return None  # a fit of one observation is never what was meant

    def evaluations(self, plan: Plan) -> int:
        covariances = math.prod(plan.outputs.get(COVARIANCE.name, [0]))
        return passes_of(plan) * math.prod(plan.layout.space) + covariances

    def footprint(self, plan: Plan) -> Footprint:
        if is_partly_seen(plan):
            return FOOTPRINT
        return Footprint(math.ceil(math.prod(plan.layout.components) * 2 / 3))  # they share tables

    def extra_bytes(self, job: Job) -> int:
        groups = job.arrays.get(job.plan.operation.index)
        return working_bytes(job.plan.layout, groups, self.footprint(job.plan))

    def run(self, job: Job, compute: Compute, cancellation: Cancellation) -> Result:
        work = checked_inputs(job), partial(fit_batch, job.plan), self.footprint(job.plan)
        return run_in_batches(job, *work, compute, cancellation)
