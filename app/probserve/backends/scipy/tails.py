"""The rules for tails and quantiles, over a distribution's `TextbookTails`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from probserve.backends.protocol import Call, Outputs
from probserve.distributions.common.distribution import Distribution
from probserve.tensors import FLOAT64, Array

_FAINTEST = 1e-290  # below this, SciPy's tails lose their digits
_LARGEST = np.finfo(FLOAT64).max


class Tails:
    """One distribution, at parameters of equal shape."""

    def __init__(self, distribution: Distribution, parameters: Sequence[Array]) -> None:
        assert distribution.tails
        self._distribution, self.textbook = distribution, distribution.tails
        self.is_discrete = distribution.is_discrete
        self.parameters = [each.astype(FLOAT64) for each in parameters]
        self.exposure: Any = 1.0
        if len(parameters) > len(distribution.parameters):
            self.exposure = self.parameters.pop()
            self.parameters[0] = self.parameters[0] * self.exposure
        self.is_unknown = np.isnan(self.parameters).any(axis=0)
        self.lowest, self.highest = self.textbook.ends(*self.parameters)

    def is_beyond(self, x: Array) -> tuple[Any, Any]:
        """Whether the cdf is exactly 0, and whether it is exactly 1."""
        return x < 0 if self.is_discrete else x <= self.lowest, x >= self.highest

    def log_density(self, x: Array) -> Any:
        return self._distribution.textbook(x, *self.parameters).log_density

    def value(self, x: Array, is_upper: Any, is_log: bool) -> Array:
        is_below, is_above = self.is_beyond(x)
        cdf, sf = self.textbook.both(x, *self.parameters)
        own, other = np.where(is_upper, sf, cdf), np.where(is_upper, cdf, sf)
        certain = np.where(is_upper, is_below, is_above) * 1.0
        if is_log:
            is_faint = ~(own >= _FAINTEST) & ~is_below & ~is_above
            own, certain = np.where(own > 0.5, np.log1p(-other), np.log(own)), np.log(certain)
            if is_faint.any():
                own = np.where(is_faint, self._faint_log(x, is_upper), own)
        return np.asarray(np.where(is_below | is_above, certain, own + 0.0))

    def _faint_log(self, x: Array, is_upper: Any) -> Array:
        """Far out, the density falls about geometrically."""
        if not self.is_discrete:
            terms = self._distribution.textbook(x, *self.parameters)
            slope = np.abs(terms.partials[0] + np.where(is_upper, 0, 1 / (x - self.lowest)))
            logarithm = terms.log_density - np.log(slope)
        else:
            first = self.log_density(x + is_upper)
            second = np.where(is_upper | (x > 0), self.log_density(x + 3 * is_upper - 1), -np.inf)
            logarithm = first - np.log(np.maximum(-np.expm1(second - first), 2.0**-52))
        return np.asarray(np.fmin(np.fmax(logarithm, -np.inf), np.log(_FAINTEST)))

    def log_slope_in(self, position: int, x: Array, is_upper: Any) -> Array:
        """SciPy has no derivative in a shape, so this takes central differences of sixth order."""
        shape = self.parameters[position]
        step = 0.01 / (1 + np.sqrt(self.textbook.sharpness(x, *self.parameters)))
        slope: Any = 0.0
        for distance, weight in ((1, 45), (-1, -45), (2, -9), (-2, 9), (3, 1), (-3, -1)):
            self.parameters[position] = shape * np.exp(distance * step)
            slope = slope + weight / 60 * self.value(x, is_upper, is_log=True)
        self.parameters[position] = shape
        return np.asarray(slope / step / shape)

    def quantile(self, given: Array, is_upper: bool, is_log: bool, dtype: np.dtype[Any]) -> Array:
        own = np.exp(given) if is_log else given
        other = -np.expm1(given) if is_log else 1 - given
        if self.textbook.inverse:
            log_small = np.where(own < 0.5, given if is_log else np.log(own), np.log(other))
            small = np.where(own < 0.5, own, other)
            x = self.textbook.inverse(small, log_small, (own < 0.5) == is_upper, *self.parameters)
        else:

            def reaches(count: Array) -> Any:
                served = self.value(count, is_upper, is_log).astype(dtype)
                return served <= given if is_upper else served >= given

            x = _least_count(reaches, (other > 0) & (given > -np.inf) & (is_log | (own > 0)))
            x = np.where(x.astype(dtype) < x, np.nextafter(x.astype(dtype), np.inf), x)
        none, whole = (self.highest, self.lowest) if is_upper else (self.lowest, self.highest)
        is_none = given == (-np.inf if is_log else 0)
        is_unknown = self.is_unknown | np.isnan(given)
        return np.select([is_unknown, is_none, other == 0], [np.nan, none, whole], x)


def _least_count(reaches: Callable[[Array], Any], is_open: Any) -> Array:
    """Bisects: in the exponent while the bracket is wide, and by squaring until there is one."""
    below, above = np.full(is_open.shape, -1.0), np.full(is_open.shape, np.inf)
    while True:
        start = below + 2
        inside = np.where(above > 4 * start, start**0.5 * above**0.5, below / 2 + above / 2)
        middle = np.floor(np.where(above < np.inf, inside, np.minimum(start**2, _LARGEST)))
        is_open = is_open & (below < middle) & (middle < above)
        if not is_open.any():
            return above
        is_past = reaches(np.where(is_open, middle, np.nan))
        below = np.where(is_open & ~is_past, middle, below)
        above = np.where(is_open & is_past, middle, above)


def probabilities(call: Call) -> Outputs:
    x, tails = call.inputs[0].astype(FLOAT64), Tails(call.formula.textbook, call.inputs[1:])
    if tails.is_discrete:
        x = np.ceil(x) - 1 if call.is_inclusive else np.floor(x)
    is_unknown = tails.is_unknown | np.isnan(x)
    value = np.where(is_unknown, np.nan, tails.value(x, call.is_upper, call.is_log))
    if call.weight is None:
        return Outputs(value, [], 0)

    log_tail = tails.value(x, call.is_upper, is_log=True)
    over = log_tail if call.is_log else 0
    density = np.exp(tails.log_density(x) - over) * (-1 if call.is_upper else 1)
    partials = []
    for position, factor in enumerate(tails.textbook.by_density(x, *tails.parameters), -1):
        partial = density * factor
        if np.isnan(factor).any() and call.wants_gradient[position + 1]:
            # The smaller tail has the digits.
            is_upper = (log_tail < -np.log(2)) == call.is_upper
            small = np.exp(tails.value(x, is_upper, is_log=True) - over)
            slope = small * tails.log_slope_in(position, x, is_upper)
            slope = np.where(small == 0, 0, np.where(is_upper == call.is_upper, slope, -slope))
            partial = np.where(np.isnan(factor), slope, partial)
        partials.append(partial * tails.exposure if position == 0 else partial)
    is_below, is_above = tails.is_beyond(x)
    is_flat = is_below | (np.isinf(x) if tails.is_discrete else is_above) | (log_tail == -np.inf)
    rules = [call.weight == 0, is_unknown, is_flat]
    return Outputs(value, [np.select(rules, [0, np.nan, 0], call.weight * p) for p in partials], 0)


def quantiles(call: Call) -> Outputs:
    given, tails = call.inputs[0].astype(FLOAT64), Tails(call.formula.textbook, call.inputs[1:])
    return Outputs(tails.quantile(given, call.is_upper, call.is_log, call.dtype), [], 0)
