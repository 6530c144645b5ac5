"""The API reference at /docs."""

import json

import pytest
from playwright.sync_api import expect

from tests.page.support import KEY, PHONE, SCREENSHOTS


@pytest.fixture
def reference(page, server):
    page.goto(str(server.base_url.join("/docs")))
    return page


def opened(page, name):
    page.get_by_placeholder("Filter, such as").fill(name)
    operation = page.locator(f".opblock[id$='-{name}']")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    return operation


def executed(operation):
    operation.get_by_role("button", name="Execute").click()
    return operation.locator(".live-responses-table .highlight-code code").text_content()


def test_the_reference_makes_a_call_behind_a_prefix_and_with_a_key(page, guarded_url):
    page.goto(f"{guarded_url}/")
    page.get_by_role("link", name="API reference").click()
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").fill(KEY)
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".btn-done").click()
    page.screenshot(path=SCREENSHOTS / "reference.png")

    operation = opened(page, "pdf_gamma")
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"outside_support": 0')
    operation.screenshot(path=SCREENSHOTS / "reference_call.png")


@pytest.mark.one_case
@pytest.mark.parametrize(
    "name", ["fit_gamma", "glm_poisson", "draw_normal", "csv_fit_gamma", "csv_pdf_dirichlet"]
)
def test_execute_gives_the_example_reply(reference, name):
    operation = opened(reference, name)
    assert operation.locator("textarea").input_value()
    example = operation.locator("tr[data-code='200'] .example").text_content()
    read = str.split if name.startswith("csv") else json.loads
    assert read(executed(operation)) == read(example)
    operation.screenshot(path=SCREENSHOTS / f"reference_{name}.png")


def test_the_jobs_are_listed_before_the_examples_have_run(page, server):
    page.route("**/openapi.json", lambda _: None)  # never answered
    page.goto(str(server.base_url.join("/docs")))
    expect(page.get_by_role("heading", name="Fit a regression")).to_be_visible()


def test_a_csv_route_also_takes_a_file(reference, tmp_path):
    (table := tmp_path / "counts.csv").write_text("sample\n6\n8\n")
    operation = opened(reference, "csv_fit_poisson")
    operation.get_by_label("Request content type").select_option("application/octet-stream")
    operation.locator("[type=file]").set_input_files(table)
    names, values = (line.split(",") for line in executed(operation).split())
    assert float(values[names.index("lam")]) == 7

    operation.get_by_label("Request content type").select_option("text/csv")
    expect(operation.locator("textarea")).to_have_value("sample\n0\n2\n5\n")
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text("2.333")


def test_a_csv_route_with_no_file_says_so(reference):
    operation = opened(reference, "csv_fit_poisson")
    operation.get_by_label("Request content type").select_option("application/octet-stream")
    assert "empty" in json.loads(executed(operation))["detail"]


def test_every_route_is_under_a_job_and_the_jobs_start_closed(reference):
    jobs, shown = reference.locator(".opblock-tag"), reference.locator(".opblock")
    expect(jobs.first).to_contain_text("Which distribution fits", ignore_case=True)
    assert all(job.get_attribute("data-tag")[0].isupper() for job in jobs.all())
    expect(shown).to_have_count(0)
    jobs.first.get_by_role("button").click()
    expect(reference.locator("[data-path='/v1/csv/compare']")).to_be_visible()
    expect(reference.locator("[data-path='/v1/goodness/gamma']")).to_be_visible()


@pytest.mark.one_case
@pytest.mark.parametrize(
    "phrase", ["gamma", "Gamma", " fit  GAMMA", "/v1/sf", "pdf_poisson_grad", "survival", "status"]
)
def test_the_filter_finds_operations(reference, server, phrase):
    reference.get_by_placeholder("Filter, such as").fill(phrase)
    expected = {
        path
        for path, item in server.get("/openapi.json").json()["paths"].items()
        for each in item.values()
        if all(
            word in f"{path} {each['operationId']} {each['summary']} {each['tags'][0]}".lower()
            for word in phrase.lower().split()
        )
    }
    shown = reference.locator(".opblock-summary-path")
    assert expected
    expect(shown).to_have_count(len(expected))
    assert {each.get_attribute("data-path") for each in shown.all()} == expected


def test_a_final_slash_leads_to_it_behind_a_prefix(page, guarded_url):
    page.goto(f"{guarded_url}/docs/")
    expect(page.get_by_role("heading", name="probserve")).to_be_visible()
    assert page.url == f"{guarded_url}/docs"


def test_it_fits_a_phone(reference):
    reference.set_viewport_size(PHONE)
    executed(opened(reference, "csv_fit_generalized_negative_binomial"))
    reference.screenshot(path=SCREENSHOTS / "reference_phone.png", full_page=True)
    assert reference.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
