"""The largest errors against mpmath, beside SciPy's on the same points."""

import numpy as np

from benchmarks import peers
from benchmarks.timing import table
from probserve.distributions import DISTRIBUTIONS
from tests.support import accuracy, exact

POINTS = 400


@np.errstate(all="ignore")
def _worst_of_scipy(name: str, columns: list[np.ndarray]) -> str:
    if name == "dirichlet":  # it raises on samples that are within our tolerance of the simplex
        return ""
    found = []
    for value, point in zip(peers.SCIPY[name](*columns), np.column_stack(columns), strict=True):
        truth = accuracy.truths(name, tuple(point.tolist()))[True]
        found.append(exact.errors([value, *truth.values[1:]], truth, "float64")[0])
    return f"{max(found):.2g}"


def errors() -> str:
    rows = []
    for name in DISTRIBUTIONS:
        row = [name]
        for dtype, exponents in reversed(accuracy.PROMISED.items()):
            columns = accuracy.drawn_points(name, dtype, exponents, POINTS)
            found = accuracy.errors(name, columns, is_log=True)
            row += [f"{found[:, 0].max():.1f}", f"{found[:, 1:].max():.1f}"]
        rows.append([*row, _worst_of_scipy(name, columns)])
    outputs = [
        f"{dtype} {part}" for dtype in ("float32", "float64") for part in ("value", "gradient")
    ]
    return table(["log density", *outputs, "SciPy's value"], rows)
