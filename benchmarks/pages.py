"""The docs say what is measured: the comment `<!-- module.function -->` opens a table."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {
    name: page
    for page in [*sorted(ROOT.glob("docs/*.md")), ROOT / "README.md"]
    for name in re.findall(r"<!-- (\w+\.\w+) -->", page.read_text())
}


def _around(name: str) -> tuple[str, str, str]:
    before, opening, rest = PAGES[name].read_text().partition(f"<!-- {name} -->\n")
    table, closing, after = rest.partition("<!-- end -->")
    return before + opening, table, closing + after


def read(name: str) -> str:
    return _around(name)[1].strip()


def write(name: str, table: str) -> None:
    before, _, after = _around(name)
    PAGES[name].write_text(f"{before}{table}\n{after}")
