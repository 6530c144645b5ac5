"""The explorer's form, its address and its snippets."""

import json
import sys
import threading

import httpx
import pytest
from playwright.sync_api import expect
from scipy import stats

from tests.page.support import (
    KEY,
    PHONE,
    PLAIN_HOST,
    SCREENSHOTS,
    box,
    copied,
    enter,
    message_under,
    readouts,
    run,
    settled,
)
from tests.support.stand_ins import forwarded, stand_in

pytestmark = pytest.mark.one_case  # each loads the page


def test_the_keyboard_alone_is_enough(explorer):
    for key in (*["Tab"] * 4, "ArrowDown", "Tab", "Tab", "ArrowRight", "ArrowRight"):
        explorer.keyboard.press(key)
    assert readouts(settled(explorer))[0] == pytest.approx(stats.expon(scale=1 / 1.7).pdf(1), 1e-5)
    for key in ("Tab", "Tab", "Tab", "Space"):
        explorer.keyboard.press(key)
    expect(explorer.locator("figcaption").first).to_contain_text("log density")
    for key in ("Tab", "Enter"):
        explorer.keyboard.press(key)
    expect(explorer.get_by_role("button", name="Copied")).to_be_focused()


def test_it_fits_a_phone(explorer):
    explorer.set_viewport_size(PHONE)
    explorer.emulate_media(color_scheme="dark")
    for name in ("dirichlet", "generalized_negative_binomial"):
        assert enter(explorer, name).evaluate("document.documentElement.scrollWidth") == 320
    explorer.screenshot(path=SCREENSHOTS / "phone.png", full_page=True)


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
        (httpx.Response(502, html="<h1>Bad Gateway</h1>"), "busy or not working just now"),
        (httpx.Response(200, html="<h1>Sign in</h1>"), "The server's answer is garbled."),
        (None, "The server could not be reached."),
    ],
)
@pytest.mark.parametrize("failing", ["/v1/", "/distributions.json"])
def test_a_failure_is_in_plain_words_and_can_be_tried_again(page, server, reply, shown, failing):
    mended = threading.Event()

    def answer(sent):
        is_failing = failing in sent.url.path and not mended.is_set()
        return reply if is_failing else forwarded(sent, server)

    with stand_in(answer) as url:
        page.goto(url)
        expect(page.get_by_role("alert")).to_contain_text(shown)
        mended.set()
        page.get_by_role("button", name="Try again").click()
        expect(page.locator("figure")).to_have_count(4)
        expect(page.locator("#failure")).to_be_hidden()


def test_a_refusal_appears_as_text_and_offers_no_retry(explorer):
    explorer.route(
        "**/v1/**", lambda route: route.fulfill(status=422, json={"detail": "<b>No</b>"})
    )
    expect(enter(explorer, "normal").get_by_role("alert")).to_have_text("<b>No</b>")
    expect(explorer.get_by_role("button", name="Try again")).to_be_hidden()


def test_it_says_when_a_gpu_answered(explorer):
    def from_a_gpu(route):
        route.fulfill(json=route.fetch().json() | {"device": "gpu"})

    explorer.route("**/v1/**", from_a_gpu)
    expect(enter(explorer, "normal").locator("#served")).to_contain_text("Answered by the GPU")


def test_a_slider_takes_in_a_number_typed_beyond_it(explorer):
    slider = enter(explorer, "poisson", lam=5000).get_by_role("slider", name="lam")
    assert slider.input_value() == "5000"
    slider.press("ArrowRight")
    assert box(settled(explorer), "lam").input_value() == "5100"


def test_copying_needs_no_https(page, server):
    page.goto(f"http://{PLAIN_HOST}:{server.port}/")
    assert settled(page).evaluate("navigator.clipboard") is None
    link = page.locator("#link").text_content()
    page.get_by_role("button", name="Copy link").click()
    expect(page.get_by_role("button", name="Copied", exact=True)).to_be_visible()
    box(page, "alpha").clear()
    page.keyboard.press("ControlOrMeta+V")
    expect(box(page, "alpha")).to_have_value(link)


def test_behind_a_prefix_and_with_a_key_the_copied_snippets_give_what_is_shown(page, guarded_url):
    page.goto(f"{guarded_url}/")
    expect(page.get_by_role("alert")).to_contain_text("key")
    page.get_by_label("API key").fill(KEY)
    page.get_by_role("checkbox", name="Log density").check()
    density = readouts(enter(page, "dirichlet"))[0]

    curl, python = copied(page, "curl"), copied(page, "Python")
    assert KEY not in curl + python
    assert "set the variable API_KEY" in python
    assert "set the variable API_KEY" in run("sh", "-c", curl, key="")
    assert json.loads(run("sh", "-c", curl))["density"]["data"] == [pytest.approx(density, 1e-5)]
    assert float(run(sys.executable, "-c", python).split()[0]) == pytest.approx(density, 1e-5)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("1,5", 1.5), ("0,125", 0.125), (" \N{MINUS SIGN}2.5 ", -2.5), ("+.5E1", 5)],
)
def test_a_number_is_read_as_it_was_meant(explorer, typed, meant):
    field = box(enter(explorer, "normal", mu=""), "mu")
    field.press_sequentially(typed)
    assert f'"mu": {meant},' in settled(explorer).locator("#curl").text_content()


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        *((each, "comma") for each in ("1,500", "1,500.5", "1.500,5", "1,2,3")),
        *((each, "needs a number") for each in ("1 5", "0x10", "1/2", "5%", "Infinity", "10²")),
        ("1e999", "too large"),
    ],
)
def test_an_unclear_number_gets_a_message_under_it(explorer, typed, cause):
    field = box(enter(explorer, "normal", mu=typed), "mu")
    expect(message_under(field)).to_contain_text(cause)
    expect(explorer.locator("main")).to_have_class("stale")


def test_a_refused_component_gets_the_message(explorer):
    field = box(enter(explorer, "dirichlet", **{"alpha[1]": -1}), "alpha[1]")
    expect(message_under(field)).to_contain_text("alpha[1] must be finite and greater than 0")


@pytest.mark.parametrize("wrong", ["not-the-key", "ключ"])
def test_a_wrong_key_is_called_wrong_under_its_field(page, guarded, wrong):
    page.goto(str(guarded.base_url))
    field = page.get_by_label("API key")
    expect(message_under(field)).to_have_text("This server needs an API key.")
    field.fill(wrong)
    expect(message_under(field)).to_contain_text("The API key is wrong")
    expect(field).to_have_attribute("aria-invalid", "true")
    page.screenshot(path=SCREENSHOTS / "wrong_key.png")
    field.fill(KEY)
    expect(settled(page).locator("#error")).to_be_empty()


def test_a_late_reply_does_not_move_the_slider_back(page, server):
    """Each refresh waits at its last call, so that keys are pressed while it is under way."""
    turns = threading.Semaphore()

    def slowly(request):
        if "/cdf/" in request.url.path:
            assert turns.acquire(timeout=30)
        return forwarded(request, server)

    with stand_in(slowly) as url:
        page.goto(f"{url}/?distribution=poisson&lam=9&sample=2")
        slider = settled(page).get_by_role("slider", name="sample")
        for _ in range(3):
            slider.press("ArrowRight")
        turns.release()
        expect(page.locator("#curl")).to_contain_text('"sample": 3,')
        slider.press("ArrowRight")
        turns.release(2)
        assert settled(page).get_by_role("slider", name="sample").input_value() == "6"
        expect(page.locator("#curl")).to_contain_text('"sample": 6,')


def test_the_slider_stays_under_the_pointer(page, server):
    page.goto(str(server.base_url.join("/?distribution=normal&sample=100")))
    slider = settled(page).get_by_role("slider", name="sample")
    ends = [slider.get_attribute(end) for end in ("min", "max")]
    slider.click(position={"x": slider.bounding_box()["width"] / 8, "y": 15})
    assert abs(float(box(settled(page), "sample").input_value())) < 10
    assert [slider.get_attribute(end) for end in ("min", "max")] == ends


def test_plots_that_wait_for_a_reply_are_dimmed(explorer):
    explorer.route("**/v1/**", lambda _: None)  # never answered
    box(explorer, "alpha").fill("3")
    expect(explorer.locator("figure").first).to_have_css("opacity", "0.3")
    explorer.get_by_label("Distribution").select_option("poisson")
    expect(explorer.locator("#curl")).to_be_hidden()


@pytest.mark.parametrize(
    "sabotage",
    [
        "navigator.clipboard.writeText = () => Promise.reject(new Error('denied'))",
        "delete Navigator.prototype.clipboard; document.execCommand = () => false",
    ],
)
def test_a_failed_copy_says_so_and_leaves_the_text_selected(explorer, sabotage):
    explorer.evaluate(f"() => {{ {sabotage} }}")
    button = explorer.locator("[data-copies=curl]")
    button.click()
    expect(button).to_contain_text("Not copied")
    assert explorer.evaluate("String(getSelection())").startswith("curl")


@pytest.mark.parametrize(
    ("name", "values"), [("normal", {"mu": 1, "sigma": 0.7}), ("dirichlet", {"alpha[2]": "1e+1"})]
)
def test_the_address_gives_the_same_plot_and_never_holds_the_key(page, guarded_url, name, values):
    def unlocked():
        page.get_by_label("API key").fill(KEY)
        return settled(page)

    page.goto(f"{guarded_url}/")
    enter(unlocked(), name)  # so that the axis is one kept from other parameters
    for field, value in values.items():
        box(page, field).fill(str(value))
    page.get_by_role("checkbox", name="Log density").check()
    before = settled(page).locator("#plots").inner_html()
    page.wait_for_url(copied(page, "link"))
    assert KEY not in page.url
    page.reload()
    assert unlocked().locator("#plots").inner_html() == before


def test_an_address_that_was_mistyped_is_not_plotted_as_another(page, server):
    page.goto(str(server.base_url.join("/?distribution=<b>gama</b>")))
    expect(message_under(page.get_by_label("Distribution"))).to_contain_text("<b>gama</b>")
    expect(page.locator("figure")).to_have_count(0)
    assert readouts(enter(page, "uniform"))[0] == 0.25

    page.goto(str(server.base_url.join("/?distribution=poisson&lam=x&axis=5&axis=NaN")))
    expect(message_under(box(page, "lam"))).to_have_text("lam needs a number.")


@pytest.mark.parametrize(
    ("query", "unmet"),
    [
        ("distribution=poisson&lambda=7", "lambda=7"),
        ("lam=4", "lam=4"),
        ("distribution=dirichlet&alpha=2&alpha=3", "alpha=2,3"),
        ("is_log=maybe", "is_log=maybe"),
        ("distribution=poisson&lam=3&sample=9&is_log=True&utm_source=mail&fbclid=1", None),
    ],
)
def test_what_the_address_asks_in_vain_is_named(page, server, query, unmet):
    page.goto(str(server.base_url.join(f"/?{query}")))
    expected = f"The address has {unmet}, which does not fit these fields." if unmet else ""
    assert settled(page).locator("#unmet").text_content() == expected
    assert page.get_by_role("checkbox").is_checked() == (unmet is None)


def test_the_example_sample_still_follows_after_a_reload(explorer):
    enter(explorer, "poisson").wait_for_url("**poisson*")
    explorer.reload()
    box(settled(explorer), "lam").fill("1000")
    assert box(settled(explorer), "sample").input_value() == "1000"
