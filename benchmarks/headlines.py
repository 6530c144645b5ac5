"""The README's figures, taken from the tables in the docs."""

import re

from benchmarks import pages
from benchmarks.timing import table

_SKEWED = r"(gamma|poisson|\w*negative_binomial)"
_BEST = "the best of SciPy, PyTorch and JAX"
# By job and peer: the table, a pattern for its rows, and the column.
_HEADLINES = {
    ("a binary call over HTTP", "`scipy.stats` in process"): ("serving.binary", "", "SciPy"),
    ("a JSON call", "plain FastAPI with SciPy"): ("serving.large_json", "", "plain"),
    ("densities of gamma and counts", _BEST): ("densities.values", f"{_SKEWED} . float64", "best"),
    ("the same, with parameters for each sample", _BEST): ("densities.layouts", _SKEWED, "one set"),
    ("their `cdf`, likewise", _BEST): ("tails.each_sample", _SKEWED, "`cdf`"),
    ("uniform, normal and exponential, which only move memory", "jitted JAX"): (
        "densities.values",
        "(uniform|normal|exponential) . float64",
        "best",
    ),
    ("a regression for each gene", "glmGamPoi"): ("regressions.against_peers", ".*genes", "ratio"),
    ("1,000 censored Weibull fits", "SciPy"): ("fits.censored_and_tested", ".*Weibull", "ratio"),
    ("a model's value and gradient", "jitted JAX"): ("models.against_peers", "value", "ratio"),
    ("a posterior's effective draws", "compiled NumPyro"): (
        "posteriors.against_numpyro",
        ".*compiled",
        "ratio",
    ),
}


def _span(name: str, rows: str, column: str) -> str:
    head, _, *lines = (line.strip("| ") for line in pages.read(name).splitlines())
    place = next(i for i, title in enumerate(head.split("|")) if column in title)
    cells = [line.split("|")[place] for line in lines if re.match(rows, line)]
    ratios = sorted(re.findall(r"([\d.]+)x", " ".join(cells)), key=float)
    return " to ".join(dict.fromkeys([ratios[0], ratios[-1]]))


def speed() -> str:
    rows = ([*names, _span(*source)] for names, source in _HEADLINES.items())
    return table(["job", "against", "times as fast"], rows)
