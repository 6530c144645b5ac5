"""Shapes that can and cannot be read in two ways, for both frameworks' tests."""

import contextlib
import re
import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.testing import assert_allclose

from probserve.autograd import two_readings


@contextlib.contextmanager
def warnings_of_two_readings():
    """Those of a new process."""
    two_readings._given.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", ".*leading or the trailing axes")
        yield caught


@dataclass(frozen=True)
class Readings:
    function: str
    subject: str
    shapes: dict
    trailing: dict = field(default_factory=dict)  # how NumPy would take each ambiguous input
    others: dict = field(default_factory=dict)

    def check(self, module, convert):
        """The advice in the warning must give each reading, and no warning."""
        random = np.random.default_rng(0)
        arrays = {name: random.uniform(1, 2, shape) for name, shape in self.shapes.items()}
        if self.subject == "dirichlet":
            arrays["sample"] /= arrays["sample"].sum(-1, keepdims=True)

        def call(arrays):
            given = {name: convert(each) for name, each in arrays.items()}
            with warnings_of_two_readings() as caught:
                value = getattr(module, self.function)(self.subject, **given, **self.others)
            return np.asarray(value), caught

        value, caught = call(arrays)
        assert [each.filename for each in caught] == [__file__] * bool(self.trailing)
        if not self.trailing:
            return
        as_numpy = {name: arrays[name].reshape(shape) for name, shape in self.trailing.items()}
        advice = re.findall(r"pass (.*?\])\.", str(caught[0].message))
        for text, expected in zip(advice, (value, call(arrays | as_numpy)[0]), strict=True):
            indexed = {
                each.partition("[")[0]: eval(each, dict(arrays)) for each in text.split(" and ")
            }
            got, caught = call(arrays | indexed)
            assert not caught
            assert_allclose(got, expected, rtol=1e-13, strict=True)


def _normal(function, sample, mu, sigma=(), trailing=None, **others):
    shapes = {"sample": sample, "mu": mu, "sigma": sigma}
    return Readings(function, "normal", shapes, trailing or {}, others)


def _dirichlet(function, sample, alpha, trailing=None):
    return Readings(function, "dirichlet", {"sample": sample, "alpha": alpha}, trailing or {})


READINGS = {
    "square": _normal("pdf", (4, 4), (4,), trailing={"mu": (1, 4)}),
    "both parameters": _normal("cdf", (4, 4), (4,), (4,), {"mu": (1, 4), "sigma": (1, 4)}),
    "one row": _normal("sf", (1, 4), (4,), trailing={"mu": (1, 4)}),
    "three axes": _normal("pdf", (4, 3, 4), (4,), trailing={"mu": (1, 1, 4)}),
    "two of three axes": _normal("pdf", (4, 4, 4), (4, 4), trailing={"mu": (1, 4, 4)}),
    "a shorter sample": _normal("pdf", (4,), (4, 1), trailing={"sample": (1, 4)}),
    "a table of sums": _normal("loglik", (4, 4, 3), (4,), trailing={"mu": (1, 4)}),
    "a table of vectors": _dirichlet("pdf", (4, 4, 3), (4, 3), {"alpha": (1, 4, 3)}),
    # These have one reading.
    "oblong": _normal("pdf", (4, 3), (4,)),
    "one row under many sets": _normal("pdf", (1, 3), (4,)),
    "full rank": _normal("pdf", (4, 4), (4, 1), (1, 4)),
    "one value": _normal("pdf", (4, 4), (1,)),
    "groups": _normal("pdf", (4,), (4,), groups=[3, 2, 1, 0]),
    "a sum for each row": _normal("loglik", (4, 4), (4,)),
    "one alpha": _dirichlet("pdf", (4, 4), (4,)),
    "a sum of vectors for each row": _dirichlet("loglik", (4, 4, 4), (4, 4)),
    "operands": Readings("elementwise", "add", {"lhs": (4, 4), "rhs": (4,)}),
}
