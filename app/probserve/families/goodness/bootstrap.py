"""The parametric bootstrap: each replicate is drawn from the fit, refitted and tested."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from probserve.backends.protocol import Cancellation
from probserve.distributions import DISTRIBUTIONS
from probserve.engine.plan import Plan
from probserve.families.batched.kernels import observations_of
from probserve.families.fit import passes_of
from probserve.families.fit.estimates import fit_batch
from probserve.families.goodness.samples import Samples
from probserve.families.likelihood.partly_seen import FOOTPRINT
from probserve.fields import TRUNCATED_ABOVE, TRUNCATED_BELOW
from probserve.tensors import Array
from probserve.threads import in_threads


def evaluations_a_value(plan: Plan) -> int:
    """Of a replicate: to draw it, to refit it and to test it."""
    costs = DISTRIBUTIONS[plan.operation.subject].costs
    is_truncated = plan.shapes.keys() & {TRUNCATED_BELOW.name, TRUNCATED_ABOVE.name}
    return (costs.quantile if is_truncated else costs.draw) + passes_of(plan) + 2 * costs.tail


@dataclass(frozen=True)
class Bootstrap:
    plan: Plan
    held: Sequence[str]  # the parameters that were given
    threads: int
    cancellation: Cancellation
    advance: Callable[[int], None]  # is told how many more values have been tested

    def p_values(self, data: Samples, statistics: Array) -> Array:
        """The batches of replicates follow from the sizes alone, whatever the threads."""
        count, size = self.plan.options["replicates"], data.ends.lower.shape[1]
        tested = np.flatnonzero(~data.ends.is_censored.any(1) & ~np.isnan(statistics))
        most = FOOTPRINT.fits_a_batch(size)
        step = max(most // max(count, 1), 1)
        parts = (
            (tested[first : first + step], range(start, min(start + most, 1 + count)))
            for first in range(0, len(tested), step)
            for start in range(1, 1 + count, most)
        )

        def test(part: tuple[Array, range]) -> tuple[Array, Array]:
            return part[0], self._statistics(data.replicated(*part)).reshape(len(part[0]), -1)

        larger, usable = np.zeros((2, len(statistics)))
        for fits, found in in_threads(test, parts, self.threads, self.cancellation.cancel):
            larger[fits] += np.count_nonzero(found >= statistics[fits, None], 1)
            usable[fits] += np.count_nonzero(~np.isnan(found), 1)
            self.advance(found.size * size)
        return np.where(usable > 0, (1 + larger) / (1 + usable), np.nan)

    def _statistics(self, replicates: Samples) -> Array:
        """NaN for those that have no estimate."""
        sample, ends = replicates.ends.lower, replicates.ends
        tables = sample, np.broadcast_to(1.0, sample.shape), replicates.exposure
        truncation = ends if ends.is_truncated.any() else None
        data = observations_of(replicates.compute, self.cancellation.check, *tables, truncation)
        names = replicates.distribution.parameter_names
        fixed = {name: replicates.parameters[names.index(name)][:, 0] for name in self.held}
        refitted = np.full((len(names), len(sample), 1), np.nan)
        for rows, outputs in fit_batch(replace(self.plan, outputs={}), data, fixed, {}):
            refitted[:, rows, 0] = [outputs[name] for name in names]
        statistics = replace(replicates, parameters=[*refitted]).anderson_darling()
        return np.where(np.isnan(refitted[0, :, 0]), np.nan, statistics)
