import pytest

from tests.install.environments import PROJECT, new_environment


@pytest.fixture
def python(tmp_path):
    return new_environment(tmp_path)


@pytest.fixture
def wheel():
    """From `make wheel`."""
    (built,) = PROJECT.glob("build/wheel/*.whl")
    return built
