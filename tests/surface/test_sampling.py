"""`--sample` must not lose a function, a value or a listed case."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sampling import spread

MODULE = """
import pytest

@pytest.mark.parametrize("a", "xy")
@pytest.mark.parametrize("b", "xy")
def test_unmarked(a, b): ...

@pytest.mark.grid
@pytest.mark.parametrize("c", "pq")
@pytest.mark.parametrize(("a", "b"), ["xx", "yy", "xy"])
def test_grid(a, b, c): ...

@pytest.mark.one_case
@pytest.mark.parametrize("a", "xyz")
def test_one(a): ...

@pytest.mark.exhaustive
def test_exhaustive(): ...
"""


@pytest.mark.parametrize("sizes", [(5,), (2, 2), (2, 8, 3), (3, 3, 3, 3)], ids=str)
def test_each_value_is_tried_in_as_few_cases_as_can_be(sizes):
    chosen = spread(list(itertools.product(*map(range, sizes))))
    assert [len(set(axis)) for axis in zip(*chosen, strict=True)] == list(sizes)
    assert len(chosen) == max(sizes)


@pytest.mark.parametrize(("flags", "counts"), [([], [4, 6, 3, 1]), (["--sample"], [4, 3, 1, 0])])
def test_what_each_marker_leaves(tmp_path, flags, counts):
    (module := tmp_path / "test_module.py").write_text(MODULE)
    command = [sys.executable, "-m", "pytest", "-c", "pyproject.toml", "-p", "tests.conftest"]
    listed = subprocess.check_output(
        [*command, "--collect-only", "-q", *flags, module], cwd=Path(__file__).parents[2], text=True
    )
    names = ["unmarked", "grid", "one", "exhaustive"]
    assert [listed.count(f"::test_{name}") for name in names] == counts
