"""The page for one's own data. What it draws is read back by the picture's own labels."""

import ast
import io
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy import stats

from tests.page.support import (
    KEY,
    PHONE,
    SCREENSHOTS,
    copied,
    message_under,
    points_of,
    read_off,
    run,
    settled,
)
from tests.support.servers import eventually, running_server

WAITS = stats.gamma(3, scale=2).rvs(200, random_state=1).round(4)
TABLE = pd.DataFrame({"site": "a", "wait": WAITS}).to_csv(index=False)
_DROP = """text => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "dropped.csv"));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture
def opened(page, server):
    page.goto(str(server.base_url.join("/compare")))
    return page


def choose(page, table, name="waits.csv"):
    content = table.encode() if isinstance(table, str) else table
    page.locator("#file").set_input_files({"name": name, "mimeType": "", "buffer": content})
    return settled(page)


def picker(page, name):
    return page.locator(f"select[name={name}]")


def compare(page, **choices):
    for name, value in ({"replicates": "99"} | choices).items():
        picker(page, name).select_option(value)
        settled(page)
    page.get_by_role("button", name="Compare").click()
    return settled(page)


def served(server, table, **query):
    reply = server.post("/v1/csv/compare", params={"replicates": 99} | query, content=table)
    return pd.read_csv(io.StringIO(reply.raise_for_status().text), index_col="distribution")


def attributes(elements, *names):
    get = "(all, names) => names.map(name => all.map(each => Number(each.getAttribute(name))))"
    return np.array(elements.evaluate_all(get, list(names)))


def bars(page, along=np.asarray):
    """The edges and the heights."""
    svg = page.locator("#histogram > svg")
    x, y, width = attributes(svg.locator(".bar"), "x", "y", "width")
    return read_off(svg, "x", [*x, x[-1] + width[-1]], along), read_off(svg, "y", y)


def assert_drawn(page, values, peer, along=np.asarray, back=np.asarray):
    """The histogram is of these values, and the picked fit is `peer`."""
    edges, heights = bars(page, along)
    shares = (along(values)[:, None] <= edges[1:] + np.ptp(edges) / 1e5).mean(0)
    assert np.cumsum(heights * np.diff(edges)) == pytest.approx(shares, abs=1.1 / len(values))

    svg = page.locator("#histogram > svg")
    xs, ys = points_of(svg, svg.locator(".picked"), along)
    step = np.ptp(xs) / 1e4
    slopes = (peer.cdf(back(xs + step)) - peer.cdf(back(xs - step))) / (2 * step)
    assert len(xs) > 250
    assert ys == pytest.approx(slopes, abs=ys.max() / 200)

    svg = page.locator("#quantiles > svg")
    cx, cy = attributes(svg.locator("circle"), "cx", "cy")
    fitted, data = read_off(svg, "x", cx, along), read_off(svg, "y", cy, along)
    ranks = np.abs(along(np.sort(values))[:, None] - data).argmin(0)
    assert (ranks[0], ranks[-1]) == (0, len(values) - 1)
    assert data == pytest.approx(along(np.sort(values)[ranks]), abs=np.ptp(data) / 1000)
    levels = (ranks + 0.5) / len(values)
    assert peer.cdf(back(fitted)) == pytest.approx(levels, abs=2.1 / len(values))


def answer(page, question, typed):
    page.get_by_label(question).fill(typed)
    expect(page.locator("#questions output[aria-busy=true]")).to_have_count(0)
    return page.locator("#tails" if "Tail" in question else "#threshold").text_content()


def test_the_ranking_the_plots_and_the_answers_are_the_services(opened, server):
    compare(choose(opened, TABLE))
    ranking = served(server, TABLE, sample="wait")
    rows = [row.locator("th, td").all_text_contents() for row in opened.locator("#fits tr").all()]
    assert [row[0] for row in rows] == list(ranking.index)
    assert [float(row[1]) for row in rows] == pytest.approx(list(ranking.delta_aic), abs=0.05)
    assert [float(row[2]) for row in rows] == pytest.approx(list(ranking.p_value), rel=0.005)
    expect(opened.locator("#verdict")).to_contain_text("The best is gamma, and the test does not")
    expect(opened.locator("#histogram li:has(svg)")).to_have_text(list(ranking.index[:3]))
    gamma = ranking.loc["gamma"]
    assert_drawn(opened, WAITS, stats.gamma(gamma.alpha, scale=1 / gamma.beta))
    expect(opened.locator("#caution")).to_be_empty()

    opened.get_by_role("radio", name="normal", exact=True).check()
    peer = stats.norm(*ranking.loc["normal", ["mu", "sigma"]])
    assert_drawn(opened, WAITS, peer)
    expect(opened.locator("#caution")).to_contain_text("The test rejects this fit")
    tails = re.findall(r"= (\S+)", answer(opened, "Tail probability", "20,5"))
    assert list(map(float, tails)) == pytest.approx([peer.cdf(20.5), peer.sf(20.5)], rel=1e-5)
    assert float(answer(opened, "Threshold", "1e-4")) == pytest.approx(peer.isf(1e-4), rel=1e-8)
    assert "probability must be" in answer(opened, "Threshold", "5")


def test_the_sample_is_one_click_from_the_front_page_behind_a_prefix(page, guarded_url, server):
    page.goto(f"{guarded_url}/")
    page.get_by_role("link", name="Which distribution fits").click()
    page.wait_for_url("**/lab/stats/compare")
    page.get_by_role("button", name="Try a simulated sample").click()
    expect(message_under(page.get_by_label("API key"))).to_contain_text("needs an API key")
    page.get_by_label("API key").fill(KEY)
    expect(page.locator("#verdict")).to_contain_text("The best is lognormal")
    page.screenshot(path=SCREENSHOTS / "compare.png", full_page=True)

    sample = pd.read_csv(io.StringIO(server.get("/static/latencies.csv").text))
    web = sample.ms[sample.service == "web"].to_numpy()
    is_log = "logarithmic" in page.locator("#histogram .across").text_content()
    scale = (np.log10, lambda power: 10**power) if is_log else ()
    assert_drawn(page, web, stats.lognorm(*stats.lognorm.fit(web, floc=0)), *scale)

    page.get_by_label("Showing").select_option("cache")
    expect(page.locator("#verdict")).to_contain_text("None of these fits")
    expect(settled(page).locator("#histogram figcaption")).to_contain_text("250 values")


def test_a_heavy_tail_is_drawn_on_a_logarithmic_scale(opened):
    sizes = stats.lognorm(2.5).rvs(200, random_state=0)
    compare(choose(opened, pd.DataFrame({"size": sizes}).to_csv(index=False)))
    expect(opened.locator("#histogram .across")).to_contain_text("on a logarithmic scale")
    peer = stats.lognorm(*stats.lognorm.fit(sizes, floc=0))
    assert_drawn(opened, sizes, peer, np.log10, lambda power: 10**power)


def test_counts_have_a_bar_each_and_a_whole_threshold(opened):
    counts = stats.poisson(3).rvs(300, random_state=0)
    compare(choose(opened, "\n".join(["n", *map(str, counts)])), distributions="counts")
    opened.get_by_role("radio", name="poisson").check()
    assert bars(opened)[1] == pytest.approx(np.bincount(counts) / 300, abs=1e-3)
    svg, peer = opened.locator("#histogram > svg"), stats.poisson(counts.mean())
    xs, ys = points_of(svg, svg.locator(".picked"))
    assert ys == pytest.approx(peer.pmf(xs.round()), abs=1e-3)
    assert answer(opened, "Threshold", "0.001").split()[0] == f"{peer.isf(0.001):.0f}"
    assert f"P(X ≥ 7) = {peer.sf(6):.6g}" in answer(opened, "Tail probability", "7")


def test_censored_lifetimes(opened, server):
    table = pd.DataFrame({"hours": WAITS.clip(max=8), "failed": 1 * (WAITS < 8)}).to_csv()
    compare(choose(opened, table), sample="hours", observed="failed")
    expect(opened.locator("#histogram")).to_contain_text(f"{(WAITS >= 8).sum()} of them censored")
    expect(opened.locator("#verdict")).to_contain_text("No fit was tested")
    edges, heights = bars(opened)
    assert heights @ np.diff(edges) == pytest.approx((WAITS < 8).mean(), abs=0.002)
    opened.get_by_role("radio", name="weibull").check()
    fit = served(server, table, sample="hours", observed="failed").loc["weibull"]
    wanted = stats.weibull_min(fit["shape"], 0, fit.scale).isf(0.01)
    assert float(answer(opened, "Threshold", "0.01")) == pytest.approx(wanted, rel=1e-8)
    opened.screenshot(path=SCREENSHOTS / "compare_censored.png", full_page=True)


def test_the_files_text_stays_text_and_the_snippets_give_the_download(opened, tmp_path):
    label, column = "=1+1<img src=x onerror=alert(1)>", '<b>it\'s</b> $(echo) "ms"'
    frame = pd.DataFrame({"<i>": np.where(np.arange(200) % 2, label, "b"), column: WAITS})
    compare(choose(opened, frame.to_csv(index=False), "-<u>it's `a`.csv"), groups="<i>")
    expect(opened.locator("#shown option")).to_have_text(["b", label])
    expect(opened.locator("#histogram")).to_contain_text(column)
    expect(opened.locator("main :is(img, b, i, u)")).to_have_count(0)

    def saved(link):
        with opened.expect_download() as download:
            opened.locator(link).click()
        return Path(download.value.path()).read_text()

    (tmp_path / opened.locator("#save").text_content()).write_text(saved("#save"))
    table = saved("#download")
    assert f"'{label}" in table  # so a spreadsheet does not run it
    command = f"{sys.executable} -m {copied(opened, 'command')} --output -"
    assert run("sh", "-c", command, cwd=tmp_path) == table
    first = run(sys.executable, "-c", copied(opened, "Python"), cwd=tmp_path).splitlines()[0]
    aic = ast.literal_eval(first.replace(": nan", ": None"))["aic"]
    assert aic == pytest.approx(pd.read_csv(io.StringIO(table)).aic[0], rel=1e-12)


@pytest.mark.parametrize("way", ["drop", "paste", "box"])
def test_other_ways_to_give_a_table(opened, way):
    table = TABLE.replace(",", "\t").replace(".", ",")  # from a European spreadsheet
    if way == "drop":
        opened.evaluate(_DROP, table)
    else:
        opened.evaluate("text => navigator.clipboard.writeText(text)", table)
        opened.locator("#pasted" if way == "box" else "h1").click()
        opened.keyboard.press("ControlOrMeta+V")
    expect(picker(opened, "sample")).to_have_value("wait")
    expect(compare(opened, replicates="0").locator("#fits")).to_contain_text(
        f"mu {WAITS.mean():.5g}"
    )


def test_it_asks_whether_a_first_row_of_numbers_is_data(opened):
    choose(opened, "\n".join(map(str, WAITS)))
    expect(message_under(picker(opened, "header"))).to_contain_text(f"the number {WAITS[0]}")
    expect(compare(opened).locator("#results")).to_be_hidden()
    expect(compare(opened, header="false").locator("#histogram")).to_contain_text("200 values")
    expect(opened.locator("#command")).to_contain_text("--no-header")


@pytest.mark.parametrize(("choice", "size"), [("weights", 400), ("None", 200)])
def test_it_asks_whether_a_column_is_meant_as_weights(opened, choice, size):
    table = pd.DataFrame({"wait": WAITS, "weights": 2}).to_csv(index=False)
    compare(choose(opened, table), sample="wait", replicates="0")
    expect(message_under(picker(opened, "weights"))).to_contain_text("Pick it to use it")
    compare(opened, weights=choice, replicates="0")
    expect(opened.locator("#histogram")).to_contain_text(f"{size} values")


@pytest.mark.one_case
@pytest.mark.parametrize(
    ("table", "reason"),
    [
        ("<b>wait</b>\n1.5\n<b>soon</b>\n2.5\n", "Row 3, column '<b>wait</b>' is not a number"),
        (b"PK\x03\x04\0\0", "a workbook"),
        (b"", "empty"),
    ],
)
def test_a_file_that_cannot_be_read_gets_the_reason_and_no_old_result(opened, table, reason):
    compare(choose(opened, TABLE), replicates="0")
    if choose(opened, table).locator("#pickers").is_visible():
        compare(opened)
    expect(opened.get_by_role("alert")).to_contain_text(reason)
    expect(opened.locator("#results")).to_be_hidden()


def test_the_test_is_cut_down_to_the_servers_limit_and_says_so(page):
    with running_server(max_evaluations=20_000_000) as server:
        page.goto(str(server.base_url.join("/compare")))
        compare(choose(page, TABLE), replicates="")
    expect(page.locator("#warnings")).to_contain_text("the test has 99 replicates")
    expect(page.locator("#command")).to_contain_text("--replicates 99")


def test_cancelling_stops_the_servers_work(page):
    table = "\n".join(["x", *map(str, stats.gamma(3).rvs(200_000, random_state=0))])
    with running_server(max_evaluations=2**50) as server:
        page.goto(str(server.base_url.join("/compare")))
        choose(page, table).get_by_role("button", name="Compare").click()
        eventually(lambda: page.title() and server.metric("reserved_bytes") > 2 * len(table))
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_role("alert")).to_have_text("Cancelled.")
        eventually(lambda: 499 in [each["status"] for each in server.logged_requests()])
        expect(compare(choose(page, TABLE)).locator("#verdict")).to_contain_text("gamma")


def test_the_keyboard_alone_is_enough_on_a_phone(opened):
    def tab_to(target):
        for _ in range(30):
            opened.keyboard.press("Tab")
            if target.evaluate("each => each === document.activeElement"):
                return opened.keyboard
        pytest.fail("Tab does not reach it.")

    opened.set_viewport_size(PHONE)
    tab_to(opened.get_by_label("Or paste")).insert_text(TABLE)
    tab_to(picker(settled(opened), "replicates")).press("ArrowDown")
    tab_to(opened.get_by_role("button", name="Compare")).press("Enter")
    expect(opened.locator("#results")).to_be_focused()
    tab_to(opened.get_by_role("radio", checked=True)).press("ArrowDown")
    second = opened.locator("#fits th").nth(1).text_content()
    expect(opened.locator("#picked")).to_have_text(f"From the {second} fit")
    tab_to(opened.get_by_label("Tail probability")).type("9")
    expect(opened.locator("#tails")).to_contain_text("P(X > 9) = 0.")
    tab_to(opened.get_by_role("button", name="Copy command")).press("Enter")
    expect(opened.get_by_role("button", name="Copied")).to_be_focused()
    opened.screenshot(path=SCREENSHOTS / "compare_phone.png", full_page=True)
    assert opened.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
