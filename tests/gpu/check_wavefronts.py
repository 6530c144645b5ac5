"""The reductions through AMD's side of cuda/intrinsics.h, on wavefronts of 64."""

import sys

import pytest

from tests.gpu.shim import AMD, Cupy
from tests.gpu.test_kernels import *  # noqa: F403


@pytest.fixture
def cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", Cupy(flags=(AMD,)))
    return sys.modules["cupy"]
