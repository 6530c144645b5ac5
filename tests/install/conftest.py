import pytest

from tests.install.environments import PROJECT, new_environment


@pytest.fixture
def python(tmp_path_factory):
    """Emptied for each test but always at one path, so that cached bytecode stays of use."""
    return new_environment(tmp_path_factory.getbasetemp())


@pytest.fixture
def wheel():
    """From `make wheel`."""
    (built,) = PROJECT.glob("build/wheel/*.whl")
    return built
