"""Samples of one size beside their fits: the test's statistics, and replicates of them."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from probserve.backends.protocol import Compute, Positions
from probserve.distributions.common.distribution import Distribution
from probserve.distributions.common.intervals import Ends
from probserve.distributions.common.observations import Observations
from probserve.distributions.uniform import UNIFORM
from probserve.families.batched.kernels import run_draws, run_pointwise
from probserve.fields import SEEDS
from probserve.formulas import Formula
from probserve.tensors import Array

_FAINT = -1e-290  # a log tail that is nearer to 0 has lost the other tail


@dataclass(frozen=True)
class Samples:
    """Each table has a row for each fit and each of the `replicates`, of which 0 is the data."""

    distribution: Distribution
    compute: Compute
    ends: Ends
    exposure: Array | None
    parameters: Sequence[Array]
    seeds: Sequence[int]  # of each fit
    replicates: range = range(1)

    @classmethod
    def of(
        cls,
        distribution: Distribution,
        compute: Compute,
        data: Observations,
        rows: Array,
        parameters: Sequence[Array],
        seed: int,
    ) -> "Samples":
        """With each value as often as its weight says, and in order.

        A fit's seed comes of its values. So neither the other fits nor the order of the rows
        changes its result, and different samples get independent draws.
        """
        repeats = data.weights[rows].astype(np.intp)
        flat = np.tile(np.arange(repeats.shape[1]), len(rows)).repeat(repeats.ravel())
        columns: Array = flat.reshape(len(rows), -1)

        def taken(table: Array) -> Array:
            return np.asarray(table[rows[:, None], columns if table.shape[1] > 1 else 0])

        tables = [*data.bounds, *([] if data.exposure is None else [data.exposure])]
        distinct = {id(each): each for each in tables[::-1]}  # exact values are both their ends
        keys = [taken(each) for each in distinct.values() if each.shape[1] > 1]
        columns = np.take_along_axis(columns, np.lexsort(keys or [columns]), 1)
        lower, upper, below, above, *exposure = map(taken, tables)
        lower, upper, *exposure = (
            np.broadcast_to(e, columns.shape) for e in (lower, upper, *exposure)
        )
        digests = (hashlib.blake2b(row + 0.0, digest_size=8, key=b"%d" % seed) for row in lower)
        seeds = [int(each.hexdigest(), 16) % SEEDS for each in digests]
        ends = Ends(lower, upper, below, above)
        return cls(distribution, compute, ends, next(iter(exposure), None), parameters, seeds)

    def has_many_ties(self) -> bool:
        """A tenth of a continuous sample, and five values, repeat others."""
        lower, size = self.ends.lower, self.ends.lower.shape[1]
        is_repeat = (lower[:, 1:] == lower[:, :-1]) & ~self.ends.is_censored[:, 1:]
        is_many = np.count_nonzero(is_repeat, 1) >= max(size / 10, 5)
        return not self.distribution.is_discrete and bool(is_many.any())

    def replicated(self, fits: Array, replicates: range) -> "Samples":
        """Drawn from those fits, with the data's exposures and truncation."""
        rows, size = fits.repeat(len(replicates)), self.ends.lower.shape[1]
        blank = np.broadcast_to(np.nan, (len(rows), size))
        new = replace(
            self,
            ends=Ends(blank, blank, self.ends.below[rows], self.ends.above[rows]),
            exposure=None if self.exposure is None else self.exposure[rows],
            parameters=[each[rows] for each in self.parameters],
            seeds=[self.seeds[each] for each in fits],
            replicates=replicates,
        )
        is_truncated = new.ends.is_truncated.any(1, keepdims=True)
        sample = new._within_truncation() if is_truncated.any() else blank
        if not is_truncated.all():
            plain = new._draws(new._formula(self.distribution.draw_formulas), new._inputs, 0)
            sample = np.where(is_truncated, sample, plain) if is_truncated.any() else plain
        return replace(new, ends=new.ends._replace(lower=sample, upper=sample))

    def statistics(self) -> tuple[Array, Array]:
        """Kolmogorov and Smirnov's, and Anderson and Darling's."""
        below, above = self._log_levels()
        statistic, size = _anderson_darling(below.copy(), above), below.shape[1]
        excess = np.exp(np.sort(below)) - np.arange(size) / size
        return np.maximum(excess.max(1), 1 / size - excess.min(1)), statistic

    def anderson_darling(self) -> Array:
        return _anderson_darling(*self._log_levels())

    def _log_levels(self) -> list[Array]:
        """ln u and ln(1 - u), for the cdf u of each value, within the truncation."""
        lower, upper = self.ends[:2]
        if self.distribution.is_discrete:
            lower = np.where(lower == upper, upper - 1, lower)
        is_spread = lower != upper
        jitter = self._uniform(1) if is_spread.any() else None

        def levels(is_upper: bool) -> tuple[Array, list[Array]]:
            tail = self._log_tail(lower if is_upper else upper, is_upper)
            if jitter is not None:
                drop = np.expm1(self._log_tail(upper if is_upper else lower, is_upper) - tail)
                drop *= jitter if is_upper else 1 - jitter
                tail += np.where(is_spread, np.log1p(drop), 0)
            near, far = _log_rest(tail), tail
            if self.ends.is_truncated.any():
                start, stop = self._truncation(is_upper)
                whole = _log_rest(stop - start)
                near = _log_rest(tail - start) - whole
                far = tail - start + _log_rest(stop - tail) - whole
            return tail, [near, far] if is_upper else [far, near]

        below, above = _from_the_smaller_tail(levels)
        assert self.distribution.tails
        if not self.distribution.is_discrete:  # a fitted upper end may be rounded past its value
            end = self.distribution.tails.ends(*self.parameters)[1]
            if np.ndim(end) and np.isfinite(end).any():
                is_last = lower >= end - 4 * np.spacing(np.abs(end) + np.abs(self.parameters[0]))
                is_last &= ~is_spread
                below[is_last], above[is_last] = 0, -np.inf
        return [below, above]

    def _within_truncation(self) -> Array:
        """Draws, by inverting the tails."""
        formula, shares = self._formula(self.distribution.quantile_formulas), self._uniform(0)

        def inverted(is_upper: bool) -> tuple[Array, list[Array]]:
            start, stop = self._truncation(is_upper)
            tail = start + np.log1p((shares if is_upper else 1 - shares) * np.expm1(stop - start))
            return tail, run_pointwise(
                self.compute, formula, [tail, *self._inputs], is_upper=is_upper
            )

        [sample] = _from_the_smaller_tail(inverted)
        return sample.clip(self.ends.below + self.distribution.is_discrete, self.ends.above)

    def _truncation(self, is_upper: bool) -> list[Array]:
        """The log tail at its two ends, the greater first."""
        tails = [self._log_tail(each, is_upper) for each in (self.ends.below, self.ends.above)]
        return tails if is_upper else tails[::-1]

    def _log_tail(self, x: Array, is_upper: bool) -> Array:
        formula = self._formula(self.distribution.tail_formulas)
        return run_pointwise(self.compute, formula, [x, *self._inputs], is_upper=is_upper)[0]

    def _uniform(self, stream: int) -> Array:
        column = np.ones((len(self.ends.lower), 1))
        return self._draws(UNIFORM.draw_formulas[0], [0 * column, column], stream)

    def _draws(self, formula: Formula, inputs: Sequence[Array], stream: int) -> Array:
        count, size, parts = len(self.replicates), self.ends.lower.shape[1], []
        for fit, seed in enumerate(self.seeds):
            at = Positions.over((count, size), 1, seed ^ stream, 0)
            at = replace(at, start=self.replicates.start * at.strides[0])
            own = [each[fit * count, None] for each in inputs]
            parts.append(run_draws(self.compute, formula, own, at))
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def _formula(self, formulas: Sequence[Formula]) -> Formula:
        return formulas[0 if self.exposure is None else -1]

    @property
    def _inputs(self) -> list[Array]:
        return [*self.parameters, *([] if self.exposure is None else [self.exposure])]


def _anderson_darling(below: Array, above: Array) -> Array:
    """It overwrites them. A value on an end is -inf in one and 0 in the other, and is left out."""
    count, total = np.full(len(below), below.shape[1]), np.zeros(len(below))
    for logs in (below, above):
        logs.sort()
        if (logs[:, 0] == -np.inf).any():
            skipped = np.count_nonzero(is_on_an_end := logs == -np.inf, 1)
            logs[is_on_an_end] = 0
            count, total = count - skipped, total - 2 * skipped * logs.sum(1)
        total += np.einsum("ij,j", logs, np.arange(1.0, 2 * logs.shape[1], 2))
    return np.asarray(-count - total / count)


def _from_the_smaller_tail(compute: Callable[[bool], tuple[Array, list[Array]]]) -> list[Array]:
    """The upper tail's logarithm holds the lower tail too, until that underflows."""
    tail, results = compute(True)
    if (is_faint := tail > _FAINT).any():
        return [np.where(is_faint, *pair) for pair in zip(compute(False)[1], results, strict=True)]
    return results


def _log_rest(logarithm: Array) -> Array:
    """ln(1 - p). Of two tails that are both 0, the ratio counts as 1."""
    rest: Array = np.fmin(logarithm, 0)
    for step in (np.expm1, np.abs, np.log):  # in place, for fresh memory costs more than these
        step(rest, out=rest)
    return rest
