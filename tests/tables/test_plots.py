"""What the plots draw is true of the data and of the fits."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from probserve.distributions.common.intervals import Ends
from probserve.library import default_engine
from probserve.tables.calls import task_of
from probserve.tables.plot.figure import figure
from probserve.tables.plot.shares import cells_of
from probserve.tables.sources.frames import table_of
from tests.support.partly_seen import partly_seen

INF, NAN = np.inf, np.nan


def drawn(inputs, **options):
    frame = pd.DataFrame({name: np.ravel(each) for name, each in inputs.items() if np.ndim(each)})
    words = {name: name if np.ndim(each) else each for name, each in inputs.items()}
    work = task_of("compare", "", {"replicates": 0} | words | options).prepare(table_of(frame))
    return figure(work, default_engine().run(work.job))


def bars(axes):
    """Their edges, and their areas as they are seen."""
    edges = np.array([*(bar.get_x() for bar in axes.patches), axes.patches[-1].get_bbox().x1])
    widths = np.diff(axes.xaxis.get_transform().transform(edges))
    return edges, widths * [bar.get_height() for bar in axes.patches]


def test_right_censored_shares_are_kaplan_and_meiers():
    inputs = partly_seen("weibull", "right", 80)
    x, seen = inputs["sample"].round(-1), inputs["observed"]
    cells = cells_of(Ends(x, np.where(seen, x, INF), x - INF, x + INF), np.ones(80))
    peer = stats.ecdf(stats.CensoredData.right_censored(x, ~seen)).cdf
    assert_allclose(cells.shares.cumsum()[:-1], peer.evaluate(cells.upper[:-1]))


def test_the_shares_of_units_inspected_once_are_near_the_isotonic_regression():
    lower, upper = partly_seen("normal", "inspected_once", 2000).values()
    times = np.fmin(lower, upper)
    ends = np.nan_to_num(lower, nan=-INF), np.nan_to_num(upper, nan=INF), times - INF, times + INF
    cells = cells_of(Ends(*ends), np.ones(2000))
    peer = optimize.isotonic_regression(np.isnan(lower)[times.argsort()]).x
    found = np.r_[0, cells.shares.cumsum()][cells.upper.searchsorted(np.sort(times), "right")]
    assert np.abs(found - peer).mean() < 0.01


@pytest.mark.parametrize(
    ("name", "kind", "peer"),
    [
        ("weibull", "right", stats.weibull_min(1.7, scale=400)),
        ("weibull", "one_day", stats.weibull_min(1.7, scale=400)),
        ("lognormal", "exact", stats.lognorm(1, scale=np.exp(3))),
        ("lognormal", "left", stats.lognorm(1, scale=np.exp(3))),
        ("gamma", "binned", stats.gamma(2.5, scale=10)),
        ("normal", "windows", stats.norm(50, 3)),
        ("student_t", "exact", stats.t(4, 10, 2)),
        ("negative_binomial", "deductible", stats.nbinom(2, 0.25)),
        ("poisson", "right", stats.poisson(4)),
        ("binomial", "exact", stats.binom(20, 0.3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bars_curves_and_quantiles_are_those_of_the_truth(name, kind, peer):
    inputs = partly_seen(name, kind, 8000)
    histogram, quantiles = drawn(inputs, distributions=name).axes
    low, high = peer.cdf(
        [np.min(inputs.get("truncated_below", -INF)), np.max(inputs.get("truncated_above", INF))]
    )
    edges, areas = bars(histogram)
    expected = np.diff(peer.cdf(edges)) / (high - low)
    assert np.abs((areas - expected).cumsum()).max() < 0.035
    hidden = [text.get_text() for text in histogram.get_legend().texts if "%" in text.get_text()]
    assert abs(areas.sum() + sum(float(each.split()[2][:-1]) for each in hidden) / 100 - 1) < 1e-3

    x, curve = histogram.lines[0].get_data()
    along = histogram.xaxis.get_transform().transform
    area = curve @ (np.diff(along(edges)) if len(x) == len(areas) else np.gradient(along(x)))
    assert abs(area - expected.sum()) < 0.03
    fitted, seen = quantiles.lines[0].get_data()
    assert np.median(np.abs(peer.cdf(fitted) - peer.cdf(seen))) < 0.02


def test_a_heavy_tail_is_not_a_hairline():
    x = 1 + np.random.default_rng(0).pareto(0.7, 2000)
    for sample, scale in (
        (x, "log"),
        (np.floor(x) - 1, "asinh"),
        (x * np.resize([1, -1], 2000), "linear"),
    ):
        histogram = drawn(
            {"sample": sample}, distributions="generalized_negative_binomial,student_t"
        ).axes[0]
        assert histogram.get_xscale() == scale
        assert np.count_nonzero(bars(histogram)[1] > 0.02) >= 5


def test_no_bar_splits_a_step_of_the_rounding():
    x = np.random.default_rng(0).normal(5, 1, 5000).round(1)
    edges, areas = bars(drawn({"sample": x}, distributions="normal").axes[0])
    assert_allclose((edges[:-1] * 10)[areas > 0.01] % 1, 0.5)


@pytest.mark.parametrize(
    "inputs",
    [
        {"sample": [NAN, INF]},
        {"sample": [2.5, 2.5]},
        {"sample": [0.0]},
        {"sample": [1.5, 2], "observed": [0, 0]},
        {"sample": [NAN, 1.5], "sample_upper": [1, NAN]},
        {"sample": [0.5, 1], "sample_upper": [3, 2]},
        {"sample": [1e-200, 1, 1e200], "weights": [1, 5, 1]},
        {"sample": [1.5, 2, 9], "truncated_below": [1, 1.7, 8], "truncated_above": [1.6, 3, 9]},
    ],
    ids=str,
)
def test_scant_data_still_get_a_picture(inputs):
    drawn(inputs, distributions="exponential,poisson").savefig(
        picture := io.BytesIO(), format="svg"
    )
    assert b"The best fits" in picture.getvalue()
