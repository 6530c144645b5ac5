"""The binomial distribution, and logistic regression."""

import numpy as np

from probserve.distributions.common.distribution import (
    COUNT_COSTS,
    Distribution,
    Terms,
    TextbookTails,
    parameter,
    sample,
)
from probserve.distributions.common.fitting import Estimate, Fixed
from probserve.distributions.common.observations import Observations, Sample, once
from probserve.distributions.common.regression import Link, Regression
from probserve.distributions.common.special import is_count, over, sc
from probserve.estimation.outcomes import Status
from probserve.fields import TRIALS, UNIT_INTERVAL
from probserve.formulas import Formula
from probserve.tensors import Array


def _textbook(x: Array, p: Array, trials: Array) -> Terms:
    failures = trials - x
    ways = np.where(x * failures == 0, 0, -sc.betaln(x + 1, failures + 1) - np.log1p(trials))
    value = ways + sc.xlogy(x, p) + sc.xlog1py(failures, -p)
    return Terms(is_count(x) & (failures >= 0), value, (0, over(x, p) - over(failures, 1 - p)))


def _log_slope(x: Array, p: Array, trials: Array) -> Array:
    """Of the sf in p, over the trials. Unlike the density, it is not 0 at p = 1."""
    return np.where(x < trials, _textbook(x, p, trials - 1).log_density, -np.inf)


_TAILS = TextbookTails(
    ends=lambda p, trials: (np.where(p == 1, trials, 0), np.where(p == 0, 0, trials)),
    both=lambda x, p, trials: (sc.betaincc(x + 1, trials - x, p), sc.betainc(x + 1, trials - x, p)),
    by_density=lambda _, __, trials: (0, -trials),
    log_density=_log_slope,
)


def _estimate(data: Sample, _: Fixed) -> Estimate:
    p = data.mean
    is_certain = (p == 0) | (p == 1)
    error = np.where(is_certain, np.nan, np.sqrt(p * (1 - p) / (data.size * data.mean_exposure)))
    return Estimate({"p": p}, {"p": error}, Status.of(on_boundary=is_certain))


def _by_logit(x: Array, logit: Array, trials: Array) -> Terms:
    in_support, at_half, _ = _textbook(x, np.array(0.5), trials)
    powers = x * sc.log_expit(logit) + (trials - x) * sc.log_expit(-logit)
    score = x * sc.expit(-logit) - (trials - x) * sc.expit(logit)
    return Terms(in_support, at_half + trials * np.log(2) + powers, (0, score))


class _Logit(Link):
    mean = staticmethod(lambda predictor: sc.expit(predictor))
    limit, has_two_ends = 700, True

    def unit(self, data: Observations) -> Array:
        return np.ones(len(data.sample))


class _Regression(Regression):
    link, is_canonical = _Logit(), True
    own_formula, own_inputs = Formula("binomial_by_logit", "density", (), _by_logit), (TRIALS,)
    if_overdispersed = "Set information to robust."

    @classmethod
    def start(cls, data: Observations) -> Array:
        return np.asarray(np.log((data.sample + 0.5) / (data.exposed(1.0) - data.sample + 0.5)))

    @classmethod
    def sides(cls, data: Observations) -> Array:
        return np.asarray(
            np.subtract(data.sample == 0, data.sample == data.exposure, dtype=np.int8)
        )

    @classmethod
    def shows_dispersion(cls, data: Observations) -> Array:
        return np.asarray(np.max(np.asarray(data.exposure), 1) > 1)

    @once
    def expected(self) -> Array:
        """Trials times p (1 - p). Each step is in place, for the table may be long."""
        table: Array = np.cosh(self.clipped)
        table += 1
        np.divide(self.data.exposed(0.5), table, out=table)
        return table


BINOMIAL = Distribution(
    "binomial",
    sample("the counts from 0 to trials", 0, 1, 1),
    (parameter("p", "The probability of a success in each trial.", UNIT_INTERVAL, 0.3),),
    _textbook,
    _estimate,
    _TAILS,
    COUNT_COSTS,
    regression=_Regression,
    fit_passes=2,
    is_discrete=True,
    per=TRIALS,
    foreign_names={
        **dict.fromkeys(("n", "size", "total_count", "exposure"), "trials is the number of trials"),
        **dict.fromkeys(("prob", "probs"), "p is the probability of a success"),
        "loc": "there is no shift: subtract loc from the sample",
    },
)
