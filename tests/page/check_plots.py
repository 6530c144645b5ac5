"""What the explorer draws, read back from the picture by its own labels."""

import json
import re
from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import stats

import probserve
from probserve.distributions import DISTRIBUTIONS
from tests.page.support import PHONE, SCREENSHOTS, box, enter, notes, points_of, readouts, settled

COUNTS = "generalized_negative_binomial"
_BOXES = """svg => [svg, ...svg.querySelectorAll("text, .marked")].map(
    each => each.getBoundingClientRect().toJSON())"""


def plotted(page):
    """The x and y of each point of the first curve."""
    svg = page.locator("svg").first
    return points_of(svg, svg.locator(".curve"))


def sweep():
    """Each case with its mode, and its distribution in SciPy."""
    for low, width in ((2024, 1), (100, 0.5), (-1e9, 1e-3), (0, 1e-200), (-3e200, 7e200)):
        high = low + width
        yield "uniform", {"low": low, "high": high}, low, stats.uniform(low, high - low)
    for mu, sigma in ((-5000, 1e-3), (0, 1e-100), (1e12, 7), (3, 1e100)):
        yield "normal", {"mu": mu, "sigma": sigma}, mu, stats.norm(mu, sigma)
    for lam in (1e-6, 0.37, 1e9):
        yield "exponential", {"lam": lam}, 0, stats.expon(scale=1 / lam)
    for alpha in (1, 1.0001, 1.02, 1.3, 40, 1e8):
        for beta in (1e-4, 3e5):
            peer = stats.gamma(alpha, scale=1 / beta)
            yield "gamma", {"alpha": alpha, "beta": beta}, (alpha - 1) / beta, peer
    for lam in (1e-9, 0.9, 37.5, 1e6, 1e10):
        yield "poisson", {"lam": lam}, int(lam), stats.poisson(lam)
    for k in (1e-4, 0.2, 1, 1.01, 3, 5000):
        for p in (1e-7, 0.01, 0.9):
            mode = int(max(k - 1, 0) * (1 - p) / p)
            yield "negative_binomial", {"k": k, "p": p}, mode, stats.nbinom(k, p)
    for mu, alpha in ((500, 5), (1e7, 1.5), (1e7, 0.99), (40, 1e-3)):
        peer = stats.nbinom(1 / alpha, 1 / (1 + mu * alpha))
        yield COUNTS, {"mu": mu, "alpha": alpha}, int(mu * max(1 - alpha, 0)), peer
    yield "lognormal", {"mu": 9, "sigma": 0.5}, np.exp(8.75), stats.lognorm(0.5, 0, np.exp(9))
    yield "binomial", {"p": 0.03, "trials": 5000}, 150, stats.binom(5000, 0.03)
    yield "weibull", {"shape": 2, "scale": 80}, 80 / 2**0.5, stats.weibull_min(2, 0, 80)
    yield "beta", {"alpha": 31, "beta": 971}, 0.03, stats.beta(31, 971)
    yield "lognormal", {"mu": 0, "sigma": 2}, np.exp(-4), stats.lognorm(2)
    for df in (0.3, 1, 3):
        yield "student_t", {"df": df, "mu": 7, "sigma": 0.1}, 7, stats.t(df, 7, 0.1)
    for xi in (-0.5, 0.3, 2):
        given = {"sigma": 2, "xi": xi}
        yield "generalized_pareto", {"low": 10, **given}, 10, stats.genpareto(xi, 10, 2)
        mode = 10 + 2 * ((1 + xi) ** -xi - 1) / xi
        yield "generalized_extreme_value", {"mu": 10, **given}, mode, stats.genextreme(-xi, 10, 2)


@pytest.mark.parametrize(
    ("name", "parameters", "mode", "peer"),
    [
        pytest.param(
            *case,
            id=f"{case[0]}-{list(case[1].values())}",
            marks=pytest.mark.exhaustive if place % 7 else (),
        )
        for place, case in enumerate(sweep())
    ],
)
def test_the_peak_is_the_true_one_and_the_axis_fits_the_mass(
    explorer, name, parameters, mode, peer
):
    xs, ys = plotted(enter(explorer, name, **parameters))
    density = peer.pmf if DISTRIBUTIONS[name].is_discrete else peer.pdf
    assert ys.max() == pytest.approx(density(mode), rel=0.005, abs=0)
    width = xs[-1] - xs[0]
    assert np.abs(xs[ys == ys.max()] - mode).min() <= width / 100
    least, most = peer.ppf([0.002, 0.998])
    if not xs[0] <= least <= most <= xs[-1]:  # a heavy tail
        off = peer.cdf(xs[0]) + peer.sf(xs[-1])
        said = re.findall(r"About (\d+)% of the probability is off", " ".join(notes(explorer)))
        assert off < 0.2  # the deciles are in view
        assert off == pytest.approx(sum(map(int, said)) / 100, abs=0.008)
    margins = 2 * DISTRIBUTIONS[name].is_discrete  # a whole count on each side
    assert width < 8 * (most - least + margins)


@pytest.mark.parametrize(
    ("name", "parameters", "peer"),
    [
        ("normal", {"mu": -5000, "sigma": 1e-3}, stats.norm(-5000, 1e-3)),
        ("gamma", {"alpha": 0.3, "beta": 3e5}, stats.gamma(0.3, scale=1 / 3e5)),
        ("exponential", {"lam": 1e-6}, stats.expon(scale=1e6)),
        ("uniform", {"low": 0, "high": 4}, stats.uniform(0, 4)),
        ("poisson", {"lam": 0.9}, stats.poisson(0.9)),
        ("poisson", {"lam": 1e6}, stats.poisson(1e6)),
    ],
)
def test_without_tails_the_density_alone_places_the_axis(page, server, name, parameters, peer):
    catalog = [e | {"hasTails": False} for e in server.get("/static/distributions.json").json()]
    page.route("**/distributions.json", lambda route: route.fulfill(json=catalog))
    families = set()
    page.on("request", lambda sent: families.update(re.findall(r"/v1/(\w+)/", sent.url)))
    page.goto(str(server.base_url))
    xs, _ = plotted(enter(settled(page), name, **parameters))
    least, most = peer.ppf([0.005, 0.995])
    assert xs[0] <= least <= most <= xs[-1] < xs[0] + 8 * (most - least)
    assert families == {"pdf"}


@pytest.mark.parametrize("alpha", [(2, 3, 4), (1e6, 3e6, 1e3), (1.001, 5e4, 2), (1e6, 1, 1)])
def test_a_dirichlets_peak_along_the_line_is_the_true_one(explorer, alpha):
    _, ys = plotted(enter(explorer, "dirichlet", **{f"alpha[{i}]": a for i, a in enumerate(alpha)}))
    first = (alpha[0] - 1) / (sum(alpha) - 3)
    mode = [first, *((1 - first) * each / sum(alpha[1:]) for each in alpha[1:])]
    assert ys.max() == pytest.approx(stats.dirichlet(alpha).pdf(mode), rel=0.005)


@pytest.mark.parametrize(
    ("name", "values", "peak"),
    [
        ("uniform", {"high": 2025, "low": 2024, "sample": 1}, 1),
        ("poisson", {"sample": 1e6, "lam": 3}, stats.poisson(3).pmf(3)),
        ("normal", {"sample": -1e300, "sigma": 1}, stats.norm.pdf(0)),
        ("normal", {"sample": 1, "sigma": 1, "mu": 5000}, stats.norm.pdf(0)),
    ],
)
def test_a_far_sample_stays_and_does_not_make_a_hairline(explorer, name, values, peak):
    xs, ys = plotted(enter(explorer, name, **values))
    assert float(box(explorer, "sample").input_value()) == values["sample"]
    assert ys.max() == pytest.approx(peak, rel=0.005)
    assert np.ptp(xs[ys > peak / 10]) > np.ptp(xs) / 20
    side = "left" if values["sample"] < xs[0] else "right"
    assert notes(explorer)[-1].endswith(f"is off the plot, to the {side}")
    expect(explorer.locator(".marked")).to_have_count(0)
    assert_all_is_in_view_and_apart(explorer)


def test_the_axis_stretches_to_a_sample_nearby(explorer):
    xs, _ = plotted(enter(explorer, "normal", mu=0, sigma=1, sample=9))
    assert xs[0] < -2.8 < 9 <= xs[-1]
    expect(explorer.locator(".marked")).to_have_count(4)


def test_the_example_sample_follows_the_mass(explorer):
    enter(explorer, "uniform", high=2025, low=2024)
    assert box(explorer, "sample").input_value() == "2024.5"
    assert readouts(explorer)[0] == 1
    explorer.screenshot(path=SCREENSHOTS / "uniform_years.png")


def test_a_pole_is_named(explorer):
    xs, ys = plotted(enter(explorer, "gamma", alpha=0.3, beta=1e6))
    assert notes(explorer)[-1] == "Rises to ∞ at sample = 0"
    peer = stats.gamma(0.3, scale=1e-6)
    assert xs[0] <= 0 < peer.ppf(0.99) < xs[-1] < 8 * peer.ppf(0.99)
    assert ys.max() < 10 * peer.pdf(xs[-1] / 100)  # so the rest is not flattened
    explorer.screenshot(path=SCREENSHOTS / "pole.png")


@pytest.mark.parametrize(
    ("alpha", "note"),
    [
        ((0.5, 0.5, 0.5), "Rises to ∞ at sample[0] = 0 and 1"),
        ((0.1, 0.8, 0.8), "Rises to ∞ at sample[0] = 0 and 1"),
        ((2, 0.2, 1.5), "Undefined at sample[0] = 1"),
    ],
)
def test_each_of_a_dirichlets_poles_is_named(explorer, alpha, note):
    enter(explorer, "dirichlet", **{f"alpha[{i}]": each for i, each in enumerate(alpha)})
    named, explained = notes(explorer)
    assert named == note
    assert explained.startswith("sample[0] = 1 is a corner, where the other components are all 0.")


def test_an_overflow_is_not_called_a_pole(explorer):
    plots = enter(explorer, "normal", sigma=1e-300).locator("#plots")
    expect(plots).to_contain_text("Overflows to ∞")
    expect(plots).not_to_contain_text("Rises")


def test_only_the_user_puts_the_mark_on_a_pole(explorer):
    assert np.isfinite(readouts(enter(explorer, "gamma", alpha=1e-4, beta=1e6))).all()
    assert readouts(enter(explorer, "gamma", alpha=0.5, sample=0))[0] == np.inf
    expect(explorer.locator(".marked").first).to_have_class("marked infinite")
    assert_all_is_in_view_and_apart(explorer)


def assert_all_is_in_view_and_apart(page):
    for svg in page.locator("svg").all():
        frame, *parts = svg.evaluate(_BOXES)
        for each in parts:
            assert frame["left"] <= each["left"] < each["right"] <= frame["right"]
            assert frame["top"] <= each["top"] < each["bottom"] <= frame["bottom"]
        for a, b in combinations(parts[: svg.locator("text").count()], 2):
            is_beside = a["right"] < b["left"] or b["right"] < a["left"]
            assert is_beside or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]


@pytest.mark.grid
@pytest.mark.parametrize("is_phone", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("poisson", {"lam": 1e15}),
        ("exponential", {"lam": 1e-6}),
        ("normal", {"mu": -123456.789, "sigma": 1e-5}),
        ("gamma", {"beta": 1e-120}),
        ("uniform", {"high": 1e9 + 0.005, "low": 1e9}),
        ("negative_binomial", {"k": 0.2, "p": 0.01}),
    ],
)
def test_labels_are_whole_and_apart_and_the_mark_is_on_the_plot(explorer, name, values, is_phone):
    if is_phone:
        explorer.set_viewport_size(PHONE)
    enter(explorer, name, **values)
    assert_all_is_in_view_and_apart(explorer)
    expect(explorer.locator(".marked")).to_have_count(len(readouts(explorer)))
    assert all(svg.locator("text.x").count() >= 2 for svg in explorer.locator("svg").all())
    explorer.screenshot(path=SCREENSHOTS / f"scale_{name}{'_phone' * is_phone}.png", full_page=True)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("normal", {"sigma": 1, "sample": 20}, ["P(X ≤ 20) = 1", "P(X > 20) = 2.75362e-89"]),
        (
            "poisson",
            {"lam": 3, "sample": 2},
            ["P(X ≤ 2) = 0.42319", "P(X > 2) = 0.57681", "P(X ≥ 2) = 0.800852"],
        ),
        (
            "exponential",
            {"lam": 1, "sample": 800},
            ["P(X ≤ 800) = 1", "P(X > 800) = exp(-800)", "800 is off the plot, to the right"],
        ),
        ("gamma", {"sample": -1}, ["P(X ≤ -1) = 0", "P(X > -1) = 1", "-1 is outside the support"]),
        ("dirichlet", {}, []),
    ],
)
def test_the_tails_at_the_marked_point(explorer, name, values, expected):
    assert notes(enter(explorer, name, **values)) == expected


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_each_distribution_shows_the_librarys_density_and_gradients(explorer, name):
    replies = []
    explorer.on("response", lambda reply: reply.url.endswith("/grad") and replies.append(reply))
    enter(enter(explorer, "uniform"), name)
    fields = json.loads(explorer.locator("#curl").text_content().split("'")[-2])
    result = probserve.pdf_grad(name, **fields)
    inputs = [*(each.name for each in DISTRIBUTIONS[name].parameters), "sample"]
    expected = np.hstack([result.density, *(result.gradients[each] for each in inputs)])
    assert readouts(explorer) == pytest.approx(expected, rel=1e-5)
    expect(explorer.locator("#served")).to_contain_text(f"by the {result.device.upper()}")
    explorer.screenshot(path=SCREENSHOTS / f"{name}.png", full_page=True)

    grid = max((each.request.post_data_json for each in replies[-2:]), key=lambda e: len(str(e)))
    whole = probserve.pdf_grad(name, **grid)
    xs = np.reshape(grid["sample"], (len(whole.density), -1))[:, 0]
    curves = np.column_stack([whole.density, *(whole.gradients[each] for each in inputs)]).T
    for svg, ys in zip(explorer.locator("svg").all(), curves, strict=True):
        drawn = np.array(points_of(svg, svg.locator(".curve")))
        assert len(xs) == drawn.shape[1] >= 10
        assert drawn[0] == pytest.approx(xs, abs=np.ptp(xs) / 1000)
        assert drawn[1] == pytest.approx(ys, abs=np.ptp([0, *ys]) / 500 + 1e-9)


def test_each_curve_passes_through_its_marked_point(explorer):
    enter(explorer, "normal", mu=1, sigma=2, sample=2.5)
    is_on_curve = """svg => {
        const { cx, cy } = svg.querySelector("circle");
        const point = new DOMPoint(cx.baseVal.value, cy.baseVal.value);
        return svg.querySelector(".curve").isPointInStroke(point);
    }"""
    assert [svg.evaluate(is_on_curve) for svg in explorer.locator("svg").all()] == [True] * 4


@pytest.mark.parametrize("width", [0, 30, 60, 61])
def test_plots_survive_being_squeezed(explorer, width):
    """A collapsed frame does this, and so does a browser for a moment when it captures the page."""
    resize = """async width => {
        document.getElementById("plots").style.cssText = width;
        for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
    }"""
    curve = explorer.locator(".curve").first
    before = curve.get_attribute("d")
    explorer.evaluate(resize, f"display: block; width: {width}px")
    explorer.evaluate(resize, "")
    assert curve.get_attribute("d") == before


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("normal", {"sigma": 1e-308}),
        ("normal", {"sigma": 1e-154}),
        ("normal", {"mu": 1e300, "sigma": 1e308}),
        ("uniform", {"low": -1.7e308, "high": 1.7e308}),
        ("gamma", {"alpha": 1e-300, "beta": 1e300}),
        ("exponential", {"lam": 1.7e308}),
        ("poisson", {"lam": 0}),
        ("poisson", {"lam": 1e300}),
        ("negative_binomial", {"k": 1e-300, "p": 1e-300}),
    ],
)
def test_extreme_parameters_are_drawn_without_a_fault(explorer, name, parameters):
    enter(explorer, name, **parameters)
    expect(explorer.locator("#error")).to_be_empty()
    drawn = explorer.locator("svg").evaluate_all("all => all.map(svg => svg.innerHTML).join()")
    assert "NaN" not in drawn
    assert "Infinity" not in drawn
    assert_all_is_in_view_and_apart(explorer)


def test_a_late_answer_leaves_the_sample_alone_while_it_has_the_focus(explorer):
    sample = box(enter(explorer, "normal"), "sample")
    before = sample.input_value()
    sample.focus()
    box(explorer, "mu").evaluate(
        "box => { box.value = 5000; box.dispatchEvent(new Event('input', { bubbles: true })); }"
    )
    settled(explorer)
    assert sample.input_value() == before
    sample.blur()
    expect(sample).to_have_value("5000")
