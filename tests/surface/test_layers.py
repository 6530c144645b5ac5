"""Imports point down the layers and never in a circle, even inside functions or for types alone."""

import ast
import graphlib
from pathlib import Path

APP = Path(__file__).parents[2] / "app"
LAYERS = (
    ("__init__", "__main__"),
    ("cli", "client", "torch", "jax", "autograd"),
    ("server",),
    ("tables",),
    ("formats",),
    ("library",),
    ("api",),
    ("families",),
    ("engine",),
    ("backends",),
    ("distributions", "operators"),
    ("estimation",),
    ("settings", "environment", "machine"),
    ("formulas", "domains", "fields", "tensors", "threads", "errors", "_native"),
)
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names}
FILES = {
    ".".join(file.relative_to(APP).with_suffix("").parts).removesuffix(".__init__"): file
    for file in [*APP.rglob("*.py"), *APP.rglob("*.pyi")]
}


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


GRAPH = {module: FILES.keys() & set(imported_by(file)) for module, file in FILES.items()}
IMPORTS = [(module, imported) for module in GRAPH for imported in sorted(GRAPH[module])]


def part_of(module):
    return f"{module}.__init__".split(".")[1]


def test_no_import_points_up():
    assert [(a, b) for a, b in IMPORTS if DEPTHS[part_of(b)] < DEPTHS[part_of(a)]] == []


def test_no_modules_import_each_other_in_a_circle():
    in_order = list(graphlib.TopologicalSorter(GRAPH).static_order())  # or raises, with the circle
    assert in_order.index("probserve.engine.plan") < in_order.index("probserve.engine.family")


def test_nothing_imports_a_backend():
    reached = {b for a, b in IMPORTS if part_of(b) == "backends" != part_of(a)}
    assert reached == {
        f"probserve.backends.{name}" for name in ("protocol", "devices", "diagnosis")
    }
