"""Each extra's own tests, on the lowest versions that it allows. Run by `make test-install`."""

import subprocess
import tomllib

import pytest

from tests.install.environments import PROJECT, install
from tests.support.servers import environment

DECLARED = tomllib.loads((PROJECT / "pyproject.toml").read_text())
# The manual promises torch.compile and torch.export only on a later release.
GRAPHS = "compil or inductor or one_graph or exported or eager"
TESTS = {
    "tables,dask,plot": ["tests/tables", "tests/csv"],
    "jax": ["tests/clients/check_jax.py"],
    "torch": ["tests/clients/check_torch.py", "-k", f"not ({GRAPHS})"],
    "cuda12": ["tests/gpu/test_real_cupy.py"],
    "cuda13": ["tests/gpu/test_real_cupy.py"],
}
SHARDS = {"tables,dask,plot": 16, "jax": 8, "torch": 8}  # under --sample, one of so many runs


@pytest.mark.parametrize(
    "extras", [pytest.param(e, marks=[pytest.mark.exhaustive] * (e == "cuda13")) for e in TESTS]
)
def test_an_extra(extras, python, wheel, pytestconfig):
    project = DECLARED["project"]
    needs = [need for each in extras.split(",") for need in project["optional-dependencies"][each]]
    needs += [need for need in project["dependencies"] if need.startswith("pyarrow")]
    lowest = [need.replace(">=", "==") for need in needs if not need.startswith("probserve")]
    helpers = [*DECLARED["dependency-groups"]["test"], *["numpyro"] * (extras == "jax")]
    install(python, wheel, *lowest, *helpers)
    command = [python, "-m", "pytest", "-q", "-n", "auto", "--dist", "loadfile", *TESTS[extras]]
    if pytestconfig.getoption("sample"):
        command += ["--sample", "--shard", f"1/{SHARDS.get(extras, 1)}"]
    subprocess.run(command, cwd=PROJECT, env=environment(), check=True)
