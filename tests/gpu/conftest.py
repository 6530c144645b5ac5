import sys

import pytest

from probserve import library
from probserve.backends.devices import Devices
from probserve.backends.native import NativeBackend
from probserve.engine.runner import Engine
from tests.gpu.shim import Cupy
from tests.gpu.support import finish_background_work
from tests.support import backends


@pytest.fixture(autouse=True)
def no_work_outlives_its_test(monkeypatch):
    """It would lose this test's patches, and meet the next one's."""
    yield
    finish_background_work()


@pytest.fixture
def shim(monkeypatch):
    """A machine of the test's own, with two cards."""
    monkeypatch.setitem(sys.modules, "cupy", Cupy(cards=2))
    return sys.modules["cupy"]


@pytest.fixture(params=["shim", *["card"] * backends.has_card()])
def cupy(request):
    return request.getfixturevalue("shim") if request.param == "shim" else backends.cupy_of("card")


@pytest.fixture
def use_gpu(monkeypatch):
    """Gives the library a new GPU, with no self-test, on whatever `cupy` now is."""
    monkeypatch.setattr("probserve.backends.gpu.dispatch.state.self_test", lambda backend: None)

    def use(**settings):
        gpu = backends.started_gpu(sys.modules["cupy"], **settings)
        engine = Engine(Devices(NativeBackend(2), gpu))
        monkeypatch.setattr(library, "default_engine", lambda: engine)
        return gpu

    return use
