"""Where to look for the negative binomial's dispersion, in a fit and in a regression."""

import numpy as np

from probserve.distributions.common.fitting import Fixed, Start
from probserve.distributions.common.observations import Observations, Sample, once
from probserve.distributions.common.regression import CountRegression, Respond, ScaledRegression
from probserve.tensors import Array


def mean_and_dispersion(data: Sample, fixed: Fixed) -> Start:
    mu = fixed.get("mu", data.mean)
    largest = data.greatest(lambda part: part.exposed(mu))
    small = _negligible_alpha(largest)
    start = Start({"mu": mu}, () if data.has_exposure else ("mu",), {"alpha": small})
    if "alpha" in fixed:
        return start
    if "mu" in fixed:
        misfit = data.average(lambda part: _misfits(part, part.exposed(mu)))
        return start._replace(survey=("alpha", small, _beyond_every_peak(data, largest, misfit)))
    if not data.has_exposure:  # there is only one peak, so start at the moment estimate
        excess = data.average(lambda part: (part.sample - part.exposed(mu)) ** 2) - mu
        return start._replace(parameters={"mu": mu, "alpha": np.fmax(excess / mu**2, 0 * excess)})
    rate = data.greatest(lambda part: part.sample / part.exposed(1.0))
    high = _beyond_every_peak(data, largest / mu * rate, 0)
    return start._replace(survey=("alpha", small * (mu != 0), np.where(mu == 0, 0, high)))


def start_in_part(data: Sample, fixed: Fixed) -> Start:
    """From the moments of the values that stand in, and a dispersion that censoring may hide."""
    mu = fixed.get("mu", data.mean)
    excess = data.average(lambda part: (part.sample - part.exposed(mu)) ** 2 - part.exposed(mu))
    small = _negligible_alpha(data.greatest(lambda part: part.exposed(mu)))
    alpha = np.fmax(excess / data.average(lambda part: part.exposed(mu) ** 2), small)
    return Start({"mu": mu, "alpha": alpha}, units={"alpha": small})


def _negligible_alpha(largest_mean: Array) -> Array:
    """Up to here the likelihood is nearly a parabola in alpha."""
    return np.asarray(0.1 / (1 + largest_mean))


def _beyond_every_peak(data: Sample, largest_mean: Array, misfit: Array | float) -> Array:
    """An alpha from which the likelihood only falls. Not finite if no count is above 0.

    By ln alpha, an observation of mean m has a slope below ln(1 + alpha m) / alpha, less 1 if its
    count is positive. A fixed mean adds at most x / (alpha m), and `misfit` is the average x / m.
    The best mean adds 0 in all.
    """
    positive = data.average(lambda part: part.sample > 0)
    alpha = 1 / positive
    for _ in range(3):  # the logarithm settles at once, and the factor of 2 covers what is left
        alpha = 2 * (1 + np.logaddexp(0, np.log(alpha) + np.log(largest_mean)) + misfit) / positive
    return np.asarray(alpha)


def _misfits(data: Observations, means: Array) -> Array:
    return np.where(data.sample > 0, data.sample / means, 0)


class DispersedRegression(CountRegression, ScaledRegression):
    scale_name, is_canonical = "alpha", False

    @once
    def expected(self) -> Array:
        return np.asarray(1 / (1 / self.means + self.scale))

    def scales_to_survey(self) -> tuple[Array, Array]:
        data, means = self.data, np.where(self.data.weights > 0, self.means, self.data.sample)
        largest = np.maximum(means, data.sample).max(1)
        # A vast misfit is gone once the means are refitted.
        misfit = np.minimum(data.average(lambda part: _misfits(part, means)), 1e3)
        return _negligible_alpha(means.max(1)), _beyond_every_peak(data, largest, misfit)

    def growth(self, shift: Array, respond: Respond) -> tuple[Array, Array]:
        """The score's own second derivative says how `shift` changes."""
        alpha, m, p = self.scale, self.expected, self.expected / self.means
        growth = p * shift - m
        score_change = self.mixed - self.observed * shift
        observed_change = self.observed * growth + m * (self.score + alpha * score_change)
        acceleration = respond(self.mixed * growth - m * score_change - observed_change * shift)
        return growth, p * (acceleration - m * (1 + alpha * shift) * shift) - m * growth
