"""Imports point down the table in docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "app" / "probserve"


def imports():
    for file in PACKAGE.rglob("*.py"):
        found = re.findall(r"^ *from probserve\.?(\S*) import (.*)", file.read_text(), re.MULTILINE)
        for module, names in found:
            for imported in [module] if module else names.split(", "):
                yield file.relative_to(PACKAGE), imported


def test_no_import_points_up():
    table = (ROOT / "docs" / "architecture.md").read_text().split("\n\n")[2].splitlines()[2:]
    rows = (re.findall(r"`(\w+)(?:/|\.py)`", row.split("|")[1]) for row in table)
    depth = {name: number for number, names in enumerate(rows) for name in names}
    depth |= {"__init__": -1, "__main__": -1, "_native": len(table)}
    upward = [
        (str(file), module)
        for file, module in imports()
        if depth[module.split(".")[0]] < depth[file.parts[0].removesuffix(".py")]
    ]
    assert upward == []


def test_only_the_doctor_looks_inside_the_gpu_backend():
    outside = {
        str(file)
        for file, module in imports()
        if module.startswith("backends.gpu.") and module != "backends.gpu.dispatch"
        if file.parts[:2] != ("backends", "gpu")
    }
    assert outside == {"cli/doctor.py"}
