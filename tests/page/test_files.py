"""The pages' routes. What they do in a browser is in the check_*.py files."""

import re

import pytest

from probserve.distributions import DISTRIBUTIONS


@pytest.mark.parametrize("page", ["/", "/compare", "/docs"])
def test_all_that_a_page_names_is_relative_and_served_here(server, page):
    reply = server.get(page)
    assert reply.headers["content-type"].startswith("text/html")
    assert "default-src 'self'" in reply.headers["content-security-policy"]
    addresses = re.findall(r'(?:src|href)="([^"]*)"', reply.text)
    assert len(addresses) >= 3
    for address in addresses:
        assert re.fullmatch(r"\./|\w[\w./-]*", address)
        assert server.get(address).status_code == 200, address


@pytest.mark.parametrize(
    "name", ["absent.js", "%2e%2e", "..%2fapp.py", "compare", "%00", "x" * 300]
)
def test_other_files_are_not_found(server, name):
    assert server.get(f"/static/{name}").status_code == 404


def test_every_slider_stays_in_its_domain_and_holds_its_example(server):
    for described in server.get("/static/distributions.json").json():
        parameters = DISTRIBUTIONS[described["name"]].formulas[0].inputs[1:]
        sliders = [each["range"] for each in described["parameters"]]
        for slider, parameter in zip(sliders, parameters, strict=True):
            assert not parameter.domain.excludes(slider["min"])
            assert not parameter.domain.excludes(slider["max"])
            assert all(slider["min"] <= value <= slider["max"] for value in parameter.example)
