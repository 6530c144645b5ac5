"""A real Chromium, which must be on PATH. Only the check_*.py files need it, and Playwright."""

import re
import shutil

import pytest

from tests.page.support import KEY, PLAIN_HOST, settled
from tests.support.servers import running_server
from tests.support.stand_ins import forwarded, stand_in

# The first has no toolbar to build for each test, which halves the time.
BROWSERS = ["chromium-headless-shell", "chromium", "chromium-browser"]
_LOCAL = re.compile(rf"(blob:)?http://(127\.0\.0\.1|{PLAIN_HOST}):")
_FLAGS = [
    "--disable-quic",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    found = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert found, "These tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=_FLAGS)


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
    page.on("request", lambda sent: watch(sent.url, not _LOCAL.match(sent.url)))
    yield page
    context.close()
    assert not faults


@pytest.fixture
def explorer(page, server):
    page.goto(str(server.base_url))
    return settled(page)


@pytest.fixture(scope="module")
def guarded():
    with running_server(api_keys=KEY) as server:
        yield server


@pytest.fixture(scope="module")
def guarded_url(guarded):
    """A service that needs a key, behind a proxy that strips a prefix and does not say so."""
    with stand_in(lambda request: forwarded(request, guarded, "/lab/stats")) as proxy:
        yield f"{proxy}/lab/stats"
