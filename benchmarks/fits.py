"""Many small fits in one call, beside a loop over SciPy."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, stats

import probserve
from benchmarks import workloads
from benchmarks.timing import best_times, figure, ratio, table

NAME = "generalized_negative_binomial"
GENES_IN_THE_LOOP = 200
ROWS_IN_THE_LOOP = 40
# SciPy's distribution, and what it must hold fixed to fit the same parameters.
_SCIPY_FITS = {
    "weibull": (stats.weibull_min, {"floc": 0}),
    "beta": (stats.beta, {"floc": 0, "fscale": 1}),
    "student_t": (stats.t, {}),
    "generalized_extreme_value": (stats.genextreme, {}),
}


def gene_counts() -> tuple[str, np.ndarray]:
    """GENE_COUNTS may name a CSV file with a row a gene, after a column of names."""
    if path := os.environ.get("GENE_COUNTS"):
        return Path(path).stem, pd.read_csv(path, index_col=0).to_numpy(float)
    rng = np.random.default_rng(0)
    mean, k = 10 ** rng.uniform(-1, 4, (15_000, 1)), 10 ** rng.uniform(0, 2, (15_000, 1))
    return "simulated", rng.negative_binomial(k, k / (k + mean), (15_000, 7)).astype(float)


@np.errstate(all="ignore")
def _maximum_with_scipy(counts: np.ndarray) -> float:
    def loss(logarithms: np.ndarray) -> float:
        mu, alpha = np.exp(logarithms)
        return -stats.nbinom.logpmf(counts, 1 / alpha, 1 / (1 + mu * alpha)).sum()

    start, bounds = [np.log(counts.mean() + 1e-8), -2], [(-20, 20), (-12, 8)]
    return -optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds).fun


def genes() -> str:
    source, counts = gene_counts()
    some = counts[np.linspace(0, len(counts) - 1, GENES_IN_THE_LOOP, dtype=int)]
    contenders = {
        "probserve": lambda: probserve.fit(NAME, counts),
        "SciPy": lambda: [_maximum_with_scipy(gene) for gene in some],
    }
    assert (probserve.fit(NAME, some).loglik >= np.array(contenders["SciPy"]()) - 1e-6).all()
    ours, theirs = best_times(contenders).values()
    each = (ours / len(counts), theirs / len(some))
    cells = [f"{source}, {len(counts):,} x {counts.shape[1]}", figure(ours)]
    cells += [*(figure(1e3 * time) for time in each), ratio(each[1] / each[0])]
    head = ["counts", "all genes, ms", "a gene, us", "scipy.optimize, us", "ratio"]
    return table(head, [cells])


@np.errstate(all="ignore")
def _loop_over_scipy(name: str, rows: Iterable[object]) -> list[tuple[float, ...]]:
    peer, held = _SCIPY_FITS[name]
    return [peer.fit(row, **held) for row in rows]


def censored_and_tested() -> str:
    rng = np.random.default_rng(0)
    lives, ages = 1000 * rng.weibull(1.5, (1000, 200)), rng.uniform(0, 2000, (1000, 200))
    hours, failed, sample = np.minimum(lives, ages), lives <= ages, rng.gamma(3, 2, 500)
    some = zip(hours[:ROWS_IN_THE_LOOP], ~failed[:ROWS_IN_THE_LOOP], strict=True)
    fleets = [stats.CensoredData.right_censored(*each) for each in some]
    test = partial(stats.goodness_of_fit, stats.gamma, known_params={"loc": 0}, n_mc_samples=999)
    calls = {
        "fit": partial(probserve.fit, "weibull", hours, observed=failed),
        "SciPy's fit": partial(_loop_over_scipy, "weibull", fleets),
        "goodness": partial(probserve.goodness, "gamma", sample),
        "SciPy's test": partial(test, sample, rng=0),
    }
    shapes = calls["fit"]().parameters["shape"][:ROWS_IN_THE_LOOP]
    assert np.allclose(shapes, np.array(calls["SciPy's fit"]())[:, 0], rtol=1e-3)
    assert np.isclose(calls["goodness"]().anderson_darling, calls["SciPy's test"]().statistic)
    fits, loop, ours, theirs = best_times(calls).values()
    times = {
        "1,000 Weibull fits of 200, 44% censored": (fits, loop * len(hours) / len(fleets)),
        "a test of a gamma fit of 500, with 999 replicates": (ours, theirs),
    }
    rows = ([job, *map(figure, both), ratio(both[1] / both[0])] for job, both in times.items())
    return table(["job", "probserve, ms", "SciPy, ms", "ratio"], rows)


def shapes() -> str:
    rows = []
    for name, (peer, _) in _SCIPY_FITS.items():
        sample = workloads.draw(name, "float64", samples=200)["sample"]
        some = sample[:ROWS_IN_THE_LOOP]
        found = zip(some, _loop_over_scipy(name, some), strict=True)
        heights = np.array([peer.logpdf(row, *estimates).sum() for row, estimates in found])
        assert (probserve.fit(name, some).loglik >= heights - 1e-6).all()
        calls = partial(probserve.fit, name, sample), partial(_loop_over_scipy, name, some)
        ours, loop = best_times(dict(zip(("probserve", "SciPy"), calls, strict=True))).values()
        theirs = loop * len(sample) / len(some)
        rows.append([name, figure(ours), figure(theirs), ratio(theirs / ours)])
    return table(["1,000 fits of 200", "probserve, ms", "SciPy's `fit`, ms", "ratio"], rows)
