"""Fitting a job's samples batch by batch, and testing each fit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from probserve import machine
from probserve.backends.protocol import Cancellation, Compute
from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.fitting import Fixed
from probserve.distributions.common.observations import Observations
from probserve.engine.plan import Job, Result
from probserve.errors import TooLarge
from probserve.families.batched.batches import Footprint, held_bytes
from probserve.families.batched.run import (
    Part,
    batches_of,
    checked_inputs,
    contents,
    run_in_batches,
)
from probserve.families.fit.estimates import fit_batch
from probserve.families.goodness.bootstrap import Bootstrap, evaluations_a_value
from probserve.families.goodness.samples import Samples
from probserve.families.likelihood.partly_seen import FOOTPRINT
from probserve.tensors import Array

TIES = (
    "The sample has many ties. If its values were rounded, the test may reject every continuous "
    "distribution for that alone: give each value's interval as sample and sample_upper."
)


class Assessment:
    """It counts its `evaluations` when it is made, so that they can be refused before any work."""

    @np.errstate(all="ignore")
    def __init__(
        self, job: Job, footprint: Footprint, compute: Compute, cancellation: Cancellation
    ) -> None:
        self._job, self._inputs, self._has_ties = job, checked_inputs(job), False
        self._tools = footprint, compute, cancellation
        plan, values = job.plan, 0.0
        for gather in batches_of(job, self._inputs, footprint):
            cancellation.check()
            data = contents(gather(), plan, compute, cancellation)[0]
            sizes = np.nan_to_num(data.size).clip(max=2.0**53)
            if 2 * held_bytes(int(sizes.max()), 1, FOOTPRINT) > machine.usable_memory():
                cause = "A sample, with each value as often as its weight says,"
                raise TooLarge(f"{cause} is too large to test in this machine's memory.")
            replicates = plan.options["replicates"] * ~data.bounds.is_censored.any(1)
            values += float(sizes @ (1 + replicates))
        self.evaluations = int(values * evaluations_a_value(plan))

    def run(self, advance: Callable[[int], None]) -> Result:
        def after(values: int) -> None:
            advance(values * evaluations_a_value(self._job.plan))

        def assess(data: Observations, fixed: Fixed, tables: Mapping[str, Array]) -> Iterator[Part]:
            for rows, outputs in fit_batch(self._job.plan, data, fixed, tables):
                yield rows, outputs
                if "loglik" in outputs:
                    yield from self._tests(data, fixed, rows, outputs, after)

        # The threads are for the replicates.
        result = run_in_batches(replace(self._job, threads=1), self._inputs, assess, *self._tools)
        result.warnings = [TIES] * self._has_ties
        return result

    def _tests(
        self,
        data: Observations,
        fixed: Fixed,
        rows: Array,
        fits: Mapping[str, Array],
        advance: Callable[[int], None],
    ) -> Iterator[Part]:
        plan, (_, compute, cancellation) = self._job.plan, self._tools
        distribution = DISTRIBUTIONS[plan.operation.subject]
        sizes, free = data.size[rows], len(distribution.parameters) - len(fixed)
        misfit = -2 * fits["loglik"]
        yield rows, {"aic": misfit + 2 * free, "bic": misfit + free * np.log(sizes)}

        bootstrap = Bootstrap(plan, [*fixed], self._job.threads, cancellation, advance)
        for some in _of_equal_size(sizes):
            parameters = [fits[each.name][some, None] for each in distribution.parameters]
            samples = Samples.of(
                distribution, compute, data, rows[some], parameters, plan.options["seed"]
            )
            ks, statistic = samples.statistics()
            self._has_ties |= samples.has_many_ties()
            advance(samples.ends.lower.size)
            p_value = bootstrap.p_values(samples, statistic)
            yield rows[some], {"ks": ks, "anderson_darling": statistic, "p_value": p_value}


def _of_equal_size(sizes: Array) -> Iterator[Array]:
    """So that their tables need no padding."""
    order = sizes.argsort(kind="stable")
    for alike in np.split(order, np.unique(sizes[order], return_index=True)[1])[1:]:
        step = FOOTPRINT.fits_a_batch(int(sizes[alike[0]]))
        yield from np.split(alike, range(step, len(alike), step))
