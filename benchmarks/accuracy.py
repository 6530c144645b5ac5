"""The largest errors against mpmath, beside SciPy's on the same points."""

import numpy as np

import probserve
from benchmarks import peers
from benchmarks.tails import of_stats
from benchmarks.timing import table
from probserve.distributions import DISTRIBUTIONS
from tests.support import accuracy, exact
from tests.support.distributions import input_names
from tests.support.hessians import beside_the_truth
from tests.support.tails import NAMES, points, truth

POINTS = 400


@np.errstate(all="ignore")
def _worst_of_scipy(name: str, columns: list[np.ndarray]) -> str:
    # Its Dirichlet raises on samples that are within our tolerance of the simplex.
    if name == "dirichlet" or name not in peers.SCIPY:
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


def tails() -> str:
    eps, tiny, rows = 2.0**-52, 2.0**-1022, []
    for name in NAMES:
        columns = points(name, 200)
        inputs = dict(zip(input_names(name), columns, strict=True))
        worst, is_scipy_wrong = np.zeros(2), np.zeros(columns.shape[1], bool)
        for function, method in ((probserve.cdf, "logcdf"), (probserve.sf, "logsf")):
            logs, plain, _, moved = truth(name, columns, function is probserve.sf)
            got = [function(name, **inputs, is_log=each).probability for each in (False, True)]
            units = eps * np.array([plain * (1 + moved), np.abs(logs) + moved]) + tiny
            worst = np.maximum(worst, (np.abs(np.subtract(got, [plain, logs])) / units).max(1))
            with np.errstate(all="ignore"):
                theirs = of_stats(method)[name](*columns)
            is_scipy_wrong |= ~np.isclose(theirs, logs, 1e-6, tiny)
        wrong = f"{is_scipy_wrong.sum()} of {is_scipy_wrong.size}"
        rows.append([name, *(f"{each:.1f}" for each in worst), wrong])
    return table(["float64", "probability", "logarithm", "SciPy is wrong at"], rows)


def hessians() -> str:
    rows = []
    for name in DISTRIBUTIONS:
        columns = accuracy.drawn_points(name, "float64", accuracy.PROMISED["float64"], 3 * POINTS)
        found = [
            np.max(np.abs(got - wanted) / np.maximum(np.abs(wanted), 2.0**-1022))
            for _, got, wanted in beside_the_truth(name, columns)
        ]
        rows.append([name, f"{np.max(found):.1e}"])
    return table(["Hessian", "largest relative error"], rows)
