import sys
import zlib

import pytest
from hypothesis import HealthCheck, settings

from probserve import library
from tests.support import backends, sampling

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        help="run only the tests of the kernels, on this backend; see tests/support/backends.py",
    )
    parser.addoption("--sample", action="store_true", help="thin the grids; see docs/testing.md")
    parser.addoption("--shard", metavar="I/N", help="run only the Ith of N parts of the tests")


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("backend")
    for fixture, others in (("kernels", []), ("backend", ["scipy"])):
        if fixture in metafunc.fixturenames:
            names = chosen or [*backends.kernel_backends(), *others]
            # The shim compiles a kernel for nearly every case.
            cases = [
                pytest.param(name, marks=pytest.mark.one_case) if "shim" in name else name
                for name in names
            ]
            metafunc.parametrize(fixture, cases, indirect=True)


@pytest.hookimpl(trylast=True)  # after -k, so that a sample is of the tests that were asked for
def pytest_collection_modifyitems(config, items):
    if chosen := config.getoption("backend"):
        items[:] = [item for item in items if _backend_of(item) in chosen]
    if config.getoption("sample"):
        left_out = sampling.left_out(items)
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]
    if shard := config.getoption("shard"):
        # Shuffled, or every shard would be compiling the same kernel at the same moment.
        # A file's tests stay together, so that its fixtures are set up once.
        items.sort(key=lambda item: (item.path, zlib.crc32(item.nodeid.encode())))
        number, count = map(int, shard.split("/"))
        config.is_idle_shard = 0 < len(items) < number
        items[:] = items[number - 1 :: count]


def pytest_sessionfinish(session):
    if getattr(session.config, "is_idle_shard", False):
        session.exitstatus = pytest.ExitCode.OK


def _backend_of(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    return given.get("kernels") or given.get("backend") or given.get("cupy")


def _serve_library_from(name, monkeypatch):
    engine = backends.engine(name)
    monkeypatch.setattr(library, "default_engine", lambda: engine)
    if cupy := backends.cupy_of(name):
        monkeypatch.setitem(sys.modules, "cupy", cupy)
    return name


@pytest.fixture
def kernels(request, monkeypatch):
    """The library runs on each build of the kernels in turn, and on a card if there is one."""
    return _serve_library_from(request.param, monkeypatch)


@pytest.fixture
def backend(request, monkeypatch):
    """As `kernels`, and on the scipy backend too."""
    return _serve_library_from(request.param, monkeypatch)


@pytest.fixture(scope="session")
def server():
    """An HTTP client of a real `probserve serve` process."""
    from tests.support.servers import running_server  # the kernels' tests need no web packages

    with running_server() as client:
        yield client
