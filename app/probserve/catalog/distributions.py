"""The distributions. Each has a header of its name in kernels/distributions."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from probserve.catalog.inputs import FINITE, NONNEGATIVE, POSITIVE, PROBABILITY, Input


@dataclass(frozen=True)
class Distribution:
    name: str
    sample: Input
    parameters: tuple[Input, ...]
    has_components: bool = False  # the last axis of each input is one vector's components
    is_discrete: bool = False  # the samples are counts
    takes_exposure: bool = False  # its header then has a second struct, named Exposed...
    # What a fit costs, in evaluations of the data. 0 if engine/fits has no estimator for it.
    fit_passes: int = 0
    # What to tell a caller who uses another library's name for a parameter.
    foreign_names: Mapping[str, str] = field(default_factory=dict)


def simplex_tolerance(dtype: str) -> float:
    return 1e-2 if dtype == "float16" else 1e-5


def _sample(support: str, *example: float) -> Input:
    return Input("sample", f"Where to evaluate. The support is {support}.", example)


_COUNTS = _sample("the counts 0, 1, 2 and so on", 0, 2, 5)

_ALL = (
    Distribution(
        "uniform",
        _sample("low <= x <= high", 0.5, 1, 3),
        (
            Input("low", "The lower end.", (0,), FINITE),
            Input("high", "The upper end.", (4,), FINITE, exceeds="low"),
        ),
        fit_passes=2,
        foreign_names={"loc": "low is loc", "scale": "high is loc + scale"},
    ),
    Distribution(
        "normal",
        _sample("every finite x", -1, 0, 2),
        (
            Input("mu", "The mean.", (0,), FINITE),
            Input("sigma", "The standard deviation.", (1.5,), POSITIVE),
        ),
        fit_passes=4,
        foreign_names={
            **dict.fromkeys(("loc", "mean"), "mu is the mean"),
            **dict.fromkeys(("scale", "sd", "std"), "sigma is the standard deviation"),
        },
    ),
    Distribution(
        "gamma",
        _sample("x >= 0", 0.5, 1, 3),
        (
            Input("alpha", "The shape.", (2,), POSITIVE),
            Input("beta", "The rate, which is 1/scale.", (1.5,), POSITIVE),
        ),
        fit_passes=8,
        foreign_names={
            **dict.fromkeys(("scale", "theta"), "beta is 1/scale"),
            **dict.fromkeys(("a", "shape", "concentration"), "alpha is the shape"),
            "rate": "beta is the rate",
        },
    ),
    Distribution(
        "exponential",
        _sample("x >= 0", 0.5, 1, 3),
        (Input("lam", "The rate, which is 1/scale.", (1.5,), POSITIVE),),
        fit_passes=2,
        foreign_names={"scale": "lam is 1/scale", "rate": "lam is the rate"},
    ),
    Distribution(
        "poisson",
        _COUNTS,
        (Input("lam", "The mean.", (3,), NONNEGATIVE),),
        is_discrete=True,
        takes_exposure=True,
        fit_passes=2,
        foreign_names=dict.fromkeys(("mu", "rate", "mean"), "lam is the mean"),
    ),
    Distribution(
        "negative_binomial",
        _COUNTS,
        (
            Input("k", "The number of successes; need not be whole.", (3,), POSITIVE),
            Input("p", "The probability of a success.", (0.4,), PROBABILITY),
        ),
        is_discrete=True,
        fit_passes=32,
        foreign_names={
            **dict.fromkeys(("n", "size", "total_count"), "k is the number of successes"),
            "probs": "p is 1 - probs",
            "prob": "p is prob",
            "mu": "generalized_negative_binomial takes the mean",
        },
    ),
    Distribution(
        "generalized_negative_binomial",
        _COUNTS,
        (
            Input("mu", "The mean.", (3,), NONNEGATIVE),
            Input("alpha", "The dispersion: the variance is mu + alpha mu^2.", (0.5,), NONNEGATIVE),
        ),
        is_discrete=True,
        takes_exposure=True,
        fit_passes=32,
        foreign_names={name: f"alpha is 1/{name}" for name in ("k", "size", "phi", "theta")},
    ),
    Distribution(
        "dirichlet",
        _sample("x >= 0, summing to 1 along the last axis", 0.2, 0.3, 0.5),
        (Input("alpha", "The concentrations, along the last axis.", (2, 3, 4), POSITIVE),),
        has_components=True,
        fit_passes=4,
        foreign_names={"concentration": "alpha is the concentration"},
    ),
)

DISTRIBUTIONS = {distribution.name: distribution for distribution in _ALL}
