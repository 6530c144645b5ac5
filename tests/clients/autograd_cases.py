"""The calls that both frameworks' tests differentiate and map, on NumPy's arrays."""

import itertools
from dataclasses import dataclass, field

import numpy as np

import probserve
from probserve.distributions import DISTRIBUTIONS
from probserve.fields import EXPOSURE


@dataclass(frozen=True)
class Case:
    function: str
    subject: str
    moving: dict  # the inputs to differentiate in
    fixed: dict  # the other arrays
    options: dict = field(default_factory=dict)

    def on(self, module, client=None, convert=None):
        """A function of the moving inputs, by position."""
        fixed = (
            {name: convert(each) for name, each in self.fixed.items()} if convert else self.fixed
        )
        function = getattr(module, self.function)
        return lambda *moving: function(
            self.subject,
            **dict(zip(self.moving, moving, strict=True)),
            **fixed,
            **self.options,
            client=client,
        )

    def expected(self):
        result = getattr(probserve, self.function)(
            self.subject, **self.moving, **self.fixed, **self.options
        )
        return next(each for each in vars(result).values() if isinstance(each, np.ndarray))

    def moving_sample(self):
        if DISTRIBUTIONS[self.subject].is_discrete:
            return self
        fixed = dict(self.fixed)
        moving = {"sample": fixed.pop("sample"), **self.moving}
        return Case(self.function, self.subject, moving, fixed, self.options)

    def batches(self):
        """For each subset of the arrays, its names and two members that differ in only those."""
        arrays = self.moving | self.fixed
        for count in range(1, len(arrays) + 1):
            for names in itertools.combinations(arrays, count):
                yield names, [arrays, arrays | {name: _other(name, arrays[name]) for name in names}]


def _other(name, array):
    if name == "trials":
        return array + 1
    return np.roll(array, 1, -1) if name in ("sample", "groups", "observed") else array * 0.9


def example(name):
    """A sample of two rows, the first parameter one a row, and any other shared by the rows."""
    distribution = DISTRIBUTIONS[name]
    row = np.array(distribution.sample.example[:3], float)
    sample = np.stack([row, row[[1, 1, 0]] if not distribution.has_components else row[::-1]])
    if distribution.has_components:
        sample = np.stack([sample, np.roll(sample, 1, -1)])
    first, *others = (np.squeeze(each.example).astype(float) for each in distribution.parameters)
    values = [np.stack([first, first * 0.9 - 0.05]), *others]
    return sample, dict(zip((each.name for each in distribution.parameters), values, strict=True))


def layouts(function, name, **options):
    """Each way for parameters to meet a sample, by name."""
    sample, by_row = example(name)
    shared = {key: np.array(value[0]) if value.ndim else value for key, value in by_row.items()}
    rows, flat = sample.shape[:2], sample.reshape(-1, *sample.shape[2:])
    extras = {"weights": np.linspace(0, 2, len(flat))} if function == "loglik" else {}
    if DISTRIBUTIONS[name].per is EXPOSURE:
        extras["exposure"] = np.linspace(0.5, 2, len(flat))
    if name == "binomial":
        extras["trials"] = 1.0 + np.arange(len(flat))
    by_observation = {key: each.reshape(rows) for key, each in extras.items()}
    grouped = {"sample": flat, "groups": np.arange(len(flat)) % 3 % 2, **extras}
    count = {"num_groups": 2}
    return {
        key: Case(function, name, moving, fixed, options | more)
        for key, moving, fixed, more in (
            ("rows", by_row, {"sample": sample, **by_observation}, {}),
            ("shared", shared, {"sample": sample}, {}),
            ("stretched", by_row, {"sample": sample[:1]}, {}),
            ("groups", by_row, grouped, {}),
            ("shared by groups", shared, grouped, count),
        )
    }


def operator(name):
    return Case(
        "elementwise", name, {"lhs": np.array([[0.7], [2.9]]), "rhs": np.array([0.4, 1.3, 3.1])}, {}
    )


WITH_TAILS = [name for name, each in DISTRIBUTIONS.items() if each.tails]

# Every role of an input, and every way of batching a call.
MAPPED = {
    "loglik": layouts("loglik", "generalized_negative_binomial")["rows"],
    "loglik, shared": layouts("loglik", "gamma")["shared"],
    "loglik, groups": layouts("loglik", "poisson")["groups"],
    "loglik, partly seen": Case(
        "loglik",
        "weibull",
        {"shape": np.array([1.5, 2]), "scale": np.array(3.0)},
        {"sample": np.array([[1.0, 2, 4], [3, 1, 5]]), "observed": np.array([[1.0, 0, 0]])},
        {"truncated_below": 0.5},
    ),
    "loglik, vectors": layouts("loglik", "dirichlet")["rows"],
    "log density": layouts("pdf", "poisson", is_log=True)["rows"],
    "log density, groups": layouts("pdf", "gamma", is_log=True)["groups"],
    "log density, vectors": layouts("pdf", "dirichlet", is_log=True)["shared"],
    "log density, sample": layouts("pdf", "normal", is_log=True)["stretched"].moving_sample(),
    "log density, one trial": layouts("pdf", "binomial", is_log=True)["stretched"],
    "log density, trials by row": Case(
        "pdf",
        "binomial",
        {"p": np.array([0.3, 0.6])},
        {"sample": np.array([[0.0, 2], [3, 1]]), "trials": np.array([3.0, 7])},
        {"is_log": True},
    ),
    "sf": layouts("sf", "normal")["stretched"].moving_sample(),
    "elementwise": operator("power"),
}

# Each has first derivatives, and no second ones.
ONCE = {
    "density": layouts("pdf", "gamma")["rows"],
    "unchecked": layouts("pdf", "gamma", is_log=True, check_support=False)["rows"],
    "cdf": layouts("cdf", "gamma", is_log=True)["rows"],
    "sf": layouts("sf", "gamma")["rows"],
    "elementwise": operator("power"),
}
