"""The rules for tails and quantiles, over a distribution's `TextbookTails`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from probserve.backends.protocol import Call, Cancellation, Outputs
from probserve.distributions.common.distribution import Distribution
from probserve.fields import EXPOSURE
from probserve.tensors import FLOAT64, Array

_FAINTEST = 1e-290  # below this, SciPy's tails lose their digits
_LARGEST, _EPSILON = np.finfo(FLOAT64).max, np.finfo(FLOAT64).eps


class Tails:
    """One distribution, at parameters of equal shape."""

    def __init__(
        self, distribution: Distribution, parameters: Sequence[Array], cancellation: Cancellation
    ) -> None:
        assert distribution.tails
        self._cancellation = cancellation
        self._distribution, self.textbook = distribution, distribution.tails
        self.is_discrete = distribution.is_discrete
        self.parameters = [each.astype(FLOAT64) for each in parameters]
        self.exposure: Any = 1.0
        if distribution.per is EXPOSURE and len(parameters) > len(distribution.parameters):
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
        cdf, sf = np.clip(self.textbook.both(x, *self.parameters), 0, 1)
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
        if self.textbook.log_of:
            return np.asarray(self.textbook.log_of(x, is_upper, *self.parameters))
        if not self.is_discrete:
            terms = self._distribution.textbook(x, *self.parameters)
            end = np.where(is_upper, self.highest, self.lowest)
            derivative = np.abs(terms.partials[0] + 1 / (x - end))
            logarithm = terms.log_density - np.log(derivative)
        else:
            first = self.log_density(x + is_upper)
            second = np.where(is_upper | (x > 0), self.log_density(x + 3 * is_upper - 1), -np.inf)
            logarithm = first - np.log(np.maximum(-np.expm1(second - first), 2.0**-52))
        return np.asarray(np.fmin(np.fmax(logarithm, -np.inf), np.log(_FAINTEST)))

    def log_derivative_in(self, position: int, x: Array, is_upper: Any) -> Array:
        """SciPy has no derivative in a shape, so this takes central differences of sixth order."""
        shape = self.parameters[position]
        step = 0.01 / (1 + np.sqrt(self.textbook.sharpness(x, *self.parameters)))
        derivative: Any = 0.0
        for distance, weight in ((1, 45), (-1, -45), (2, -9), (-2, 9), (3, 1), (-3, -1)):
            if self._cancellation.must_stop():
                break
            self.parameters[position] = shape * np.exp(distance * step)
            derivative = derivative + weight / 60 * self.value(x, is_upper, is_log=True)
        self.parameters[position] = shape
        return np.asarray(derivative / step / shape)

    def quantile(self, given: Array, is_upper: bool, is_log: bool, dtype: np.dtype[Any]) -> Array:
        own = np.exp(given) if is_log else given
        other = -np.expm1(given) if is_log else 1 - given
        is_unknown, is_none = self.is_unknown | np.isnan(given), given == (-np.inf if is_log else 0)

        def reaches(at: Array) -> Any:
            served = self.value(at, is_upper, is_log).astype(dtype if self.is_discrete else FLOAT64)
            return served <= given if is_upper else served >= given

        x = np.full(given.shape, np.nan)
        if self.textbook.inverse:
            log_small = np.where(own < 0.5, given if is_log else np.log(own), np.log(other))
            small = np.where(own < 0.5, own, other)
            x = self.textbook.inverse(small, log_small, (own < 0.5) == is_upper, *self.parameters)
        is_open = np.isnan(x) & ~is_unknown & ~is_none & (other > 0)
        x = np.where(is_open, self._least(reaches, is_open), x)
        if self.is_discrete:
            earlier = self._reach(x - 1, is_upper, is_log).astype(dtype)
            x = x - ((x > 0) & (earlier <= given if is_upper else earlier >= given))
            x = np.where(x.astype(dtype) < x, np.nextafter(x.astype(dtype), np.inf), x)
        none, whole = (self.highest, self.lowest) if is_upper else (self.lowest, self.highest)
        return np.select([is_unknown, is_none, other == 0], [np.nan, none, whole], x)

    def _reach(self, x: Array, is_upper: bool, is_log: bool) -> Array:
        """A count's tail, moved by its rounding error, as in kernels/families/quantile.h."""
        value = self.value(x, is_upper, is_log)
        step = self.value(x + 1, is_upper, is_log) - value
        own, other = (np.exp(value), -np.expm1(value)) if is_log else (value, 1 - value)
        if is_log:
            scale, depth = np.minimum(other / own, 1), -np.minimum(value, np.log(other))
        else:
            scale, depth = np.minimum(own, other), -np.log(np.minimum(own, other))
        error = _EPSILON * (scale * (32 + 16 * depth) + 2 * (x + 1) * np.abs(step))
        error += np.abs(np.spacing(value))  # SciPy rounds the larger tail on its own
        return np.asarray(value + np.clip(step / 4, -error, error))

    def _least(self, reaches: Callable[[Array], Any], is_open: Any) -> Array:
        """The least count, or positive number, that `reaches`."""
        between = _count_between if self.is_discrete else _number_between
        below, above = (
            np.full(is_open.shape, -float(self.is_discrete)),
            np.full(is_open.shape, np.inf),
        )
        while not self._cancellation.must_stop():
            middle = between(below, above)
            is_open = is_open & (below < middle) & (middle < above)
            if not is_open.any():
                break
            is_past = reaches(np.where(is_open, middle, np.nan))
            below = np.where(is_open & ~is_past, middle, below)
            above = np.where(is_open & is_past, middle, above)
        return above


def _count_between(below: Array, above: Array) -> Any:
    """Bisects: in the exponent while the bracket is wide, and by squaring until there is one."""
    start = below + 2
    inside = np.where(above > 4 * start, start**0.5 * above**0.5, below / 2 + above / 2)
    return np.floor(np.where(above < np.inf, inside, np.minimum(start**2, _LARGEST)))


def _number_between(below: Array, above: Array) -> Any:
    """Positive floats are in the order of their bits."""
    return ((np.abs(below).view(np.uint64) + above.view(np.uint64)) // np.uint64(2)).view(FLOAT64)


def probabilities(call: Call, cancellation: Cancellation) -> Outputs:
    x = call.inputs[0].astype(FLOAT64)
    tails = Tails(call.formula.textbook, call.inputs[1:], cancellation)
    if tails.is_discrete:
        x = np.ceil(x) - 1 if call.is_inclusive else np.floor(x)
    is_unknown = tails.is_unknown | np.isnan(x)
    value = np.where(is_unknown, np.nan, tails.value(x, call.is_upper, call.is_log))
    if call.weight is None:
        return Outputs(value, [], 0)

    log_tail = tails.value(x, call.is_upper, is_log=True)
    over = log_tail if call.is_log else 0
    own = tails.textbook.log_density
    log_density = own(x, *tails.parameters) if own else tails.log_density(x)
    density = np.exp(log_density - over) * (-1 if call.is_upper else 1)
    partials = []
    for position, factor in enumerate(tails.textbook.by_density(x, *tails.parameters), -1):
        partial = np.where((density == 0) | np.equal(factor, 0), 0, density * factor)
        if np.isnan(factor).any() and call.wants_gradient[position + 1]:
            # The smaller tail has the digits.
            is_upper = (log_tail < -np.log(2)) == call.is_upper
            small = np.exp(tails.value(x, is_upper, is_log=True) - over)
            derivative = small * tails.log_derivative_in(position, x, is_upper)
            derivative = np.where(
                small == 0, 0, np.where(is_upper == call.is_upper, derivative, -derivative)
            )
            partial = np.where(np.isnan(factor), derivative, partial)
        partials.append(partial * tails.exposure if position == 0 else partial)
    is_below, is_above = tails.is_beyond(x)
    is_flat = is_below | (np.isinf(x) if tails.is_discrete else is_above) | (log_tail == -np.inf)
    rules = [call.weight == 0, is_unknown, is_flat, np.isnan(call.weight)]
    terms = (np.where(partial == 0, 0, call.weight * partial) for partial in partials)
    return Outputs(value, [np.select(rules, [0, np.nan, 0, np.nan], each) for each in terms], 0)


def quantiles(call: Call, cancellation: Cancellation) -> Outputs:
    given = call.inputs[0].astype(FLOAT64)
    tails = Tails(call.formula.textbook, call.inputs[1:], cancellation)
    return Outputs(tails.quantile(given, call.is_upper, call.is_log, call.dtype), [], 0)
