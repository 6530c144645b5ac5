"""The same tables through CSV, Parquet, pandas, Polars, Arrow and Dask give the same results."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import probserve
from probserve import tables
from probserve.cli import app
from tests.tables.support import HOLDERS, LABELS, assert_same, computed, held_as, history

FRAME = history(240).assign(code=["+4420123", "12E3", "007"] * 80, serial=2**53 + np.arange(240))
FRAME.loc[::13, "latency"] = FRAME.loc[::11, "age"] = np.nan
FRAME.loc[::7, "plan"] = None
FRAME["offers"] = FRAME.visits + FRAME.host + 1
FRAME["has_ended"] = FRAME.visits > 0
GAMMAS = tables.fit("gamma", FRAME, sample="latency", groups=LABELS)
RATES = tables.fit("poisson", FRAME, sample="visits", exposure="hours", groups="plan")
SHARES = tables.fit("dirichlet", FRAME, sample=[*"abc"], groups="service")
TERMS = "visits ~ poly(age, 2) + plan * C(host) + offset(log(hours))"
CALLS = [
    ("pdf", "gamma", {"sample": "latency", "parameters": GAMMAS}),
    ("cdf", "normal", {"sample": "age", "mu": "a", "sigma": 2, "is_log": True}),
    ("sf", "poisson", {"sample": "visits", "parameters": RATES}),
    ("quantile", "gamma", {"probability": "a", "parameters": GAMMAS}),
    ("draw", "poisson", {"parameters": RATES, "size": 2, "seed": 3, "first": 5}),
    ("draw", "dirichlet", {"parameters": SHARES, "seed": 3}),
    ("loglik", "poisson", {"sample": "host", "parameters": RATES, "groups": ["plan"]}),
    ("fit", "gamma", {"sample": "latency", "weights": "hours"}),
    ("fit", "poisson", {"sample": "visits", "exposure": "hours", "groups": ["code", "plan"]}),
    ("fit", "poisson", {"sample": "visits", "groups": ["serial"]}),
    ("fit", "binomial", {"sample": "visits", "trials": "offers"}),
    ("fit", "weibull", {"sample": "latency", "observed": "has_ended", "groups": ["host"]}),
    (
        "loglik",
        "gamma",
        {"sample": "latency", "observed": "has_ended", "parameters": GAMMAS, "groups": LABELS},
    ),
    ("goodness", "poisson", {"sample": "visits", "exposure": "hours", "replicates": 19}),
    ("fit", "beta", {"sample": "a"}),
    ("fit", "weibull", {"sample": "latency"}),
    ("fit", "student_t", {"sample": "latency", "weights": "hours"}),
    ("fit", "generalized_extreme_value", {"sample": "latency"}),
    (
        "glm",
        "binomial",
        {
            "formula": "visits ~ age",
            "trials": "offers",
            "information": "robust",
            "groups": ["host"],
        },
    ),
    ("fit", "dirichlet", {"sample": [*"abc"], "groups": LABELS}),
    ("glm", "poisson", {"formula": TERMS, "groups": ["service"]}),
    ("glm", "gamma", {"formula": "latency ~ C(code) + scale(age)", "groups": ["host"]}),
]


@pytest.mark.grid
@pytest.mark.parametrize("kind", HOLDERS)
@pytest.mark.parametrize(
    ("name", "distribution", "inputs"), CALLS, ids=lambda v: v if isinstance(v, str) else ""
)
def test_each_operation(kind, name, distribution, inputs, tmp_path):
    function = getattr(tables, name)
    found = computed(function(distribution, held_as(kind, FRAME, tmp_path), **inputs))
    expected = function(distribution, FRAME, **inputs)
    order = [*inputs.get("groups", []), *["term"] * (name == "glm")] if kind == "dask" else ()
    assert_same(*(each.fillna({"plan": ""}) for each in (found, expected)), order)


def test_draws_are_the_librarys():
    frame = pd.DataFrame({"mu": [0, 100]}, index=[*"ab"])
    found = tables.draw("normal", frame, sigma=2, size=3, seed=1, first=10)
    assert (list(found), list(found.index)) == (["mu", "draw", "sample"], [*"aaabbb"])
    assert found.draw.tolist() == [10, 11, 12] * 2
    expected = probserve.draw("normal", mu=[0.0, 100], sigma=2, size=3, seed=1, first=10).sample
    assert found["sample"].tolist() == expected.ravel().tolist()
    assert tables.draw("normal", frame, mu=0, sigma=1)["sample"].is_unique
    assert not len(tables.draw("normal", frame, sigma=1, size=0))
    shares = tables.draw("dirichlet", FRAME, parameters=SHARES)
    assert_allclose(shares[["sample_a", "sample_b", "sample_c"]].sum(axis=1), 1)


def test_the_command_tells_a_seed_that_repeats_its_draws():
    line, table = "draw poisson - --size 50", "lam\n1000\n"
    first = CliRunner().invoke(app, line, input=table)
    again = CliRunner().invoke(app, f"{line} --seed {first.stderr.split()[1]}", input=table)
    assert (len(first.stdout.splitlines()), again.stdout, again.stderr) == (51, first.stdout, "")


def test_threads_change_no_fit(monkeypatch):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"g": random.integers(0, 3000, 700_000), "x": random.gamma(2, size=700_000)}
    )
    fits = []
    for threads in (1, 3):
        monkeypatch.setattr(probserve.library.default_engine(), "threads", threads)
        fits.append(tables.fit("gamma", frame, sample="x", groups="g"))
    pd.testing.assert_frame_equal(*fits, check_exact=True)
