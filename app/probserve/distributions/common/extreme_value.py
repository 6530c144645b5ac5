"""What the generalized Pareto and extreme-value distributions share: see extreme_value.h."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from probserve.distributions.common.distribution import Terms, parameter
from probserve.distributions.common.fitting import Estimate, Fixed, Likelihood
from probserve.distributions.common.local_maxima import CLIMB_TOLERANCE, LEAST_SCALE, Landscape
from probserve.distributions.common.special import expm1_over, log1p_over
from probserve.estimation.coordinates import Coordinates, maximise_within
from probserve.estimation.matrices import times
from probserve.estimation.newton import GivesUp, Maximum
from probserve.estimation.objective import Derivatives
from probserve.fields import FINITE, POSITIVE
from probserve.formulas import Formula
from probserve.tensors import Array

SIGMA = parameter("sigma", "The scale.", POSITIVE, 1.5)
XI = parameter(
    "xi", "The shape: above 0 the tail is heavy, and below 0 it ends.", FINITE, 0.25, unit=1
)
WIDEST = {"sigma": 1e300, "xi": 0}
_OTHER_SHAPES = (-0.92, -0.4, 0.5, 1.6, 0)  # to start from
_HIGH_VARIATE = 5  # a start puts no observation beyond it, where the tail ends
_LEAST_ROOM = 1e-7  # of sigma, at an end of the data; any nearer, and rounding hides the way


def reduced(x: Array, mu: Array, sigma: Array, xi: Array) -> tuple[Any, Any, Any]:
    """The reduced variate, its derivative in xi, and sigma (1 + xi z)."""
    room = sigma + xi * (x - mu)
    return *log1p_over((x - mu) / sigma, xi, room / sigma), room


def textbook(x: Array, mu: Array, sigma: Array, xi: Array, hazard: Callable[..., Any]) -> Terms:
    """-ln sigma - (1 + xi) y - hazard(y), where the hazard is 0 or e^-y."""
    y, by_xi, room = reduced(x, mu, sigma, xi)
    fall = 1 + xi - hazard(y)
    value = np.where(xi == -1, 0, -(1 + xi) * y) - np.log(sigma) - hazard(y)
    by_mu = np.where((room == 0) & (xi == -1), -hazard(0.0) / sigma, fall / room)
    by_xi = np.where(room == 0, -np.inf, -y - fall * by_xi)
    partials = -by_mu, by_mu, (by_mu * (x - mu) - 1) / sigma, by_xi
    return Terms(room >= 0, np.where(y == -np.inf, y, value), partials)


def by_density(x: Array, mu: Array, sigma: Array, xi: Array) -> tuple[Any, ...]:
    _, by_xi, room = reduced(x, mu, sigma, xi)
    return 1, -1, (mu - x) / sigma, by_xi * room


def starts(fixed: Fixed, guess: Array, at: Callable[[Array], Fixed]) -> list[Fixed]:
    """The first three are around a guess at xi. `at` gives the other parameters for a shape."""
    guess = np.nan_to_num(guess, posinf=0).clip(-0.5, 6) * ("sigma" not in fixed)
    near = guess, np.maximum(guess - 0.7, -0.8), guess + 1
    shapes = [fixed["xi"]] if "xi" in fixed else [*near, *map(np.array, _OTHER_SHAPES)]
    return [{**at(xi), "xi": xi} for xi in shapes]


def reach_above(xi: Array) -> Any:
    """The greatest z that a start may give to an observation."""
    return np.where(xi < 0, expm1_over(_HIGH_VARIATE, xi), np.inf)


class Span(NamedTuple):
    """From the least to the greatest observation. The support must have room at both."""

    least: Array
    greatest: Array

    def landscape(self, formula: Formula, fixed: Fixed, spread: Array, end: Fixed) -> Landscape:
        """`end` has the best location and sigma at xi = -1, below which there is no bound."""

        def gives_up(values: Array, rows: Array) -> Array:
            mu, sigma, xi = values.T
            below, above = (sigma + xi * (each[rows] - mu) < _LEAST_ROOM * sigma for each in self)
            is_past = (xi <= -1) & (above | (xi < -2) | ("xi" in fixed))
            return np.asarray(is_past | below | (sigma < LEAST_SCALE * spread[rows]))

        def climb(likelihood: Likelihood, gives_up: GivesUp) -> Maximum:
            if likelihood.data.is_partial:  # which may rise on past -1 with no end near the data
                return likelihood.maximum(
                    gives_up=lambda at, rows: gives_up(at, rows) | (at[:, 2] < -1)
                )
            if fixed.keys() & {"sigma", "xi"}:  # a rough last step could leave the support
                return likelihood.maximum(gives_up=gives_up)
            return self._climb(likelihood, gives_up)

        boundary = Estimate({**end, "xi": np.where(fixed.get("xi", -1) == -1, -1, np.nan)}, {})
        location = formula.inputs[1].name
        return Landscape(formula, location, boundary, lambda at: at[:, 2] <= -1, gives_up, climb)

    def _climb(self, likelihood: Likelihood, gives_up: GivesUp) -> Maximum:
        """With the room at the two ends in place of sigma and xi, no step leaves the support."""
        width, free = self.greatest - self.least, likelihood.free

        def parameters(values: Array, rows: Array) -> Array:
            mu = values[:, 0] if 0 in free else likelihood.values[rows, 0]
            xi = (values[:, -1] - values[:, -2]) / width[rows]
            return np.column_stack([mu, values[:, -2] + xi * (mu - self.least[rows]), xi])

        def objective(values: Array, rows: Array, units: Array) -> Derivatives:
            mu, sigma, xi = (own := parameters(values, rows)).T
            own_units = np.column_stack([sigma, sigma, np.ones(len(rows))])
            at = likelihood(own[:, free], rows, own_units[:, free])
            slopes = np.zeros((len(rows), 3, 3))  # of mu and sigma over sigma, and of xi
            slopes[:, 0, 0] = units[:, 0] / sigma * (0 in free)
            slopes[:, 2, 1:] = units[:, -2:] * (-1, 1) / width[rows, None]
            slopes[:, 1] = slopes[:, 2] * ((mu - self.least[rows]) / sigma)[:, None]
            slopes[:, 1, 0] = xi * slopes[:, 0, 0]
            slopes[:, 1, 1] += units[:, -2] / sigma
            # Only sigma is not linear in the three: it has the product of mu and xi.
            bend = (at.gradient[:, -2, None] * slopes[:, 0])[..., None] * slopes[:, None, 2]
            slopes, bend = (each[:, free[0] :, free[0] :] for each in (slopes, bend + bend.mT))
            hessian = slopes.mT @ at.hessian @ slopes + bend
            return Derivatives(at.value, times(slopes.mT, at.gradient), hessian)

        mu, sigma, xi = likelihood.values.T
        start = np.column_stack([mu, *(sigma + xi * (end - mu) for end in self)])
        start[~(start[:, 1:] > 0).all(1)] = np.nan
        domains = [FINITE, POSITIVE, POSITIVE][free[0] :]
        found = maximise_within(
            objective,
            Coordinates.of(domains, start[:, free], likelihood.units[:, free]),
            tolerance=CLIMB_TOLERANCE,
            gives_up=lambda values, rows: gives_up(parameters(values, rows), rows),
        )
        return found._replace(point=parameters(found.point, np.arange(len(width))))
