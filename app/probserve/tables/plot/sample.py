"""One sample as it is drawn, and what a fit expects of it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from probserve.distributions import DISTRIBUTIONS
from probserve.distributions.common.intervals import Ends
from probserve.engine.options import read_options
from probserve.engine.plan import Job, Result
from probserve.engine.planning import make_job
from probserve.families import find_operation
from probserve.families.batched.ends import ends_of
from probserve.fields import PER_UNIT, WEIGHTS
from probserve.tables.plot.shares import Cells, cells_of
from probserve.tensors import Array

Run = Callable[[Job], Result]
_EXPOSURES = (np.arange(64) + 0.5) / 64  # a fit is averaged over these quantiles of the exposure


class Fit(NamedTuple):
    label: str
    distribution: str
    parameters: Mapping[str, float]


class Drawn(NamedTuple):
    """A count, or a value that seems rounded, takes up one `step` that is centred on it."""

    cells: Cells
    step: float
    size: float
    censored: float  # how many of those
    is_discrete: bool
    is_estimated: bool  # its shares are not simply counted
    truncation: Array  # the widest, within which the shares sum to 1
    exposures: Mapping[str, Array]
    run: Run

    @classmethod
    def of(
        cls, sample: Array, given: Mapping[str, Array], is_discrete: bool, run: Run
    ) -> "Drawn | None":
        """`given` has the other inputs for each observation. None if there is nothing to draw."""
        weights = given.get(WEIGHTS.name, np.ones(len(sample)))
        rows = {name: each[None] for name, each in given.items() if name not in PER_UNIT}
        unbounded = DISTRIBUTIONS["poisson" if is_discrete else "normal"]
        sample, ends, is_blank = ends_of(unbounded, sample[None], rows, {})
        if not (kept := (np.isfinite(sample) & ~is_blank & (weights > 0))[0]).any():
            return None
        ends = Ends(*(np.broadcast_to(each[0], len(kept))[kept] for each in ends))
        weights, step = weights[kept], float(is_discrete)
        sizes = weights.sum(), weights[ends.is_censored].sum()
        is_estimated = ends.is_censored.any() or any((each != each[0]).any() for each in ends[2:])
        if is_discrete:
            ends = Ends(ends.lower - ~ends.is_censored + 0.5, *(each + 0.5 for each in ends[1:]))
        lower, upper, shares = cells = cells_of(ends, weights)
        if 1 < len(shares) < 0.9 * weights.sum() and (lower == upper).all():
            step = np.diff(lower).min()
            cells = Cells(lower - step / 2, upper + step / 2, shares)
        exposures = {
            name: np.quantile(given[name][kept], _EXPOSURES, method="inverted_cdf", weights=weights)
            for name in given.keys() & PER_UNIT
        }
        truncation = np.array([ends.below.min(), ends.above.max()])
        return cls(cells, step, *sizes, is_discrete, bool(is_estimated), truncation, exposures, run)

    def points(self) -> tuple[Array, Array]:
        """Levels and values. A value is at the middle of its share, and an interval at the top."""
        lower, upper, shares = self.cells
        is_value = upper - lower <= 1.5 * self.step
        levels, values = shares.cumsum() - is_value * shares / 2, upper - self.step / 2
        is_known = np.isfinite(values) & (shares * self.size > 1e-6) & (levels < 1 - 1e-12)
        return levels[is_known], values[is_known]

    def cdf(self, fit: Fit, x: Array) -> Array:
        inputs = {name: np.asarray(value) for name, value in fit.parameters.items()}
        inputs["sample"] = np.r_[self.truncation, x][None]
        if per := DISTRIBUTIONS[fit.distribution].per:
            inputs[per.name] = self.exposures.get(per.name, np.ones(1))[:, None]
        sf = find_operation("sf", fit.distribution)
        job = make_job(sf, inputs, read_options(sf, {"is_log": True, "device": "cpu"}))
        tails = np.logaddexp.reduce(self.run(job).tensors["probability"])
        within = np.expm1(tails[1:] - tails[0])
        return np.asarray((within[1:] / within[0]).clip(0, 1))

    def quantiles(self, fit: Fit, levels: Array, centre: float, spread: float) -> Array:
        """By bisection, since a fit may be a mixture over the exposures."""
        at = np.zeros(len(levels))
        for step in 64 * 0.5 ** np.arange(52):
            at += np.where(self.cdf(fit, centre + spread * np.sinh(at)) < levels, step, -step)
        found: Array = centre + spread * np.sinh(at)
        return found.round() if self.is_discrete else found
