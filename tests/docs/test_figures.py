"""Each measured figure is written by its benchmark."""

import pytest

from benchmarks import headlines, pages


@pytest.mark.parametrize("name", pages.PAGES)
def test_each_table_is_filled_and_has_its_benchmark(name):
    module, function = name.split(".")
    assert f"\ndef {function}(" in (pages.ROOT / "benchmarks" / f"{module}.py").read_text()
    assert pages.read(name)


def test_the_readme_has_the_figures_of_the_docs():
    assert pages.read("headlines.speed") == headlines.speed()
