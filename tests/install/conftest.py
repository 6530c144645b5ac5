import subprocess
import sys

import pytest

from tests.install.environments import PROJECT, pip


@pytest.fixture
def python(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    return tmp_path / "venv" / "bin" / "python"


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built from git, as `pip install git+...` builds it, so that one compile serves all."""
    folder = tmp_path_factory.mktemp("wheel")
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", folder, f"git+{PROJECT.as_uri()}")
    return next(folder.glob("*.whl"))
