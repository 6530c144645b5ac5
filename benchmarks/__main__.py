"""The docs say what is measured: the comment `<!-- module.function -->` opens a table."""

import argparse
import importlib
import re
import shutil
from pathlib import Path

from benchmarks.plots import PICTURE

DOCS = Path(__file__).parents[1] / "docs"
PAGES = {
    name: page
    for page in sorted(DOCS.glob("*.md"))
    for name in re.findall(r"<!-- (\w+\.\w+) -->", page.read_text())
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description="Measure against the peers.")
    parser.add_argument("tables", nargs="*", help=f"default: all of {', '.join(PAGES)}")
    parser.add_argument("--write", action="store_true", help="put the results in the docs")
    arguments = parser.parse_args()
    PICTURE.unlink(missing_ok=True)
    for name in arguments.tables or PAGES:
        module, function = name.split(".")
        table = getattr(importlib.import_module(f"benchmarks.{module}"), function)()
        print(f"{name}\n\n{table}\n", flush=True)
        if arguments.write and name in PAGES:
            before, opening, rest = PAGES[name].read_text().partition(f"<!-- {name} -->\n")
            after = rest[rest.index("<!-- end -->") :]
            PAGES[name].write_text(f"{before}{opening}{table}\n{after}")
    if arguments.write and PICTURE.exists():
        shutil.copy(PICTURE, DOCS)


if __name__ == "__main__":
    main()
