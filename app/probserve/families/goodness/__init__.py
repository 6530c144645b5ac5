"""`goodness`: a fit, and how well it describes the data."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from probserve.backends.protocol import Cancellation, Compute
from probserve.distributions import DISTRIBUTIONS
from probserve.engine.operation import Operation, OverPartitions
from probserve.engine.plan import Job, Plan, Result
from probserve.families.batched.batches import held_bytes, longest_fit
from probserve.families.fit import Fit, FitResult
from probserve.families.goodness.bootstrap import evaluations_a_value
from probserve.families.goodness.run import Assessment
from probserve.families.likelihood.partly_seen import FOOTPRINT
from probserve.fields import OBSERVED, SAMPLE_UPPER, SEEDS, TRIALS, WEIGHTS, Option, Output
from probserve.tensors import Array

WHOLE_WEIGHTS = replace(WEIGHTS, domain=TRIALS.domain)
REPLICATES = Option(
    "replicates",
    "How many samples to draw from each fit and refit, for the p-value; 0 skips it. Default: 999.",
    "count",
    default=999,
    below=1 << 24,
    example=19,
)
SEED = Option("seed", "Of the test's random draws. Default: 0.", "count", default=0, below=SEEDS)
STATISTICS = (
    Output("aic", "Akaike's criterion. Of several distributions, the least is the best."),
    Output("bic", "The Bayesian information criterion."),
    Output("ks", "The Kolmogorov-Smirnov statistic."),
    Output("anderson_darling", "The Anderson-Darling statistic, which weighs the tails more."),
    Output("p_value", "Of anderson_darling: a small one rejects the fit. NaN for censored data."),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class GoodnessResult(FitResult):
    aic: Array
    bic: Array
    ks: Array
    anderson_darling: Array
    p_value: Array


class Goodness(Fit):
    name = "goodness"
    description = "Fits, with information criteria and a test of each by the parametric bootstrap."
    over_partitions: OverPartitions = "gathered"
    if_too_costly = " Lower replicates, or set it to 0 for no p-value."

    def operations(self) -> Iterator[Operation]:
        for fit in super().operations():
            if (distribution := DISTRIBUTIONS[fit.subject]).tails:
                yield replace(
                    fit,
                    summary=f"Fit of {distribution.title}, and a test of it",
                    outputs=(*fit.outputs, *STATISTICS),
                    result_type=GoodnessResult,
                    extra_inputs=tuple(
                        WHOLE_WEIGHTS if e is WEIGHTS else e for e in fit.extra_inputs
                    ),
                    own_options=(*fit.own_options, REPLICATES, SEED),
                )

    def evaluations(self, plan: Plan) -> int:
        """As far as shapes tell. `run` counts again, from the weights and what is censored."""
        may_be_censored = bool(plan.shapes.keys() & {OBSERVED.name, SAMPLE_UPPER.name})
        samples: int = 1 + plan.options[REPLICATES.name] * (not may_be_censored)
        tests = samples * math.prod(plan.layout.space) * evaluations_a_value(plan)
        return super().evaluations(plan) + tests

    def extra_bytes(self, job: Job) -> int:
        """A weight is a number of repeats, and a replicate has them all."""
        layout, weights = job.plan.layout, job.arrays.get(WEIGHTS.name, np.ones(1))
        longest = longest_fit(layout, job.arrays.get(job.plan.operation.index))
        repeats = np.nan_to_num(weights.astype(float), posinf=0).clip(0, 2.0**53)
        is_shared = repeats.shape[-1:] in ((), (1,))
        most = min(longest * repeats.max(initial=1), np.inf if is_shared else repeats.sum())
        samples: int = math.prod(layout.shape) * (1 + job.plan.options[REPLICATES.name])
        return super().extra_bytes(job) + 2 * held_bytes(int(most), samples, FOOTPRINT)

    def run(self, job: Job, compute: Compute, cancellation: Cancellation) -> Result:
        assessment = Assessment(job, self.footprint(job.plan), compute, cancellation)
        return assessment.run(self.admitted(job, assessment.evaluations, cancellation))

    def admitted(self, job: Job, total: int, cancellation: Cancellation) -> Callable[[int], None]:
        """Refuses too many evaluations. The result is to be told of each lot that is done."""
        cancellation.check(total, self.if_too_costly)
        done = 0

        def advance(evaluations: int) -> None:
            nonlocal done
            done += evaluations
            job.progress(done / total)

        return advance
