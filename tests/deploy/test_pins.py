import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = Path(__file__).parents[2]
DECLARED = tomllib.loads((PROJECT / "pyproject.toml").read_text())


def pins(name):
    lines = (PROJECT / "deploy" / "requirements" / f"{name}.txt").read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


def needs(name):
    if name == "build":
        return DECLARED["build-system"]["requires"]
    extras = DECLARED["project"].get("optional-dependencies", {})
    return DECLARED["project"]["dependencies"] + extras.get(name, [])


@pytest.mark.parametrize("name", ["build", "cpu", "cuda12", "cuda13"])
def test_the_pins_cover_the_declared_dependencies(name):
    pinned = pins(name)
    for need in map(Requirement, needs(name)):
        version = pinned.get(canonicalize_name(need.name))
        assert version, f"{need} is not pinned in {name}.txt; run `make pins`"
        assert version in need.specifier, f"{name}.txt does not satisfy {need}; run `make pins`"


@pytest.mark.parametrize("name", ["cuda12", "cuda13"])
def test_the_gpu_image_only_adds_to_the_cpu_image(name):
    assert pins(name).items() > pins("cpu").items()
