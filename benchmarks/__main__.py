import argparse
import importlib
import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
# Each table is a function of that name, in the module before the dot.
TABLES = ("timing.machine", "densities.values", "operators.values", "operators.gradients")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description="Measure against the peers.")
    parser.add_argument("tables", nargs="*", help=f"default: all of {', '.join(TABLES)}")
    parser.add_argument("--write", action="store_true", help="put the tables in the docs")
    arguments = parser.parse_args()
    for name in arguments.tables or TABLES:
        module, function = name.split(".")
        table = getattr(importlib.import_module(f"benchmarks.{module}"), function)()
        print(f"{name}\n\n{table}\n", flush=True)
        if arguments.write:
            place = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
            PAGE.write_text(place.sub(lambda _, table=table: table + "\n", PAGE.read_text()))


if __name__ == "__main__":
    main()
