"""`fit`: maximum-likelihood parameters, for many rows or groups at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from probserve.backends.protocol import Cancellation
from probserve.distributions import DISTRIBUTIONS
from probserve.engine.calls import Compute
from probserve.engine.operation import Operation
from probserve.engine.plan import Job, Plan
from probserve.engine.results import BaseResult, Result
from probserve.families.fit.batches import working_bytes
from probserve.families.fit.reasons import WORDS
from probserve.families.fit.run import run_fit
from probserve.families.likelihood import LOGLIK, Likelihood
from probserve.fields import GRAD_OUTPUT, NUM_GROUPS, Option, Output
from probserve.tensors import Array

_STATUS = "0: converged. 1: on the domain's boundary. 2: no estimate exists. 3: not converged."
_REASON = " ".join(f"{reason.value}: {words}." for reason, words in WORDS.items())
INCLUDE_REASON = Option(
    "include_reason", "Whether to say why each fit has its status. Default: false.", default=False
)
_FIXED = "A parameter that is given is held fixed"


@dataclass(frozen=True, eq=False)
class FitResult(BaseResult):
    parameters: dict[str, Array]
    standard_errors: dict[str, Array]
    loglik: Array
    status: Array
    missing: int
    reason: Array | None = None


class Fit(Likelihood):
    name = "fit"
    description = "Maximum-likelihood parameters and their standard errors, for each row or group."
    devices = ("cpu",)
    is_iterative = True

    def operations(self) -> Iterator[Operation]:
        for likelihood in super().operations():
            distribution = DISTRIBUTIONS[likelihood.subject]
            names = {each.name: each.meaning for each in distribution.parameters}
            errors = (
                Output(n, "NaN where there is none.", "standard_errors", "se_") for n in names
            )
            estimates = (Output(name, meaning, "parameters") for name, meaning in names.items())
            if distribution.estimator:
                yield replace(
                    likelihood,
                    summary=f"Maximum-likelihood fit of {distribution.title}. {_FIXED}",
                    outputs=(
                        *estimates,
                        *errors,
                        LOGLIK,
                        Output("status", _STATUS, is_integer=True),
                        Output("reason", _REASON, is_integer=True, on_request=INCLUDE_REASON.name),
                    ),
                    result_type=FitResult,
                    optional=tuple(names),
                    extra_inputs=tuple(e for e in likelihood.extra_inputs if e is not GRAD_OUTPUT),
                    own_options=(NUM_GROUPS, INCLUDE_REASON),
                    totals=("missing",),
                )

    def caution(self, plan: Plan) -> str | None:
        return None  # a fit of one observation is never what was meant

    def evaluations(self, plan: Plan) -> int:
        return super().evaluations(plan) * DISTRIBUTIONS[plan.operation.subject].fit_passes

    def extra_bytes(self, job: Job) -> int:
        return working_bytes(job.plan.layout, job.arrays.get(job.plan.operation.index))

    def run(self, job: Job, compute: Compute, cancellation: Cancellation) -> Result:
        return run_fit(job, compute, cancellation)
