import pytest
from hypothesis import HealthCheck, settings

from probserve.engine import library
from tests.support import backends
from tests.support.servers import running_server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def _serve_library_from(name, monkeypatch):
    engine = backends.engine(name)
    monkeypatch.setattr(library, "default_engine", lambda: engine)
    return name


@pytest.fixture(params=backends.KERNEL_BACKENDS)
def kernels(request, monkeypatch):
    """The library runs on each build of the kernels in turn."""
    return _serve_library_from(request.param, monkeypatch)


@pytest.fixture(params=[*backends.KERNEL_BACKENDS, "scipy"])
def backend(request, monkeypatch):
    """As `kernels`, and on the scipy backend too."""
    return _serve_library_from(request.param, monkeypatch)


@pytest.fixture(scope="session")
def server():
    """An HTTP client of a real `probserve serve` process."""
    with running_server() as client:
        yield client
