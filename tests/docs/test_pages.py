"""Every command and snippet in the README and docs. pages.py says how to write them."""

import re
import shlex
import shutil
from urllib.parse import urlsplit

import pytest

from tests.docs import pages
from tests.docs.output import matches
from tests.support.servers import running_server

ARCHITECTURE = pages.ROOT / "docs" / "architecture.md"
each_page = pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.name)


def follow(page, directory, server):
    reader = pages.Reader(directory, server.port)
    for block in pages.blocks_to_run(page):
        reader.follow(block)


@each_page
@pytest.mark.skipif(not shutil.which("curl"), reason="the pages' commands need curl")
def test_each_block_runs_and_prints_what_is_shown(page, tmp_path, server):
    follow(page, tmp_path, server)


@pytest.mark.parametrize("settings", [{}, {"isa": "baseline"}, {"cpu_backend": "scipy"}], ids=str)
def test_the_first_reply_is_the_same_to_the_last_digit_for_every_reader(settings):
    block = pages.blocks_to_run(pages.ROOT / "README.md")[0]
    _, url, _, body = shlex.split(block.code)
    with running_server(**settings) as server:
        assert server.post(urlsplit(url).path, content=body).text == block.output.strip()


@each_page
def test_no_block_escapes(page):
    for block in pages.blocks(page):
        is_marked = block.tested_by or block.not_run
        assert is_marked or block.language in pages.RUN + pages.OUTPUT + pages.SHOWN, block.place
        assert not block.tested_by or (pages.ROOT / block.tested_by).is_file(), block.place
        assert not re.search(r"\b(cut|awk) |\.iloc", block.code), f"{block.place}: name the column"


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", pages.PAGES[0].read_text()))
    assert linked == {page.name for page in pages.PAGES[1:]}


def test_the_architecture_has_every_part_of_the_tree_and_no_other():
    named = set(re.findall(r"`([\w/.]+(?:/|\.py|\.h|\.cpp))`", ARCHITECTURE.read_text()))
    folders = ("app", "kernels", "tests", "tools", "benchmarks", "examples", "deploy")
    files = [f"/{each}" for folder in folders for each in pages.ROOT.glob(f"{folder}/**/*.*")]
    assert [name for name in named if not any(f"/{name}" in file for file in files)] == []
    parts = [*pages.ROOT.glob("app/probserve/[a-z]*"), *pages.ROOT.glob("kernels/*")]
    code = {each.name + "/" * each.is_dir() for each in parts if each.suffix in ("", ".py", ".h")}
    assert code <= named


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nfalse | true\n```",
        "```sh\ncurl http://127.0.0.1:8000/absent\n```",
        "```python\nassert False\n```",
        "```python\nprint(1)\n```\n\n```text\n2\n```",
    ],
)
def test_a_wrong_page_fails(text, tmp_path, server):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises(AssertionError, match=r"page\.md:1"):
        follow(page, tmp_path, server)


@pytest.mark.parametrize(
    ("shown", "printed", "is_right"),
    [
        ('{"a": [0.67, 2]}', '{"a":[0.6666,2.0]}', True),
        ("0.66... b", "0.6666 b", True),
        ("a ... z", "a b c z", True),
        ("0.66", "0.6666", False),
        ("2", "2.1", False),
        ("1.5e-7", "1.6e-7", False),
        ("a", "a b", False),
        ("a ... z", "a b", False),
    ],
)
def test_output_is_compared_to_the_digits_shown(shown, printed, is_right):
    assert matches(shown, printed) == is_right
