"""Measures the tables that the docs name."""

import argparse
import importlib
import shutil

from benchmarks import headlines
from benchmarks.pages import PAGES, ROOT, write
from benchmarks.plots import PICTURE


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
            write(name, table)
            write("headlines.speed", headlines.speed())
    if arguments.write and PICTURE.exists():
        shutil.copy(PICTURE, ROOT / "docs")


if __name__ == "__main__":
    main()
