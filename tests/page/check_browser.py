"""The pages in a real Chromium, which must be on PATH. Screenshots go to build/screenshots."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from scipy import stats

import probserve
from probserve.distributions import DISTRIBUTIONS
from tests.support.servers import running_server
from tests.support.stand_ins import forwarded, stand_in

SCREENSHOTS = Path(__file__).parents[2] / "build" / "screenshots"
KEY = "a-key-for-this-test"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    assert found, "These tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails its test if a script throws, or if anything is wanted from another host."""
    faults = []

    def watch(text, is_fault):
        if is_fault:
            faults.append(text)

    context = browser.new_context(
        viewport={"width": 1200, "height": 720}, permissions=["clipboard-read", "clipboard-write"]
    )
    page = context.new_page()
    page.on("pageerror", faults.append)
    page.on("console", lambda line: watch(line.text, "Content Security Policy" in line.text))
    page.on("request", lambda sent: watch(sent.url, not sent.url.startswith("http://127.0.0.1")))
    yield page
    context.close()
    assert not faults


@pytest.fixture
def explorer(page, server):
    page.goto(str(server.base_url))
    return settled(page)


@pytest.fixture(scope="module")
def guarded_url():
    """A service that needs a key, behind a proxy that strips a prefix and does not say so."""
    with (
        running_server(api_keys=KEY) as server,
        stand_in(lambda request: forwarded(request, server, "/lab/stats")) as proxy,
    ):
        yield f"{proxy}/lab/stats"


def settled(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    return page


def enter(page, distribution, **values):
    page.get_by_label("Distribution").select_option(distribution)
    for name, value in values.items():
        page.get_by_role("spinbutton", name=name, exact=True).fill(str(value))
    return settled(page)


def readouts(page):
    return [float(text) for text in page.locator("figure output").all_text_contents()]


def run(*command):
    environment = os.environ | {"API_KEY": KEY}
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout


def copied(page, label):
    page.get_by_role("button", name=f"Copy {label}").click()
    expect(page.locator(f"[data-copies={label.lower()}]")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_each_distribution_shows_the_librarys_density_and_gradients(explorer, name):
    enter(explorer, name)
    fields = json.loads(explorer.locator("#curl").text_content().split("'")[-2])
    result = probserve.pdf_grad(name, **fields)
    inputs = [*(each.name for each in DISTRIBUTIONS[name].parameters), "sample"]
    expected = np.hstack([result.density, *(result.gradients[each] for each in inputs)])
    assert readouts(explorer) == pytest.approx(expected, rel=1e-5)
    for curve in explorer.locator(".curve").all():
        assert curve.get_attribute("d").count(",") >= 10
        assert "NaN" not in curve.get_attribute("d")
    expect(explorer.locator("#served")).to_contain_text(f"by the {result.device.upper()}")
    explorer.screenshot(path=SCREENSHOTS / f"{name}.png", full_page=True)


def test_each_curve_passes_through_its_marked_point(explorer):
    enter(explorer, "normal", mu=1, sigma=2, sample=2.5)
    is_on_curve = """svg => {
        const { cx, cy } = svg.querySelector("circle");
        const point = new DOMPoint(cx.baseVal.value, cy.baseVal.value);
        return svg.querySelector(".curve").isPointInStroke(point);
    }"""
    assert [svg.evaluate(is_on_curve) for svg in explorer.locator("svg").all()] == [True] * 4


@pytest.mark.parametrize(
    ("name", "parameters", "peer"),
    [
        ("normal", {"mu": -5000, "sigma": 0.001}, stats.norm(-5000, 0.001)),
        ("uniform", {"low": 100, "high": 100.5}, stats.uniform(100, 0.5)),
        ("gamma", {"alpha": 0.3, "beta": 1e6}, stats.gamma(0.3, scale=1e-6)),
        ("poisson", {"lam": 1e6}, stats.poisson(1e6)),
    ],
)
def test_the_axis_finds_the_mass(explorer, name, parameters, peer):
    slider = enter(explorer, name, **parameters).get_by_role("slider", name="sample")
    low, high = (float(slider.get_attribute(end)) for end in ("min", "max"))
    least, most = peer.ppf([0.01, 0.99])
    assert low <= least < most <= high
    assert high - low < 8 * (most - least)


def test_the_keyboard_alone_is_enough(explorer):
    for key in ("Tab", "Tab", "Tab", "ArrowDown", "Tab", "Tab", "ArrowRight", "ArrowRight"):
        explorer.keyboard.press(key)
    assert readouts(settled(explorer))[0] == pytest.approx(stats.expon(scale=1 / 1.7).pdf(1), 1e-5)
    for key in ("Tab", "Tab", "Tab", "Space"):
        explorer.keyboard.press(key)
    expect(explorer.locator("figcaption").first).to_contain_text("log density")
    for key in ("Tab", "Enter"):
        explorer.keyboard.press(key)
    expect(explorer.get_by_role("button", name="Copied")).to_be_focused()


def test_it_fits_a_phone(explorer):
    explorer.set_viewport_size({"width": 320, "height": 640})
    explorer.emulate_media(color_scheme="dark")
    for name in ("dirichlet", "generalized_negative_binomial"):
        assert enter(explorer, name).evaluate("document.documentElement.scrollWidth") == 320
    explorer.screenshot(path=SCREENSHOTS / "phone.png", full_page=True)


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


def test_a_refusal_is_shown_and_then_cleared(explorer):
    enter(explorer, "normal", sigma=-1)
    expect(explorer.get_by_role("alert")).to_contain_text("sigma must be finite and greater than 0")
    expect(explorer.locator("[aria-invalid=true]")).to_have_attribute("name", "sigma")
    explorer.screenshot(path=SCREENSHOTS / "refusal.png")
    enter(explorer, "normal", sigma="")
    expect(explorer.get_by_role("alert")).to_have_text("sigma needs a number.")
    enter(explorer, "normal", sigma=1)
    expect(explorer.locator("#error")).to_be_empty()
    expect(explorer.locator("[aria-invalid=true]")).to_have_count(0)


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (httpx.Response(503, json={"detail": "<b>Busy</b>"}), "<b>Busy</b>"),
        (httpx.Response(502, html="<h1>Bad Gateway</h1>"), "status 502"),
        (None, "The call failed"),
    ],
)
def test_a_failure_appears_as_text(page, server, reply, shown):
    with stand_in(lambda sent: reply if sent.method == "POST" else forwarded(sent, server)) as url:
        page.goto(url)
        expect(page.get_by_role("alert")).to_contain_text(shown)


def test_behind_a_prefix_and_with_a_key_the_copied_snippets_give_what_is_shown(page, guarded_url):
    page.goto(f"{guarded_url}/")
    expect(page.get_by_role("alert")).to_contain_text("key")
    page.get_by_label("API key").fill(KEY)
    page.get_by_role("checkbox", name="Log density").check()
    density = readouts(enter(page, "dirichlet"))[0]

    curl, python = copied(page, "curl"), copied(page, "Python")
    assert KEY not in curl + python
    assert json.loads(run("sh", "-c", curl))["density"]["data"] == [pytest.approx(density, 1e-5)]
    assert float(run(sys.executable, "-c", python).split()[0]) == pytest.approx(density, 1e-5)


def test_the_reference_makes_a_call_behind_a_prefix_and_with_a_key(page, guarded_url):
    page.goto(f"{guarded_url}/")
    page.get_by_role("link", name="API reference").click()
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").fill(KEY)
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".btn-done").click()
    page.screenshot(path=SCREENSHOTS / "reference.png")

    operation = page.locator("#operations-pdf-pdf_gamma")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"outside_support": 0')
    operation.screenshot(path=SCREENSHOTS / "reference_call.png")
